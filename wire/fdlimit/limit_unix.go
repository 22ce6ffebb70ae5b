//go:build unix

package fdlimit

import (
	"math"
	"syscall"
)

// limit returns the most files that the process may have open. It is read each
// time, since it can be changed while the process runs.
func limit() int {
	var l syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &l) != nil {
		return math.MaxInt32
	}
	return int(min(l.Cur, math.MaxInt32))
}
