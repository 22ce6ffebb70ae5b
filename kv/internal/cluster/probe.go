package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

const (
	// probeTimeout bounds one dial of an address on the join list.
	probeTimeout = 3 * time.Second
	// listCheckTimeout is how long a member's start waits for its join list to
	// object. Silence is no objection.
	listCheckTimeout = time.Second
	// searchEvery is how often a node that misses a member tries its join list.
	searchEvery = time.Second
)

// dialProbe opens a connection that neither end adds to its mesh.
func (c *Cluster) dialProbe(ctx context.Context, addr string) (*wire.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return wire.Dial(ctx, addr, c.wireOptions(true, func(wire.Hello) error { return nil }))
}

func hangUp(conn *wire.Conn) {
	if conn != nil {
		_ = conn.Close()
		conn.Wait()
	}
}

// probeLoop reports on one address until ctx ends.
func (c *Cluster) probeLoop(ctx context.Context, addr string, sightings chan<- sighting) {
	var conn *wire.Conn
	defer func() { hangUp(conn) }()
	eager := min(firstProbePause*time.Duration(len(c.opts.Join)), lastProbePause)
	for wait := eager; ; wait = min(wait+wait/8, lastProbePause) {
		s := sighting{addr: addr}
		if conn == nil {
			if conn, s.err = c.dialProbe(ctx, addr); s.err == nil {
				wait = eager
			}
		}
		if s.err == nil {
			s.conn = conn
			if s.standing, s.err = call[standing](ctx, conn, kindProbe, nil); s.err != nil {
				hangUp(conn)
				conn = nil
			}
		}
		if ctx.Err() != nil {
			return
		}
		select {
		case sightings <- s:
		case <-ctx.Done():
		}
		if !pause(ctx, wait, nil) {
			return
		}
	}
}

// hopeless returns an error if a failed dial of addr will fail however often
// it is repeated.
func (c *Cluster) hopeless(addr string, err error) error {
	if verdict := c.verdict(err); verdict != nil {
		return verdict
	}
	if errors.Is(err, wire.ErrDenied) {
		return fmt.Errorf("%w: joining %s: %w", fault.ErrDenied, addr, err)
	}
	if isForeign(err) {
		return fmt.Errorf("%w: joining %s: %w; correct the join list, or use an empty directory to join that cluster", fault.ErrInvalid, addr, err)
	}
	return nil
}

// isForeign reports whether err came from another cluster or protocol version.
func isForeign(err error) bool {
	code := refusalCode(err)
	return code == wire.CodeCluster || code == wire.CodeVersion
}

// visit dials addr only to exchange greetings, which tell each end where the
// other now is. It returns the member that answered, or zero for an empty node.
func (c *Cluster) visit(ctx context.Context, addr string) (ident.Node, error) {
	conn, id, err := c.greet(ctx, addr)
	hangUp(conn)
	return id, err
}

// greet is visit, but leaves the connection open if a member has answered and
// each end accepts the other.
func (c *Cluster) greet(ctx context.Context, addr string) (*wire.Conn, ident.Node, error) {
	conn, err := c.dialProbe(ctx, addr)
	if err != nil {
		if verdict := c.verdict(err); verdict != nil {
			c.fail(verdict)
		}
		return nil, 0, err
	}
	h := conn.Peer()
	g, ok := readGreeting(h)
	if !ok || !isFellow(h) {
		hangUp(conn)
		return nil, 0, nil
	}
	if err := c.recognize(ident.Node(h.Node), g, true); err != nil {
		hangUp(conn)
		return nil, ident.Node(h.Node), err
	}
	return conn, ident.Node(h.Node), nil
}

// checkList fails a member's start if its join list leads only to nodes that
// will never accept it. One that does accept it shows the fault to be theirs.
func (c *Cluster) checkList(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listCheckTimeout)
	defer cancel()
	var mu sync.Mutex
	var objections []error
	c.joinList().each(ctx, func(addr string) {
		id, err := c.visit(ctx, addr)
		if err == nil && id != 0 && id != c.self {
			cancel()
		}
		mu.Lock()
		defer mu.Unlock()
		objections = append(objections, c.hopeless(addr, err))
	})
	if err := c.Err(); err != nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return errors.Join(objections...)
}

// searchLoop looks on the join list for members that are not where they were.
func (c *Cluster) searchLoop() {
	var answered sync.Map // From an address to the member that was last there.
	for pause(c.ctx, searchEvery, nil) {
		if !slices.ContainsFunc(c.roster.Load().Members, func(m registry.Member) bool { return !c.reaches(m.ID) }) {
			answered.Clear()
			continue
		}
		c.joinList().each(c.ctx, func(addr string) {
			if id, ok := answered.Load(addr); !ok || !c.reaches(id.(ident.Node)) {
				id, _ := c.visit(c.ctx, addr)
				answered.Store(addr, id)
			}
		})
	}
}

func (c *Cluster) reaches(n ident.Node) bool { return n == c.self || c.Conn(n) != nil }
