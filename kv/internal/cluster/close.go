package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

const (
	// leaveTimeout bounds all the handovers of a closing node. With the
	// default lease, it covers waiting out a holder that has died.
	leaveTimeout = 1500 * time.Millisecond
	// farewellTimeout bounds one round of farewells, beyond its round trip.
	farewellTimeout = 200 * time.Millisecond
	// drainPause lets requests that are under way be answered.
	drainPause = 25 * time.Millisecond
)

// errClosing is the cause of a stop that was asked for.
var errClosing = fmt.Errorf("%w", fault.ErrClosed)

// Close hands over the nests that this node keeps and releases everything. It
// may be called more than once, and after a fatal stop, which it does not report.
func (c *Cluster) Close() error {
	c.closeOnce.Do(func() {
		if c.Err() == nil && !c.opts.Visitor {
			c.leave()
		}
		c.stop(errClosing)
	})
	<-c.released
	return c.closeErr
}

// leave takes the node out of service without making anyone wait for an election.
func (c *Cluster) leave() {
	ctx, cancel := context.WithTimeout(c.ctx, leaveTimeout)
	defer cancel()
	c.enforcer.Stop()
	// After the first farewell nobody hands us a nest, and we know who else is closing.
	accompanied := c.farewell()
	c.enforcer.Abdicate(ctx)
	if !accompanied {
		return
	}
	// The second follows the news of the handovers, so nobody sends us more
	// work; the third follows our last replies.
	c.gossip(false)
	c.farewell()
	pause(c.ctx, drainPause, nil)
	c.farewell()
}

// farewell tells every peer that this node is closing, and waits briefly for
// their answers. It reports whether there were any peers.
func (c *Cluster) farewell() (accompanied bool) {
	var calls sync.WaitGroup
	defer calls.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		if conn := p.conn; conn != nil {
			accompanied = true
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(c.ctx, farewellTimeout+min(conn.RTT(), farewellTimeout))
				defer cancel()
				_, _ = conn.Call(ctx, kindFarewell, nil) // One that misses it finds out from the closed connection.
			})
		}
	}
	return accompanied
}

func (c *Cluster) hearFarewell(conn *wire.Conn, id uint64) {
	from := ident.Node(conn.Peer().Node)
	c.mu.Lock()
	c.peerLocked(from).goodbye = conn
	c.pickNearestLocked()
	c.mu.Unlock()
	c.spawn(conn, id, func() {
		if c.enforcer != nil {
			c.enforcer.AwaitHandovers(conn.Context(), from)
		}
		answer(conn, id, true, nil)
	})
}

// release waits for the node to stop, and gives back all that it took.
func (c *Cluster) release() {
	defer close(c.released)
	<-c.ctx.Done()
	cause := c.Err()
	if c.opts.Listener != nil {
		_ = c.opts.Listener.Close() // Before the connections, so that a redial is refused.
	}
	if c.mesh != nil {
		c.mesh.Close()
	}
	host, clean := c.Host(), errors.Is(cause, errClosing)
	if host != nil && !clean {
		host.Abort()
	}
	c.tasks.Wait()
	c.notify()
	if c.store == nil {
		return
	}
	if clean {
		c.closeErr = errors.Join(host.Close(), c.saveIfChanged(), c.store.Close())
		return
	}
	// These verdicts must outlast the peers that gave them.
	if oldCopy := errors.Is(cause, ErrOldCopy); !c.rec.empty() && (oldCopy || errors.Is(cause, ErrRemoved)) {
		c.mu.Lock()
		c.rec.OldCopy = oldCopy
		c.mu.Unlock()
		c.closeErr = c.save()
	}
	c.store.Abort()
}
