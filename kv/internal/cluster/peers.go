package cluster

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

// A peer is what this node knows of another member, or of a visitor for as
// long as it is connected. A peer is up while it has a connection: wire closes
// one that goes silent.
type peer struct {
	conn         *wire.Conn
	since        time.Time // When conn last came or went.
	tried        bool      // A dial has succeeded or failed since this node started.
	otherCluster bool      // The latest dial reached a node of another cluster.
	// unheard counts only the time in which we could have heard from it.
	unheard time.Duration

	// What it has told us, and on which connection.
	said    mood
	saidOn  *wire.Conn
	goodbye *wire.Conn // The connection on which it bade farewell.

	told         mood // What it has been told of us.
	toldContacts int
	briefed      bool // It has had all that we know, and missed nothing since.
}

func (p *peer) closing() bool { return p.conn != nil && p.goodbye == p.conn }

func (c *Cluster) peerLocked(id ident.Node) *peer {
	p := c.peers[id]
	if p == nil {
		p = &peer{since: time.Now()}
		c.peers[id] = p
	}
	return p
}

func (c *Cluster) peerUp(node uint64, _ *wire.Conn) {
	c.mu.Lock()
	// Two connections that race may be reported out of order.
	if conn := c.mesh.Conn(node); conn != nil {
		p := c.peerLocked(ident.Node(node))
		p.conn, p.since, p.tried, p.unheard, p.briefed = conn, time.Now(), true, 0, false
		p.otherCluster = false
		c.pickNearestLocked()
	}
	c.mu.Unlock()
	nudge(c.wakeGossip)
	c.notify()
}

func (c *Cluster) peerDown(conn *wire.Conn) {
	id := ident.Node(conn.Peer().Node)
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.peers[id]
	if p == nil || p.conn != conn {
		return
	}
	p.conn, p.since = nil, time.Now()
	if !c.roster.Load().Has(id) {
		delete(c.peers, id)
	}
	c.pickNearestLocked()
	c.notify()
}

func (c *Cluster) dialFailed(node uint64, err error) {
	id := ident.Node(node)
	if verdict := c.verdict(err); verdict != nil {
		c.fail(verdict)
		return
	}
	c.mu.Lock()
	p := c.peerLocked(id)
	first := !p.tried
	replaced := wire.IsOtherCluster(err) && !p.otherCluster
	p.tried, p.otherCluster = true, wire.IsOtherCluster(err)
	c.mu.Unlock()
	if replaced {
		c.log.Warn("a member's address leads to another cluster; this node keeps to its own", "node", id, "cause", err)
	}
	if first {
		c.log.Info("cannot reach a member", "node", id, "cause", err)
		c.notify()
	}
	// A node that is starting leads nothing, just like one that is not there.
	code := refusalCode(err)
	if host := c.Host(); host != nil && (wire.IsRefused(err) || code == wire.CodeStarting || code == wire.CodeWrongNode) {
		host.PeerRefused(id)
	}
}

// adopt takes r as the roster if it is the latest yet.
func (c *Cluster) adopt(r *registry.Roster) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.adoptLocked(r)
}

func (c *Cluster) adoptLocked(r *registry.Roster) {
	if r == nil || r.Version <= c.roster.Load().Version {
		return
	}
	c.roster.Store(r)
	c.rec.Roster = r
	for _, id := range r.Retired {
		if p := c.peers[id]; p != nil && p.conn == nil {
			delete(c.peers, id)
		}
		delete(c.rec.Contacts, id)
	}
	c.saveLaterLocked()
	c.pickNearestLocked()
	nudge(c.wakeGossip)
	c.notify()
	if r.IsRetired(c.self) {
		c.fail(ErrRemoved)
	}
}

// addrLocked returns where m is now. A member that has moved says so in its
// greeting, before the registry has a majority to record it.
func (c *Cluster) addrLocked(m registry.Member) string {
	if m.ID == c.self && c.opts.Advertise != "" {
		return c.opts.Advertise
	}
	if k := c.rec.Contacts[m.ID]; k.Boot > m.Boot {
		return k.Addr
	}
	return m.Addr
}

// wanted returns the other members' addresses.
func (c *Cluster) wanted() map[uint64]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	addrs := map[uint64]string{}
	for _, m := range c.roster.Load().Members {
		if addr := c.addrLocked(m); m.ID != c.self && addr != "" {
			addrs[uint64(m.ID)] = addr
		}
	}
	return addrs
}

// countSilence adds one tick to the silence of each member that is down.
// Counting ticks leaves out any time for which this node was frozen, and a node
// that hears nobody at all may be the one that is cut off.
func (c *Cluster) countSilence() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var down []*peer
	inTouch := false
	for _, m := range c.roster.Load().Members {
		if m.ID == c.self {
			continue
		}
		if p := c.peerLocked(m.ID); p.conn == nil {
			down = append(down, p)
		} else {
			inTouch = true
		}
	}
	for _, p := range down {
		if !inTouch {
			p.unheard = 0
			continue
		}
		before := p.unheard
		if p.unheard += tick; before < c.opts.ReplaceAfter && p.unheard >= c.opts.ReplaceAfter {
			c.notify()
		}
	}
	c.pickNearestLocked()
}

// Nearest returns this node, or for a visitor the live member that answers
// soonest (zero if none does). It takes no lock.
func (c *Cluster) Nearest() ident.Node {
	if !c.opts.Visitor {
		return c.self
	}
	return ident.Node(c.nearest.Load())
}

// pickNearestLocked keeps its choice unless another is clearly nearer, since
// cells move to follow it.
func (c *Cluster) pickNearestLocked() {
	if !c.opts.Visitor {
		return
	}
	var best ident.Node
	var least time.Duration
	for _, m := range c.roster.Load().Members {
		p := c.peers[m.ID]
		if p == nil || p.conn == nil {
			continue
		}
		rtt := p.conn.RTT()
		if m.Leaving || p.closing() {
			rtt += time.Hour
		} else if m.ID == c.Nearest() {
			rtt -= rtt/4 + time.Millisecond
		}
		if best == 0 || rtt < least {
			best, least = m.ID, rtt
		}
	}
	c.nearest.Store(uint64(best))
}
