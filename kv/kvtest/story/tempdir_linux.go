package story

import (
	"os"

	"golang.org/x/sys/unix"
)

// fastTempDir returns Linux's file system in memory, unless it is small, as in a
// container, or programs may not write there.
func fastTempDir() string {
	const dir, enough = "/dev/shm", 2 << 30
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < enough || unix.Access(dir, unix.W_OK) != nil {
		return os.TempDir()
	}
	return dir
}
