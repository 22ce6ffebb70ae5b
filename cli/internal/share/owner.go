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

// nodeGrace is how long a node that is told to stop waits for its guests.
const nodeGrace = 5 * time.Second

// An Owner has a directory's database open, and serves it to guests.
type Owner struct {
	DB *kv.DB

	kind   byte
	dir    string
	lock   *os.File
	socket net.Listener  // Nil if the directory cannot hold one.
	wanted chan struct{} // Closed when a node asks for the directory.
	yield  func()

	leaving context.Context
	leave   context.CancelFunc
	stop    context.CancelFunc // Cuts off the guests that are left.
	door    sync.WaitGroup     // The goroutines that let guests in.
	guests  sync.WaitGroup     // Their connections for calls.
	server  sync.WaitGroup
}

// Serve opens config.Dir for a node that keeps it until told to stop. A command
// that owns it is asked to become a guest. With another node there, or another
// program, the error is kv.ErrInUse.
func Serve(ctx context.Context, config kv.Config) (*Owner, error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		owner, err := own(ctx, config, ownerNode)
		if !errors.Is(err, errLocked) {
			return owner, err
		}
		if c, _, err := greet(waiting, config.Dir, askYield); err == nil {
			c.Close()
		}
		if !pause(waiting, 4*retry) {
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

// syncNew makes the name of a directory with no database yet survive a loss of
// power, which kv.Open does only for one that it makes itself. A parent that
// cannot be opened or synced is not one that we made.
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

// open waits a little for another program, which may be about to close.
func open(ctx context.Context, config kv.Config) (*kv.DB, error) {
	for deadline := time.Now().Add(patience / 2); ; {
		db, err := kv.Open(ctx, config)
		if !errors.Is(err, kv.ErrInUse) {
			return db, err
		}
		if time.Now().After(deadline) || !pause(ctx, 10*retry) {
			return nil, fmt.Errorf("%w: another program has %s open; stop it, or reach it with --addr", kv.ErrInUse, config.Dir)
		}
	}
}

func (o *Owner) serve() {
	o.yield = sync.OnceFunc(func() { close(o.wanted) })
	o.leaving, o.leave = context.WithCancel(context.Background())
	var serving context.Context
	serving, o.stop = context.WithCancel(context.Background())
	calls := newHandoff(o.socket.Addr())
	// If this ends early the database has stopped, which its user hears of.
	o.server.Go(func() { _ = o.DB.ServeClients(serving, calls) })
	o.door.Go(func() {
		for {
			c, err := o.socket.Accept()
			if err == nil {
				o.door.Go(func() { o.admit(c, calls) })
			} else if !pause(o.leaving, 10*retry) {
				return
			}
		}
	})
}

// admit answers one connection. It returns by the time that the owner leaves.
func (o *Owner) admit(c net.Conn, calls *handoff) {
	keep := context.AfterFunc(o.leaving, func() { c.Close() })
	ask := make([]byte, 1)
	_, err := io.ReadFull(c, ask)
	if err == nil && ask[0] == askCalls && keep() {
		o.guests.Add(1)
		calls.pass(&guest{Conn: c, gone: sync.OnceFunc(o.guests.Done)})
		return
	}
	defer c.Close()
	defer keep()
	if err != nil {
		return
	}
	if ask[0] == askYield {
		o.yield()
	} else if fdlimit.InReserve(c) {
		return
	}
	if _, err := c.Write([]byte{o.kind}); err == nil {
		_, _ = c.Read(ask)
	}
}

// Close turns new guests away, waits for the calls of the others, and closes
// the database.
func (o *Owner) Close() error {
	defer o.lock.Close()
	if o.socket != nil {
		o.leave()
		o.socket.Close()
		_ = os.Remove(filepath.Join(o.dir, socketName))
		o.door.Wait()
		if o.kind == ownerNode {
			defer time.AfterFunc(nodeGrace, o.stop).Stop()
		}
		o.guests.Wait()
		o.stop()
		o.server.Wait()
	}
	return o.DB.Close()
}

// A guest is a connection that tells when it is closed.
type guest struct {
	net.Conn
	gone func()
}

// NetConn lets the server see which file descriptor the connection holds.
func (g *guest) NetConn() net.Conn { return g.Conn }

func (g *guest) Close() error {
	defer g.gone()
	return g.Conn.Close()
}

// A handoff is a listener for connections that were accepted elsewhere.
type handoff struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newHandoff(addr net.Addr) *handoff {
	return &handoff{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handoff) pass(c net.Conn) {
	select {
	case h.conns <- c:
	case <-h.closed:
		c.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handoff) Addr() net.Addr { return h.addr }
