package wal

import (
	"os"
	"runtime"
	"syscall"
	_ "unsafe" // For go:linkname.
)

// Sync calls fdatasync.
func (f dataFile) Sync() error {
	defer runtime.KeepAlive(f.File)
	for {
		switch errno := fdatasync(f.Fd()); errno {
		case 0:
			return nil
		case syscall.EINTR:
		default:
			return os.NewSyscallError("fdatasync", errno)
		}
	}
}

// fdatasync tells Go's scheduler beforehand that it will block. In an ordinary
// system call a goroutine keeps its processor until the scheduler notices, which
// takes about as long as a sync, and a log that is always syncing would keep a
// core from all other work.
//
// The stack must not move between the two calls into the runtime.
//
//go:nosplit
//go:norace
func fdatasync(fd uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(syscall.SYS_FDATASYNC, fd, 0, 0, 0, 0, 0)
	exitsyscall()
	return errno
}

// The runtime keeps these two for outside use: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
