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

// privateUmask makes new files their owner's alone. Changing a socket's mode
// after it is bound would leave a moment in which anyone could connect.
func privateUmask() (restore func()) {
	old := unix.Umask(0o077)
	return func() { unix.Umask(old) }
}

// inheritOwner lets the account whose database is in dir use a file that root has
// made there. Package kv does the same for its own files, and reports any failure.
func inheritOwner(dir, name string) {
	if os.Geteuid() != 0 {
		return
	}
	d, err := os.Open(dir)
	if err != nil {
		return
	}
	defer d.Close()
	for _, model := range []string{".", databaseName} {
		var owner unix.Stat_t
		if unix.Fstatat(int(d.Fd()), model, &owner, unix.AT_SYMLINK_NOFOLLOW) == nil && owner.Uid != 0 {
			_ = unix.Fchownat(int(d.Fd()), name, int(owner.Uid), int(owner.Gid), unix.AT_SYMLINK_NOFOLLOW)
			return
		}
	}
}
