//go:build !race

package wire

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// direct makes a TCP connection read and write without telling Go's scheduler.
// These calls never block, but a write takes long enough that the scheduler
// would wake another thread to stand in, which costs more than the write.
//
// The race detector learns from the standard calls that a read follows a write,
// so it keeps them.
func direct(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	return &directConn{tcp, newDirection("read", syscall.SYS_READ, raw.Read), newDirection("write", syscall.SYS_WRITE, raw.Write)}
}

type directConn struct {
	*net.TCPConn
	in, out *direction
}

func (c *directConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.in.move(p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *directConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.out.move(p[written:])
		written += n
	}
	return written, err
}

// A direction keeps the state of one system call, so that none allocates.
type direction struct {
	name  string
	await func(try func(fd uintptr) bool) error
	try   func(fd uintptr) (done bool)

	mu    sync.Mutex
	p     []byte
	n     uintptr
	errno syscall.Errno
}

func newDirection(name string, trap uintptr, await func(func(uintptr) bool) error) *direction {
	d := &direction{name: name, await: await}
	d.try = func(fd uintptr) bool {
		for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
			d.n, _, d.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&d.p[0])), uintptr(len(d.p)))
		}
		return d.errno != syscall.EAGAIN
	}
	return d
}

// move waits for the socket, and reads or writes some of p.
func (d *direction) move(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.p = p
	err := d.await(d.try)
	d.p = nil
	switch {
	case err != nil:
		return 0, err
	case d.errno != 0:
		return 0, os.NewSyscallError(d.name, d.errno)
	}
	return int(d.n), nil
}
