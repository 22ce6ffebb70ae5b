package wal

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// Sync calls fdatasync.
func (f dataFile) Sync() error {
	defer runtime.KeepAlive(f.File)
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
