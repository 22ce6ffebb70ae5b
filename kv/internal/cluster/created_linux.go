package cluster

import "golang.org/x/sys/unix"

// createdAt returns when the file system made path, in Unix nanoseconds, or zero
// if it does not say. No copy can keep that time, and no chown or rename alters it.
func createdAt(path string) int64 {
	var info unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &info) != nil || info.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return info.Btime.Sec*1e9 + int64(info.Btime.Nsec)
}
