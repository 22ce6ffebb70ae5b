package cluster

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

// tick is how often the silence of members is counted.
const tick = 200 * time.Millisecond

// A peer is what this node knows of another member, or of a visitor for as
// long as it is connected.
type peer struct {
	conn         *wire.Conn // Nil while the peer is down. wire closes one that goes silent.
	since        time.Time  // When conn last came or went.
	dialled      bool       // A dial has succeeded or failed since this node started.
	otherCluster bool       // The latest dial reached a node of another cluster.
	denied       bool       // The latest dial was refused for its secret or token.
	// silence is how long the peer has been down while this node could have heard it.
	silence time.Duration

	state     gossipState // What the peer last said of itself,
	stateConn *wire.Conn  // and the connection on which it said so.
	digest    *digest     // The latest that the peer has sent.
	// closingConn is the connection on which the peer announced its shutdown.
	closingConn *wire.Conn
}

func (p peer) up() bool      { return p.conn != nil }
func (p peer) closing() bool { return p.up() && p.closingConn == p.conn }

// A peerSet keeps a connection to every other member, and tracks which are up.
type peerSet struct {
	self         identity
	mesh         *wire.Mesh
	roster       func() *registry.Roster
	replaceAfter time.Duration
	changes      *broadcast
	log          *slog.Logger

	nearest atomic.Uint64 // For a visitor: see Cluster.Nearest.

	mu   sync.Mutex
	byID map[ident.Node]*peer
}

// conn returns the connection to n, or nil. It takes no lock.
func (ps *peerSet) conn(n ident.Node) *wire.Conn { return ps.mesh.Conn(uint64(n)) }

func (ps *peerSet) reaches(n ident.Node) bool { return n == ps.self.id || ps.conn(n) != nil }

// snapshot returns a copy of every peer. It has an entry for each other member.
func (ps *peerSet) snapshot() map[ident.Node]peer {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.followRosterLocked()
	all := make(map[ident.Node]peer, len(ps.byID))
	for id, p := range ps.byID {
		all[id] = *p
	}
	return all
}

func (ps *peerSet) peerLocked(id ident.Node) *peer {
	p := ps.byID[id]
	if p == nil {
		p = &peer{since: time.Now()}
		ps.byID[id] = p
	}
	return p
}

// followRosterLocked adds the members that have joined, and forgets the retired
// ones that have hung up.
func (ps *peerSet) followRosterLocked() {
	roster := ps.roster()
	for _, m := range roster.Members {
		if m.ID != ps.self.id {
			ps.peerLocked(m.ID)
		}
	}
	maps.DeleteFunc(ps.byID, func(id ident.Node, p *peer) bool { return !p.up() && roster.IsRetired(id) })
}

func (ps *peerSet) connected(id ident.Node) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	// The mesh is asked, since two connections that race may be reported out of order.
	if conn := ps.conn(id); conn != nil {
		p := ps.peerLocked(id)
		p.conn, p.since, p.dialled, p.otherCluster, p.silence = conn, time.Now(), true, false, 0
		p.denied = false
		ps.pickNearestLocked()
	}
	ps.changes.notify()
}

func (ps *peerSet) disconnected(conn *wire.Conn) {
	id := ident.Node(conn.Peer().Node)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byID[id]
	if p == nil || p.conn != conn {
		return
	}
	p.conn, p.since = nil, time.Now()
	if !ps.roster().Has(id) {
		delete(ps.byID, id)
	}
	ps.pickNearestLocked()
	ps.changes.notify()
}

