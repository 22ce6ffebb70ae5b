//go:build !race

package wire

// Without the race detector there is nobody to tell; see rawio_race_linux.go.

func raceSending([]byte)  {}
func raceReceived([]byte) {}
