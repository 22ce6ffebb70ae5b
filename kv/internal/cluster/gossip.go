package cluster

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// Connections are ordered and lossless, so gossip need not repeat itself. A new
// connection gets all that we know; after that a keeper sends each change of
// its nests to everyone, once. For the sake of nodes that cannot reach the
// keeper, each member also passes all its reports to one peer now and then.
const (
	tick       = 200 * time.Millisecond
	relayTicks = 5
)

// A report says who keeps a nest and who holds it.
type report struct {
	Nest     ident.Nest
	Term     uint64         `json:",omitempty"`
	Keeper   ident.Node     `json:",omitempty"` // Who won Term, if that is known.
	Resigned bool           `json:",omitempty"` // It has since stepped down.
	Config   replica.Config // Committed.
}

func (r *report) keeper() ident.Node {
	if r.Resigned {
		return 0
	}
	return r.Keeper
}

// merge takes what is newer in o, and reports whether anything was. The order
// in which reports are merged does not matter.
func (r *report) merge(o report) (changed bool) {
	sameTerm := o.Term == r.Term && o.Keeper != 0 && (r.Keeper == 0 || o.Resigned && !r.Resigned)
	if o.Term > r.Term || sameTerm {
		r.Term, r.Keeper, r.Resigned, changed = o.Term, o.Keeper, o.Resigned, true
	}
	if len(o.Config.Voters) > 0 && (o.Config.Version > r.Config.Version || len(r.Config.Voters) == 0) {
		r.Config, changed = o.Config, true
	}
	return changed
}

// A mood is what a member says of itself.
type mood struct {
	// Roster is the version that it had before it looked at its nests: the
	// reports that it has sent show every step taken under an older one.
	Roster     uint64
	LowOnSpace bool `json:",omitempty"`
	Bare       bool `json:",omitempty"` // It holds no replica.
	// See [Cluster.Announce].
	Pace   uint32 `json:",omitempty"`
	Patron bool   `json:",omitempty"`
}

// differs ignores the pace, for which nobody need be woken.
func (m mood) differs(o mood) bool {
	o.Pace = m.Pace
	return m != o
}

type news struct {
	Mood     mood
	Roster   *registry.Roster       `json:",omitempty"`
	Contacts map[ident.Node]contact `json:",omitempty"`
	Reports  []report               `json:",omitempty"`
}

// The registry's slot follows those of the nests.
func (c *Cluster) nestAt(slot int) ident.Nest {
	if slot == c.settings.Nests {
		return ident.Registry
	}
	return ident.Nest(slot)
}

func (c *Cluster) slotOf(n ident.Nest) (int, bool) {
	if n == ident.Registry {
		return c.settings.Nests, true
	}
	return int(n), int(n) < c.settings.Nests
}

// Keeper returns the best guess at who keeps n, which may be this node, or zero
// if there is none. It takes no lock.
func (c *Cluster) Keeper(n ident.Nest) ident.Node {
	slot, ok := c.slotOf(n)
	if !ok {
		return 0
	}
	return ident.Node(c.keepers[slot].Load())
}

func (c *Cluster) mergeLocked(r report) bool {
	slot, ok := c.slotOf(r.Nest)
	if !ok || !c.reports[slot].merge(r) {
		return false
	}
	c.keepers[slot].Store(uint64(c.reports[slot].keeper()))
	return true
}

// hear takes in a member's news, on the connection's reader.
func (c *Cluster) hear(conn *wire.Conn, body []byte) {
	var n news
	if decode(body, &n) != nil {
		_ = conn.Close()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.adoptLocked(n.Roster)
	c.learnContactsLocked(n.Contacts)
	p := c.peerLocked(ident.Node(conn.Peer().Node))
	changed := p.said.differs(n.Mood) || p.saidOn != conn
	if conn == p.conn || p.saidOn != p.conn || p.conn == nil {
		p.said, p.saidOn = n.Mood, conn
	}
	for _, r := range n.Reports {
		if c.mergeLocked(r) {
			changed = true
			if r.Keeper == c.self {
				nudge(c.wakeGossip) // Perhaps that was before a restart.
			}
		}
	}
	if changed {
		c.notify()
	}
}

func (c *Cluster) gossipLoop() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var wanted map[uint64]string
	nudge(c.wakeGossip)
	for ticks := 0; ; {
		select {
		case <-c.ctx.Done():
			return
		case <-c.wakeGossip:
			if now := c.wanted(); !maps.Equal(now, wanted) {
				wanted = now
				c.mesh.Want(maps.Clone(now))
			}
			c.gossip(false)
		case <-ticker.C:
			c.countSilence()
			if ticks++; ticks%relayTicks == 0 {
				c.gossip(true)
			}
		}
	}
}

// gossip tells the peers what has changed in the nests that this node keeps.
func (c *Cluster) gossip(relay bool) {
	if c.opts.Visitor {
		return
	}
	roster := c.roster.Load()
	c.observe()
	c.mu.Lock()
	defer c.mu.Unlock()
	update := news{Mood: mood{
		Roster: roster.Version, LowOnSpace: c.store.LowOnSpace(), Bare: len(c.Host().Groups()) == 0, Pace: c.pace, Patron: c.patron,
	}}
	for slot, r := range c.reports {
		if r.Keeper == c.self && c.sent[slot].merge(r) {
			update.Reports = append(update.Reports, r)
		}
	}
	var connected []*peer
	for id, p := range c.peers {
		if p.conn == nil {
			continue
		}
		if !p.briefed || p.told != update.Mood || len(update.Reports) > 0 || p.toldContacts != c.contactsVersion {
			c.tellLocked(p, update, roster)
		}
		if relay && roster.IsRetired(id) {
			_ = p.conn.Close() // It has been told, and has not gone by itself.
		}
		connected = append(connected, p)
	}
	if relay && len(connected) > 0 {
		update.Reports = c.reports
		c.tellLocked(connected[rand.New(c.opts.Hooks).IntN(len(connected))], update, roster)
	}
}

func (c *Cluster) tellLocked(p *peer, n news, roster *registry.Roster) {
	if !p.briefed {
		n.Reports = c.reports
	}
	if !p.briefed || p.toldContacts != c.contactsVersion {
		n.Contacts, p.toldContacts = c.contactsLocked(), c.contactsVersion
	}
	if !p.briefed || max(p.told.Roster, p.said.Roster) < roster.Version {
		n.Roster = roster
	}
	p.told = n.Mood
	p.briefed = p.conn.Send(kindGossip, encode(n)) == nil
}

// observe merges what this node's own replicas know into the reports.
func (c *Cluster) observe() {
	// A claim that we keep a nest is checked against a status taken after the
	// claim was heard: an earlier one might be from before we won.
	c.mu.Lock()
	claims := slices.DeleteFunc(slices.Clone(c.reports), func(r report) bool { return r.keeper() != c.self })
	c.mu.Unlock()
	own := map[ident.Nest]report{}
	for _, g := range c.Host().Groups() {
		s := g.Status()
		own[s.Nest] = report{Nest: s.Nest, Term: s.Term, Keeper: s.Leader, Config: s.Config}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := false
	for _, claim := range claims {
		if now := own[claim.Nest]; now.Keeper != c.self {
			claim.Resigned = true
			changed = c.mergeLocked(claim) || changed
		}
	}
	for _, r := range own {
		changed = c.mergeLocked(r) || changed
	}
	if changed {
		c.notify()
	}
}
