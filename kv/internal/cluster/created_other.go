//go:build !linux

package cluster

// createdAt returns zero: elsewhere a copy may keep its original's time of creation.
func createdAt(string) int64 { return 0 }
