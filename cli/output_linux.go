package cli

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// drainWait bounds the wait for a pipe's reader, which may mean to read only after
// this process has ended.
const drainWait = 2 * time.Second

// closedUnread waits for pipe to be emptied, and reports whether its reader closed
// it with bytes left in it.
func closedUnread(pipe *os.File) bool {
	fd := int(pipe.Fd())
	for start := time.Now(); time.Since(start) < drainWait; {
		// With no events asked for, this waits 1 ms for the reader to close its end.
		state := []unix.PollFd{{Fd: int32(fd)}}
		_, _ = unix.Poll(state, 1)
		if unread, err := unix.IoctlGetUint32(fd, unix.TIOCINQ); err != nil || unread == 0 {
			return false
		}
		if state[0].Revents&unix.POLLERR != 0 {
			return true
		}
	}
	return false
}