func (ps *peerSet) dialFailed(id ident.Node, err error) {
	ps.mu.Lock()
	p := ps.peerLocked(id)
	first, replaced := !p.dialled, wire.IsOtherCluster(err) && !p.otherCluster
	p.dialled, p.otherCluster = true, wire.IsOtherCluster(err)
	newlyDenied := errors.Is(err, wire.ErrDenied) && !p.denied
	p.denied = errors.Is(err, wire.ErrDenied)
	ps.mu.Unlock()
	if newlyDenied {
		ps.log.Warn("a member and this node do not accept each other; if the secret was changed, start the one that missed it with the new secret", "node", id, "cause", err)
	}
	if replaced {
		ps.log.Warn("a member's address leads to another cluster; this node keeps to its own", "node", id, "cause", err)
	}
	if first {
		ps.log.Info("cannot reach a member", "node", id, "cause", err)
		ps.changes.notify()
	}
}

// onlyOtherCluster reports whether no peer is up, and some address leads to another cluster.
func (ps *peerSet) onlyOtherCluster() bool {
	return ps.noneUpAndSome(func(p *peer) bool { return p.otherCluster })
}

// onlyDenied reports whether no peer is up, and some member has refused this node's secret or token.
func (ps *peerSet) onlyDenied() bool { return ps.noneUpAndSome(func(p *peer) bool { return p.denied }) }

func (ps *peerSet) noneUpAndSome(is func(*peer) bool) (some bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.byID {
		if p.up() {
			return false
		}
		some = some || is(p)
	}
	return some
}

// noteState records what a peer says of itself, and reports whether anyone need
// be woken. A connection that has been replaced cannot overrule its successor.
func (ps *peerSet) noteState(conn *wire.Conn, state gossipState) (changed bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.peerLocked(ident.Node(conn.Peer().Node))
	changed = p.state.differs(state) || p.stateConn != conn
	if conn == p.conn || p.stateConn != p.conn || !p.up() {
		p.state, p.stateConn = state, conn
	}
	return changed
}

func (ps *peerSet) noteDigest(conn *wire.Conn, d *digest) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byID[ident.Node(conn.Peer().Node)]; p != nil {
		p.digest = d
	}
}

func (ps *peerSet) noteClosing(conn *wire.Conn) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.peerLocked(ident.Node(conn.Peer().Node)).closingConn = conn
	ps.pickNearestLocked()
}

// run has the mesh dial the members at addrs, and counts their silence, until ctx ends.
func (ps *peerSet) run(ctx context.Context, addrs func() map[uint64]string) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		changed := ps.changes.next()
		ps.mesh.Want(addrs())
		select {
		case <-ctx.Done():
		case <-changed:
		case <-ticker.C:
			ps.countSilence()
		}
	}
}

// countSilence adds one tick to the silence of each member that is down.
// Counting ticks leaves out any time for which this node was frozen. A node that
// reaches no member counts nothing, since it may be the one that is cut off.
func (ps *peerSet) countSilence() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var down []*peer
	reachesAny := false
	for _, m := range ps.roster().Members {
		if m.ID == ps.self.id {
			continue
		}
		if p := ps.peerLocked(m.ID); p.up() {
			reachesAny = true
		} else {
			down = append(down, p)
		}
	}
	for _, p := range down {
		if !reachesAny {
			p.silence = 0
			continue
		}
		before := p.silence
		p.silence += tick
		if before < ps.replaceAfter && p.silence >= ps.replaceAfter {
			ps.changes.notify()
		}
	}
	ps.pickNearestLocked()
}

// pickNearestLocked chooses a visitor's nearest member. It keeps its choice
// unless another is clearly nearer, since cells move to follow it.
func (ps *peerSet) pickNearestLocked() {
	if !ps.self.visitor {
		return
	}
	var best ident.Node
	var least time.Duration
	for _, m := range ps.roster().Members {
		p := ps.byID[m.ID]
		if p == nil || !p.up() {
			continue
		}
		rtt := p.conn.RTT()
		if m.Leaving || p.closing() {
			rtt += time.Hour
		} else if uint64(m.ID) == ps.nearest.Load() {
			rtt -= rtt/4 + time.Millisecond
		}
		if best == 0 || rtt < least {
			best, least = m.ID, rtt
		}
	}
	ps.nearest.Store(uint64(best))
}
