//go:build unix

package share

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// tryLock takes a lock that ends when f is closed or the process dies.
func tryLock(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errLocked
	}
	return os.NewSyscallError("flock", err)
}

// keepPrivate makes new files their owner's alone. Changing a socket's mode
// after it is bound would leave a moment in which anyone could connect.
func keepPrivate() (restore func()) {
	old := unix.Umask(0o077)
	return func() { unix.Umask(old) }
}
