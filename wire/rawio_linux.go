package wire

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// WithRawIO makes a TCP connection read and write with raw system calls, and returns any
// other connection as it is.
//
// The standard calls tell Go's scheduler that they may block. On a non-blocking socket
// they never do, but a write takes long enough that the scheduler wakes another thread
// to stand in, which costs more than the write.
func WithRawIO(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	return &rawConn{tcp, newRawCall("read", syscall.SYS_READ, raw.Read), newRawCall("write", syscall.SYS_WRITE, raw.Write)}
}

type rawConn struct {
	*net.TCPConn
	read, write *rawCall
}

func (c *rawConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.read.do(p)
	raceReceived(p[:n])
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *rawConn) Write(p []byte) (written int, err error) {
	raceSending(p)
	for written < len(p) && err == nil {
		var n int
		n, err = c.write.do(p[written:])
		written += n
	}
	return written, err
}

// A rawCall makes one kind of system call on a socket. It holds the call's arguments and
// results, so that no call allocates.
type rawCall struct {
	name string
	// poll calls try until it is done, and in between waits in Go's network poller.
	poll func(try func(fd uintptr) bool) error
	try  func(fd uintptr) (done bool)

	mu    sync.Mutex
	p     []byte
	n     uintptr
	errno syscall.Errno
}

func newRawCall(name string, trap uintptr, poll func(func(uintptr) bool) error) *rawCall {
	c := &rawCall{name: name, poll: poll}
	c.try = func(fd uintptr) bool {
		for c.errno = syscall.EINTR; c.errno == syscall.EINTR; {
			c.n, _, c.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&c.p[0])), uintptr(len(c.p)))
		}
		return c.errno != syscall.EAGAIN
	}
	return c
}

// do waits for the socket, and reads or writes some of p.
func (c *rawCall) do(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.p = p
	err := c.poll(c.try)
	c.p = nil
	switch {
	case err != nil:
		return 0, err
	case c.errno != 0:
		return 0, os.NewSyscallError(c.name, c.errno)
	}
	return int(c.n), nil
}
