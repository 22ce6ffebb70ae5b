package share

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
)

// maxSocketPath is the longest address that every system takes.
const maxSocketPath = 103

// withSocketPath calls fn with a path to dir's socket that fits in an address.
// If dir's own is too long, it leads through a link that lasts until fn returns.
func withSocketPath(dir string, fn func(path string) error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if path := filepath.Join(dir, socketName); len(path) <= maxSocketPath {
		return fn(path)
	}
	parent := os.TempDir()
	if len(parent) > maxSocketPath-32 {
		parent = "/tmp"
	}
	short, err := os.MkdirTemp(parent, "kv")
	if err != nil {
		return err
	}
	defer os.Remove(short)
	link := filepath.Join(short, "d")
	if err := os.Symlink(dir, link); err != nil {
		return err
	}
	defer os.Remove(link)
	return fn(filepath.Join(link, socketName))
}

// listen makes the socket. The caller has the lock, so one that is there
// already was left by a process that died.
func listen(dir string) (net.Listener, error) {
	var l *net.UnixListener
	err := withSocketPath(dir, func(path string) (err error) {
		_ = os.Remove(path)
		defer privateUmask()()
		l, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		return err
	})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false) // The path that it knows may have led through a link.
	return l, nil
}

func dial(ctx context.Context, dir string, purpose byte) (net.Conn, error) {
	var c net.Conn
	err := withSocketPath(dir, func(path string) (err error) {
		c, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := c.Write([]byte{purpose}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// handshake dials, and reads what kind of owner has answered.
func handshake(ctx context.Context, dir string, purpose byte) (net.Conn, byte, error) {
	c, err := dial(ctx, dir, purpose)
	if err != nil {
		return nil, 0, err
	}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	kind := make([]byte, 1)
	if _, err := io.ReadFull(c, kind); err != nil {
		c.Close()
		return nil, 0, err
	}
	return c, kind[0], nil
}
