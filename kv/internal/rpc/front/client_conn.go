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

const (
	// dialTimeout is how long one address may take before the next is tried.
	dialTimeout = 3 * time.Second
	// firstDialTimeout is that for the first of several, so that a frozen node is left as
	// soon as a connection to it would end.
	firstDialTimeout = 2 * time.Second
)

// A connector keeps a thin client connected to one of its addresses.
type connector struct {
	life    context.Context
	addrs   []string
	options wire.Options

	current atomic.Pointer[countedConn]
	dialing chan struct{} // A semaphore: full while someone dials. It guards next.
	next    int

	mu  sync.Mutex
	all map[*wire.Conn]*countedConn // Nil after close.
}

func (cn *connector) init(life context.Context, addrs []string, options wire.Options) {
	cn.life, cn.addrs, cn.options, cn.options.Handler = life, addrs, options, cn
	cn.dialing, cn.all = make(chan struct{}, 1), map[*wire.Conn]*countedConn{}
}

// A countedConn is a connection with a count of the calls that use it. Once it is
// draining it takes no new call, and the last one to end closes it.
type countedConn struct {
	*wire.Conn
	calls    atomic.Int64
	draining atomic.Bool

	watchesMu sync.Mutex
	watches   *watchStream // Nil until the first watch.
}

func (conn *countedConn) release() {
	if conn.calls.Add(-1) == 0 && conn.draining.Load() {
		_ = conn.Close()
	}
}

// drain sends new calls to the next address.
func (conn *countedConn) drain() {
	conn.calls.Add(1)
	conn.draining.Store(true)
	conn.release()
}

// usable returns the present connection, or nil. The caller releases it.
func (cn *connector) usable() *countedConn {
	conn := cn.current.Load()
	if conn == nil {
		return nil
	}
	if conn.calls.Add(1); conn.draining.Load() || conn.Context().Err() != nil {
		conn.release()
		return nil
	}
	return conn
}

// acquire returns a connection, which the caller releases. If need be it dials each
// address once.
func (cn *connector) acquire(ctx context.Context) (*countedConn, error) {
	if conn := cn.usable(); conn != nil {
		return conn, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(cn.life, cancel)()
	select {
	case cn.dialing <- struct{}{}:
		defer func() { <-cn.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn := cn.usable(); conn != nil {
		return conn, nil
	}
	var errs []error
	var denial error
	foreign := 0
	for i := range cn.addrs {
		addr, timeout := cn.addrs[cn.next], dialTimeout
		if i == 0 && len(cn.addrs) > 1 {
			timeout = firstDialTimeout
		}
		cn.next = (cn.next + 1) % len(cn.addrs)
		conn, err := cn.dial(ctx, addr, timeout)
		if err == nil {
			return conn, nil
		}
		if errors.Is(err, wire.ErrDenied) {
			// That member may have missed a change of the secret, or a new token.
			denial = fmt.Errorf("%w by %s: %w", fault.ErrDenied, addr, err)
		}
		if wire.IsOtherCluster(err) {
			foreign++
		}
		if errs = append(errs, err); ctx.Err() != nil {
			break
		}
	}
	if denial != nil {
		return nil, denial
	}
	if foreign == len(cn.addrs) {
		return nil, fmt.Errorf("%w: %w: %w", fault.ErrUnavailable, errOtherCluster, errors.Join(errs...))
	}
	return nil, fmt.Errorf("no node answers: %w", errors.Join(errs...))
}

var errOtherCluster = errors.New("this client keeps to the cluster that it first met, and its addresses lead to another cluster; dial again to use that one")

// isFinal reports whether an error from acquire is one that waiting will not cure.
func isFinal(err error) bool {
	return errors.Is(err, fault.ErrDenied) || errors.Is(err, errOtherCluster)
}

func (cn *connector) dial(ctx context.Context, addr string, timeout time.Duration) (*countedConn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	raw, err := wire.Dial(ctx, addr, cn.options)
	if err != nil {
		return nil, err
	}
	conn := &countedConn{Conn: raw}
	conn.calls.Add(1)
	cn.mu.Lock()
	open := cn.all != nil
	if open {
		for _, old := range cn.all {
			if old.Context().Err() != nil {
				delete(cn.all, old.Conn)
				defer old.Wait()
			}
		}
		cn.all[raw] = conn
	}
	cn.mu.Unlock()
	if !open {
		_ = raw.Close()
		raw.Wait()
		return nil, fault.ErrClosed
	}
	cn.current.Store(conn)
	return conn, nil
}

// prove calls Prove on every connection.
func (cn *connector) prove() {
	cn.mu.Lock()
	defer cn.mu.Unlock()
	for conn := range cn.all {
		conn.Prove()
	}
}

func (cn *connector) close() {
	cn.mu.Lock()
	all := cn.all
	cn.all = nil
	cn.mu.Unlock()
	for _, conn := range all {
		_ = conn.Close()
		conn.Wait()
	}
}

// Message implements wire.Handler. All that a node sends unasked is kindDraining.
func (cn *connector) Message(c *wire.Conn, kind wire.Kind, _ uint64, _ []byte) {
	if conn := cn.current.Load(); kind == kindDraining && conn != nil && conn.Conn == c {
		conn.drain()
	}
}

// Stream implements wire.Handler.
func (cn *connector) Stream(*wire.Conn, wire.Kind, *wire.Stream) {}

// Closed implements wire.Handler.
func (cn *connector) Closed(*wire.Conn) {}
