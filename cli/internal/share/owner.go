package share

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/wire/fdlimit"
)

var errLocked = errors.New("another kv command owns the directory")

// nodeGrace is how long a node that is told to stop waits for its clients.
const nodeGrace = 5 * time.Second

// An Owner has a directory's database open, and serves it to clients.
type Owner struct {
	DB *kv.DB

	kind   byte
	dir    string
	lock   *os.File
	socket net.Listener  // Nil if the directory cannot hold one.
	wanted chan struct{} // Closed, by yield, when a node asks for the directory.
	yield  func()

	leaving   context.Context
	leave     context.CancelFunc
	stop      context.CancelFunc // Disconnects the clients that are left.
	acceptors sync.WaitGroup     // The goroutines that accept connections and read their first byte.
	clients   sync.WaitGroup     // The open connections for calls.
	server    sync.WaitGroup
}

// Serve opens config.Dir for a node that keeps it until told to stop. A command
// that owns it is asked to become a client. With another node there, or another
// program, the error is kv.ErrInUse.
func Serve(ctx context.Context, config kv.Config) (*Owner, error) {
	waiting, cancel := context.WithTimeout(ctx, inUseWait)
	defer cancel()
	for {
		owner, err := own(ctx, config, ownerNode)
		if !errors.Is(err, errLocked) {
			return owner, err
		}
		if c, _, err := handshake(waiting, config.Dir, forYield); err == nil {
			c.Close()
		}
		if !sleep(waiting, 4*retryPause) {
			return nil, fmt.Errorf("%w: another kv process has %s open; stop it, or give this node a directory of its own", kv.ErrInUse, config.Dir)
		}
	}
}

// own makes this process the owner, or fails with errLocked.
func own(ctx context.Context, config kv.Config, kind byte) (*Owner, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(config.Dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	o := &Owner{kind: kind, dir: config.Dir, lock: lock, wanted: make(chan struct{})}
	inheritOwner(config.Dir, lockName)
	if err = tryLock(lock); err == nil {
		syncNew(config.Dir)
		o.DB, err = open(ctx, config)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	if o.socket, err = listen(o.dir); err == nil {
		inheritOwner(o.dir, socketName)
		o.serve()
	} else if config.Logger != nil {
		config.Logger.Warn("other commands cannot share the directory", "dir", o.dir, "error", err)
	}
	return o, nil
}

// syncNew syncs the parents of a directory that has no database yet, so that the
// directory survives a loss of power. kv.Open does that only for a directory that
// it creates itself. A parent that cannot be opened or synced was not created by
// us, and so needs no sync.
func syncNew(dir string) {
	if _, err := os.Stat(filepath.Join(dir, databaseName)); err == nil {
		return
	}
	for dir, _ = filepath.Abs(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if parent, err := os.Open(filepath.Dir(dir)); err == nil {
			_ = parent.Sync()
			parent.Close()
		}
	}
}

// open is kv.Open, but waits a little if another program has the directory open.
func open(ctx context.Context, config kv.Config) (*kv.DB, error) {
	for deadline := time.Now().Add(inUseWait / 2); ; {
		db, err := kv.Open(ctx, config)
		if !errors.Is(err, kv.ErrInUse) {
			return db, err
		}
		if time.Now().After(deadline) || !sleep(ctx, 10*retryPause) {
			return nil, fmt.Errorf("%w: another program has %s open; stop it, or reach it with --addr", kv.ErrInUse, config.Dir)
		}
	}
}

func (o *Owner) serve() {
	o.yield = sync.OnceFunc(func() { close(o.wanted) })
	o.leaving, o.leave = context.WithCancel(context.Background())
	var serving context.Context
	serving, o.stop = context.WithCancel(context.Background())
	calls := newChanListener(o.socket.Addr())
	// ServeClients fails only if the database has stopped, which every call to it reports.
	o.server.Go(func() { _ = o.DB.ServeClients(serving, calls) })
	o.acceptors.Go(func() {
		for {
			c, err := o.socket.Accept()
			if err == nil {
				o.acceptors.Go(func() { o.admit(c, calls) })
			} else if !sleep(o.leaving, 10*retryPause) {
				return
			}
		}
	})
}

// admit serves one connection as its first byte asks. It returns, at the latest,
// when the owner begins to close.
func (o *Owner) admit(c net.Conn, calls *chanListener) {
	stopClosing := context.AfterFunc(o.leaving, func() { c.Close() })
	purpose := make([]byte, 1)
	_, err := io.ReadFull(c, purpose)
	if err == nil && purpose[0] == forCalls && stopClosing() {
		o.clients.Add(1)
		calls.pass(&trackedConn{Conn: c, onClose: sync.OnceFunc(o.clients.Done)})
		return
	}
	defer c.Close()
	defer stopClosing()
	if err != nil {
		return
	}
	if purpose[0] == forYield {
		o.yield()
	} else if fdlimit.InReserve(c) {
		return
	}
	if _, err := c.Write([]byte{o.kind}); err == nil {
		_, _ = c.Read(purpose)
	}
}

// Close turns new clients away, waits for the calls of the others, and closes
// the database.
func (o *Owner) Close() error {
	defer o.lock.Close()
	if o.socket != nil {
		o.leave()
		o.socket.Close()
		_ = os.Remove(filepath.Join(o.dir, socketName))
		o.acceptors.Wait()
		if o.kind == ownerNode {
			defer time.AfterFunc(nodeGrace, o.stop).Stop()
		}
		o.clients.Wait()
		o.stop()
		o.server.Wait()
	}
	return o.DB.Close()
}

// A trackedConn calls onClose when it is closed.
type trackedConn struct {
	net.Conn
	onClose func()
}

// NetConn lets the server see which file descriptor the connection holds.
func (c *trackedConn) NetConn() net.Conn { return c.Conn }

func (c *trackedConn) Close() error {
	defer c.onClose()
	return c.Conn.Close()
}

// A chanListener is a listener for connections that were accepted elsewhere.
type chanListener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newChanListener(addr net.Addr) *chanListener {
	return &chanListener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *chanListener) pass(c net.Conn) {
	select {
	case l.conns <- c:
	case <-l.closed:
		c.Close()
	}
}

func (l *chanListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *chanListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *chanListener) Addr() net.Addr { return l.addr }
