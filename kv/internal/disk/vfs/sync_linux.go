package vfs

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// Sync calls fdatasync, which leaves out the file's times.
func (f *osFile) Sync() error {
	defer runtime.KeepAlive(f.File)
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
