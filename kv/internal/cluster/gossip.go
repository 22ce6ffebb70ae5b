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

// Connections are ordered and lossless, so gossip need not repeat itself. A keeper sends each
// change of its groups to everyone, once, and the registry's keeper each roster. For the sake of
// nodes that cannot reach a keeper, each node also sends a digest to one member every
// compareEvery. A new connection is greeted with all that this node knows.
const (
	compareEvery = time.Second
	// maxGreetings bounds the full greetings to members in each compareEvery. When a large cluster
	// starts, each member would otherwise get the same from all the others.
	maxGreetings = 4
)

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
// the peers. A visitor's only listens and asks.
type gossiper struct {
	self    ident.Node
	members *membership
	warden  *warden
	peers   *peerSet
	groups  *groupTable
	changes *broadcast
	wakeup  wakeup
	random  *rand.Rand

	// For a member.
	host       *replica.Host
	load       *load
	lowOnSpace func() bool

	mu        sync.Mutex // Held while sending, so that messages keep their order.
	greetings int        // In this compareEvery.
	sent      map[ident.Node]sentState
	published map[ident.Nest]groupReport // What the peers were last told of the groups kept here.
}

// A sentState is what one peer has been told.
type sentState struct {
	conn   *wire.Conn // The peer has had every message on this connection.
	state  gossipState
	digest *digest // The last one that was answered.
	roster uint64  // The version of the last one that was sent.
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
		// A report of this node may be from before a restart, and need correcting. A new keeper
		// of the registry needs this node's state.
		if r.Keeper == g.self || r.Nest == ident.Registry {
			g.wakeup.wake()
		}
	}
	if g.peers.noteState(conn, m.State) {
		g.changes.notify()
	}
}

func (g *gossiper) run(ctx context.Context) {
	ticker := time.NewTicker(compareEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if !g.self.IsVisitor() {
			g.send()
		}
		select {
		case <-ctx.Done():
		case <-g.wakeup:
		case <-ticker.C:
			g.tick()
		}
	}
}

func (g *gossiper) tick() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.greetings = 0
	peers, roster := g.peersUp(), g.members.roster()
	for id, p := range peers {
		if roster.IsRetired(id) && g.sent[id].roster == roster.Version {
			_ = p.conn.Close() // The peer has been told that it was removed, and has not hung up.
		}
	}
	g.compareLocked(peers)
}

func (g *gossiper) peersUp() map[ident.Node]peer {
	peers := g.peers.snapshot()
	maps.DeleteFunc(peers, func(_ ident.Node, p peer) bool { return !p.up() })
	return peers
}

// send tells each peer what it has not been told, and answers the digests.
func (g *gossiper) send() {
	g.mu.Lock()
	defer g.mu.Unlock()
	roster := g.members.roster()
	g.groups.mergeLocal(g.self, g.host)
	reports, incarnations := g.groups.snapshot(), g.members.incarnations()
	fresh, registryKeeper := g.unpublished(reports), g.groups.keeper(ident.Registry)
	state := gossipState{Roster: roster.Version, LowOnSpace: g.lowOnSpace(), NoReplicas: len(g.host.Groups()) == 0}
	state.CallRate, state.Patron = g.load.get()
	state.Lag, state.Starved = g.load.getLag()
	own := sync.OnceValue(func() digest { return digestOf(roster.Version, incarnations, reports) })

	peers := g.peersUp()
	maps.DeleteFunc(g.sent, func(id ident.Node, s sentState) bool { return s.conn != peers[id].conn })
	for id, p := range peers {
		sent, greeted := g.sent[id]
		m := gossipMessage{State: state, Reports: fresh}
		needsRoster := (registryKeeper == g.self || roster.IsRetired(id)) && sent.roster < roster.Version
		switch {
		case !greeted && (id.IsVisitor() || g.takeGreeting()):
			m.Reports, m.Incarnations, needsRoster = reports, incarnations, true
		case !greeted:
			m.Reports = slices.DeleteFunc(slices.Clone(reports), func(r groupReport) bool { return r.Keeper != g.self })
		case p.digest != nil && p.digest != sent.digest:
			if p.digest.Reports != own().Reports {
				m.Reports = reports
			}
			if p.digest.Incarnations != own().Incarnations {
				m.Incarnations = incarnations
			}
			needsRoster = needsRoster || p.digest.Roster < roster.Version
			sent.digest = p.digest
		}
		if needsRoster {
			m.Roster, sent.roster = g.warden.rosterFor(p.conn, roster), roster.Version
		}
		told := sent.state
		if id != registryKeeper {
			told.Roster = state.Roster // No other peer needs it.
		}
		if !greeted || told != state || m.Reports != nil || m.Incarnations != nil || m.Roster != nil {
			if p.conn.Send(kindGossip, encode(m)) != nil {
				delete(g.sent, id)
				continue
			}
			sent.conn, sent.state = p.conn, state
		}
		g.sent[id] = sent
	}
}

func (g *gossiper) takeGreeting() bool {
	g.greetings++
	return g.greetings <= maxGreetings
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
