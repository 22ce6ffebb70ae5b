package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

const (
	// leaveTimeout bounds all the handovers of a closing node. With the
	// default lease, it covers waiting out a holder that has died.
	leaveTimeout = 1500 * time.Millisecond
	// noticeTimeout bounds one round of shutdown notices, beyond its round trip.
	noticeTimeout = 200 * time.Millisecond
	// drainPause lets requests that are under way be answered.
	drainPause = 25 * time.Millisecond
)

// errClosing is the cause of a stop that was asked for.
var errClosing = fmt.Errorf("%w", fault.ErrClosed)

// Close hands over the nests that this node keeps and releases everything. It
// may be called more than once, and after a fatal stop, which it does not report.
func (c *Cluster) Close() error {
	c.closeOnce.Do(func() {
		if c.Err() == nil && !c.self.visitor {
			c.leave()
		}
		c.life.stop(errClosing)
	})
	<-c.released
	return c.closeErr
}

// leave takes the node out of service without making anyone wait for an election.
// Connections are ordered, so an answer to a notice also shows that the peer has
// had everything that was sent before it.
func (c *Cluster) leave() {
	life := c.life.ctx
	ctx, cancel := context.WithTimeout(life, leaveTimeout)
	defer cancel()
	c.enforcer.Stop()
	// After this notice nobody hands this node a nest, and it knows who else is closing.
	hasPeers := c.peers.announceShutdown(life)
	c.enforcer.TransferAll(ctx)
	if !hasPeers {
		return
	}
	// After this one the peers know the new keepers, and send no more work here.
	c.gossiper.send()
	c.peers.announceShutdown(life)
	// After this one they have had the last replies.
	sleep(life, drainPause, nil)
	c.peers.announceShutdown(life)
}

// announceShutdown tells every peer that this node is closing, and waits briefly
// for their answers. It reports whether there were any peers.
func (ps *peerSet) announceShutdown(ctx context.Context) (hasPeers bool) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, p := range ps.snapshot() {
		if p.up() {
			hasPeers = true
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, noticeTimeout+min(p.conn.RTT(), noticeTimeout))
				defer cancel()
				_, _ = p.conn.Call(ctx, kindShutdown, nil) // A peer that misses this finds out from the closed connection.
			})
		}
	}
	return hasPeers
}

// release waits for the node to stop, and gives back all that it took.
func (c *Cluster) release() {
	defer close(c.released)
	<-c.Done()
	cause := c.Err()
	if c.opts.Listener != nil {
		_ = c.opts.Listener.Close() // Before the connections, so that a redial is refused.
	}
	if c.peers != nil {
		c.peers.mesh.Close()
	}
	host, clean := c.Host(), errors.Is(cause, errClosing)
	if host != nil && !clean {
		host.Abort()
	}
	c.life.tasks.Wait()
	c.changes.notify()
	if c.store == nil {
		return
	}
	if clean {
		c.closeErr = errors.Join(host.Close(), c.members.saveIfChanged(), c.store.Close())
		return
	}
	// A member that was rejected must stay stopped, even when the peer that rejected it is down.
	oldCopy := errors.Is(cause, ErrOldCopy)
	if (oldCopy || errors.Is(cause, ErrRemoved)) && c.gate != nil && c.gate.clusterID.Load() != 0 {
		c.closeErr = c.members.save(func(r *record) { r.OldCopy = oldCopy })
	}
	c.store.Abort()
}
