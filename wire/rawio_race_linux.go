//go:build race

package wire

import (
	"runtime"
	"unsafe"
)

// The race detector cannot see into a raw system call. These functions tell it what
// package syscall tells it of the standard calls: which memory the kernel has touched,
// and that whoever receives bytes comes after whoever sent them.

// socketOrder is only an address, on which the detector orders senders and receivers.
var socketOrder int64

func raceSending(p []byte) {
	runtime.RaceReadRange(unsafe.Pointer(unsafe.SliceData(p)), len(p))
	runtime.RaceReleaseMerge(unsafe.Pointer(&socketOrder))
}

func raceReceived(p []byte) {
	runtime.RaceWriteRange(unsafe.Pointer(unsafe.SliceData(p)), len(p))
	runtime.RaceAcquire(unsafe.Pointer(&socketOrder))
}
