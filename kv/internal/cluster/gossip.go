package cluster

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// Connections are ordered and lossless, so gossip need not repeat itself. A new
// connection gets all that this node knows; after that a keeper sends each change
// of its groups to everyone, once. For the sake of nodes that cannot reach the
// keeper, each member also passes all its reports to one peer every relayEvery.
const relayEvery = time.Second

// A gossipState is what a member says of itself.
type gossipState struct {
	// Roster is the version of the roster that the member had before it looked at
	// its groups. So its reports show every step that it took under an older one.
	Roster     uint64
	LowOnSpace bool `json:",omitempty"`
	NoReplicas bool `json:",omitempty"`
	// See [Cluster.PublishLoad].
	CallRate uint32 `json:",omitempty"`
	Patron   bool   `json:",omitempty"`
	// See watchLag.
	Lag     time.Duration `json:",omitempty"`
	Starved bool          `json:",omitempty"`
}

// differs ignores the call rate and the lag, for which nobody need be woken.
func (s gossipState) differs(o gossipState) bool {
	o.CallRate, o.Lag = s.CallRate, s.Lag
	return s != o
}

// A gossipMessage always has the sender's state, and the rest only as needed.
type gossipMessage struct {
	State        gossipState
	Roster       *registry.Roster           `json:",omitempty"`
	Incarnations map[ident.Node]incarnation `json:",omitempty"`
	Reports      []groupReport              `json:",omitempty"`
}

// A gossiper exchanges the roster, the incarnations and the group reports with
// the peers. A visitor's only listens.
type gossiper struct {
	self    ident.Node
	members *membership
	peers   *peerSet
	groups  *groupTable
	changes *broadcast
	wakeup  wakeup

	// For a member.
	host       *replica.Host
	load       *load
	lowOnSpace func() bool
	random     *rand.Rand

	mu        sync.Mutex // Held while sending, so that messages keep their order.
	sent      map[ident.Node]sentState
	published map[ident.Nest]groupReport // What the peers were last told of the groups kept here.
}

// A sentState is what one peer has been told.
type sentState struct {
	conn                *wire.Conn // The peer has had every message on this connection.
	state               gossipState
	incarnationsVersion int
}

// receive takes in a member's message, on the connection's reader. The sender's
// state comes last, so whoever sees that state also sees the reports behind it.
func (g *gossiper) receive(conn *wire.Conn, body []byte) {
	var m gossipMessage
	if decode(body, &m) != nil {
		_ = conn.Close()
		return
	}
	g.members.adopt(m.Roster)
	g.members.learn(m.Incarnations)
	for _, r := range g.groups.merge(m.Reports) {
		if r.Keeper == g.self {
			g.wakeup.wake() // The report may be from before a restart, and need correcting.
		}
	}
	if g.peers.noteState(conn, m.State) {
		g.changes.notify()
	}
}

func (g *gossiper) run(ctx context.Context) {
	ticker := time.NewTicker(relayEvery)
	defer ticker.Stop()
	for relay := false; ctx.Err() == nil; {
		g.send(relay)
		select {
		case <-ctx.Done():
		case <-g.wakeup:
			relay = false
		case <-ticker.C:
			relay = true
		}
	}
}

// send tells each peer what it has not been told. With relay, one peer also gets
// every report.
func (g *gossiper) send(relay bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	roster := g.members.roster()
	g.groups.mergeLocal(g.self, g.host)
	reports := g.groups.snapshot()
	fresh := g.unpublished(reports)
	incarnations, version := g.members.incarnations()
	state := gossipState{Roster: roster.Version, LowOnSpace: g.lowOnSpace(), NoReplicas: len(g.host.Groups()) == 0}
	state.CallRate, state.Patron = g.load.get()
	state.Lag, state.Starved = g.load.getLag()

	peers := g.peers.snapshot()
	maps.DeleteFunc(peers, func(_ ident.Node, p peer) bool { return !p.up() })
	maps.DeleteFunc(g.sent, func(id ident.Node, s sentState) bool { return s.conn != peers[id].conn })
	var relayTo ident.Node
	if relay && len(peers) > 0 {
		relayTo = slices.Sorted(maps.Keys(peers))[g.random.IntN(len(peers))]
	}
	for id, p := range peers {
		sent, upToDate := g.sent[id]
		m := gossipMessage{State: state, Reports: fresh}
		if !upToDate || id == relayTo {
			m.Reports = reports
		}
		if !upToDate || sent.incarnationsVersion != version {
			m.Incarnations = incarnations
		}
		if !upToDate || max(sent.state.Roster, p.state.Roster) < roster.Version {
			m.Roster = roster
		}
		if sent.state != state || m.Reports != nil || m.Incarnations != nil {
			g.sent[id] = sentState{p.conn, state, version}
			if p.conn.Send(kindGossip, encode(m)) != nil {
				delete(g.sent, id)
			}
		}
		if relay && roster.IsRetired(id) {
			_ = p.conn.Close() // The peer has been told that it was removed, and has not hung up.
		}
	}
}

// unpublished returns the reports of the groups kept here that have changed since
// the last call.
func (g *gossiper) unpublished(reports []groupReport) (fresh []groupReport) {
	for _, r := range reports {
		if last := g.published[r.Nest]; r.Keeper == g.self && last.merge(r) {
			g.published[r.Nest] = last
			fresh = append(fresh, r)
		}
	}
	return fresh
}
