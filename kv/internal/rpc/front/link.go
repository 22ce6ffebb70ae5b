package front

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/wire"
)

// dialTime is how long one address may take before the next is tried.
const dialTime = 3 * time.Second

// links keeps a thin client connected to one of its addresses.
type links struct {
	life    context.Context
	addrs   []string
	options wire.Options

	current atomic.Pointer[link]
	dialing chan struct{} // Holds a token while someone dials, and guards next.
	next    int

	mu  sync.Mutex
	all map[*wire.Conn]*link // Nil after close.
}

func (ls *links) init(life context.Context, addrs []string, options wire.Options) {
	ls.life, ls.addrs, ls.options, ls.options.Handler = life, addrs, options, ls
	ls.dialing, ls.all = make(chan struct{}, 1), map[*wire.Conn]*link{}
}

// A link is a connection, which once retired lasts until its calls have ended.
type link struct {
	conn    *wire.Conn
	calls   atomic.Int64
	retired atomic.Bool
}

func (l *link) release() {
	if l.calls.Add(-1) == 0 && l.retired.Load() {
		_ = l.conn.Close()
	}
}

// retire sends new calls to the next address.
func (l *link) retire() {
	l.calls.Add(1)
	l.retired.Store(true)
	l.release()
}

// usable takes the present link for one call, if there is one.
func (ls *links) usable() *link {
	l := ls.current.Load()
	if l == nil {
		return nil
	}
	if l.calls.Add(1); l.retired.Load() || l.conn.Context().Err() != nil {
		l.release()
		return nil
	}
	return l
}

// acquire returns a link for one call. If need be it tries each address once.
func (ls *links) acquire(ctx context.Context) (*link, error) {
	if l := ls.usable(); l != nil {
		return l, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ls.life, cancel)()
	select {
	case ls.dialing <- struct{}{}:
		defer func() { <-ls.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l := ls.usable(); l != nil {
		return l, nil
	}
	var errs []error
	foreign := 0
	for range ls.addrs {
		addr := ls.addrs[ls.next]
		ls.next = (ls.next + 1) % len(ls.addrs)
		l, err := ls.dial(ctx, addr)
		if err == nil {
			return l, nil
		}
		if errors.Is(err, wire.ErrDenied) {
			return nil, fmt.Errorf("%w by %s: %w", fault.ErrDenied, addr, err)
		}
		if wire.IsOtherCluster(err) {
			foreign++
		}
		if errs = append(errs, err); ctx.Err() != nil {
			break
		}
	}
	if foreign == len(ls.addrs) {
		return nil, fmt.Errorf("%w: %w: %w", fault.ErrUnavailable, errOtherCluster, errors.Join(errs...))
	}
	return nil, fmt.Errorf("no node answers: %w", errors.Join(errs...))
}

var errOtherCluster = errors.New("this client keeps to the cluster that it first met, and its addresses lead to another cluster; dial again to use that one")

// isFinal reports whether an error from acquire is one that waiting will not cure.
func isFinal(err error) bool {
	return errors.Is(err, fault.ErrDenied) || errors.Is(err, errOtherCluster)
}

func (ls *links) dial(ctx context.Context, addr string) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	conn, err := wire.Dial(ctx, addr, ls.options)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn}
	l.calls.Add(1)
	ls.mu.Lock()
	open := ls.all != nil
	if open {
		for old := range ls.all {
			if old.Context().Err() != nil {
				delete(ls.all, old)
				defer old.Wait()
			}
		}
		ls.all[conn] = l
	}
	ls.mu.Unlock()
	if !open {
		_ = conn.Close()
		conn.Wait()
		return nil, fault.ErrClosed
	}
	ls.current.Store(l)
	return l, nil
}

func (ls *links) close() {
	ls.mu.Lock()
	all := ls.all
	ls.all = nil
	ls.mu.Unlock()
	for conn := range all {
		_ = conn.Close()
		conn.Wait()
	}
}

// Message implements wire.Handler. A node has only one thing to say unasked.
func (ls *links) Message(c *wire.Conn, kind wire.Kind, _ uint64, _ []byte) {
	if l := ls.current.Load(); kind == kindGoodbye && l != nil && l.conn == c {
		l.retire()
	}
}

// Stream implements wire.Handler.
func (ls *links) Stream(*wire.Conn, wire.Kind, *wire.Stream) {}

// Closed implements wire.Handler.
func (ls *links) Closed(*wire.Conn) {}
