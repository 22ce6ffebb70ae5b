package nest

import (
	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
)

// demand tells placement who reads and writes the cells of one keeper's nest.
type demand struct {
	env    *Env
	nest   ident.Nest
	state  *state.State
	grants *lease.Grants
	ledger *placement.Ledger

	// The search for guests: cells away from home that were in the nest when this keeper took over.
	guestsFrom             string // The key at which the search resumes.
	searching, searchEnded bool
}

func newDemand(env *Env, nest ident.Nest, s *state.State, grants *lease.Grants) *demand {
	return &demand{env: env, nest: nest, state: s, grants: grants, ledger: placement.NewLedger(0)}
}

// counting reports whether demand is worth counting. With one member and no holder, there
// is nowhere else for a cell to be.
func (d *demand) counting() bool {
	return !d.env.Ants.Off && (d.state.Meta().LeasesEnabled || d.env.Members() > 1)
}

// countRead counts a user's read, and reports whether placement would grant the reader a copy.
func (d *demand) countRead(reader ident.Node, want *msg.Want, copies int) (grant bool) {
	if reader == d.env.Self {
		d.env.Ants.Use(want.Key, 1)
	} else {
		d.env.Ants.Events(1)
	}
	copies = d.ledger.Sites.Sharers(placement.Node(reader), copies, func() []placement.Node { return d.holders(want.Key) })
	return d.ledger.Read(d.env.Ants.Clock(), want.Key, placement.Node(reader), copies, want.Bid)
}

func (d *demand) holders(key string) (nodes []placement.Node) {
	for _, node := range d.grants.Holders(key) {
		nodes = append(nodes, placement.Node(node))
	}
	return nodes
}

func (d *demand) describe(key string, c cell.Cell) *msg.Description {
	size := len(c.Value)
	c.Value = c.Value[:min(size, msg.PreviewBytes)]
	return &msg.Description{Preview: c, Size: uint64(size), Holders: d.grants.Holders(key), Demand: d.ledger.Demand(d.env.Ants.Clock(), key)}
}

// countWrites counts the writes that a user's request has made.
func (d *demand) countWrites(c *msg.Request, results []cell.Result) {
	if c.Writer == 0 || !d.counting() {
		return
	}
	self, now := d.env.Self, d.env.Ants.Clock()
	for i, res := range results {
		op := &c.Command.Ops[i]
		if res.Status != cell.OK || op.Action != cell.Put && op.Action != cell.Add && op.Action != cell.Adjust {
			continue
		}
		d.ledger.Write(now, op.Key, placement.Node(c.Writer), placement.Node(c.NearestMember), placement.Node(self))
		// A write from this site raises the cell's heat here, so that a cell which moved here
		// for that writer is not sent home. A visitor's write counts as its nearest member's.
		if d.ledger.Sites.Together(placement.Node(c.NearestMember), placement.Node(self)) {
			d.env.Ants.Use(op.Key, 1)
		}
		if c.Writer != self {
			d.env.Ants.Events(1)
		}
	}
}

// track follows cells into and out of the nest.
func (d *demand) track(c state.Change) {
	if c.WasHere && c.Record.Kind == state.Live {
		return
	}
	here, home := c.Record.IsHere(), d.state.IsHome(c.Key)
	switch {
	case here && !home:
		if !c.WasHere {
			d.env.Ants.AddGuest(d.nest, c.Key)
			d.env.Arrived(c.Key, d.nest)
		}
		if c.Record.Kind == state.Tombstone {
			d.env.Ants.NoteTombstone(c.Key)
		}
	case c.WasHere && !here:
		d.ledger.Forget(c.Key)
		if !home || c.Record.Kind == state.Trail {
			d.env.Ants.Leave(d.nest, c.Key)
			d.env.Ants.Note(ants.MovedOut, c.Key, 1, 0)
		}
	}
}

// inheritGuests tells placement of the cells that a new keeper finds away from home, a page
// at each tick.
func (k *keeper) inheritGuests() {
	const page = 2048
	d := k.demand
	if d.searching || d.searchEnded {
		return
	}
	var span *store.Span
	from := d.guestsFrom
	d.searching = k.fetch(func() { span = k.state.FetchGuests(from, page) }, func() {
		if d.searching = false; k.phase != serving {
			return
		}
		keys, next, current, err := k.state.Guests(span)
		if err != nil {
			k.nest.group.Damaged(err)
		} else if current {
			for _, key := range keys {
				k.env.Ants.AddGuest(k.id, key)
				k.env.Arrived(key, k.id)
			}
			d.guestsFrom, d.searchEnded = next, next == ""
		}
	})
}

// CountReads tells placement of reads that the cache answered.
func (n *Nest) CountReads(entries []*hot.Entry) {
	n.whileServing(func(k *keeper) {
		now, counting := k.env.Ants.Clock(), k.demand.counting()
		for _, e := range entries {
			reads := e.TakeReads() // Even when not counting: an entry is collected only when its count leaves zero.
			if !counting {
				continue
			}
			k.env.Ants.Use(e.Key, reads)
			copies, _ := k.grants.Copies(e.Key)
			for range reads {
				k.demand.ledger.Read(now, e.Key, placement.Node(k.env.Self), copies, placement.Bid{})
			}
		}
	})
}

// SuggestMoves returns the cells that would be better off elsewhere, by destination. The ledger goes
// by these sites until the next call.
func (n *Nest) SuggestMoves(sites placement.Sites) (offers map[ident.Node][]msg.MovingCell) {
	n.whileServing(func(k *keeper) {
		now := k.env.Ants.Clock()
		k.demand.ledger.Sites = sites
		for _, ant := range k.demand.ledger.Swarm(now, placement.Node(k.env.Self), k.demand.holders) {
			if offers == nil {
				offers = map[ident.Node][]msg.MovingCell{}
			}
			to := ident.Node(ant.To)
			for _, p := range ant.Cells {
				offers[to] = append(offers[to], msg.MovingCell{Key: p.Key, Gain: p.Gain, Demand: k.demand.ledger.Demand(now, p.Key)})
			}
		}
	})
	return offers
}

// Cells returns keys with their counters, ready to be sent home. With onlyTombstones it leaves
// out the keys that are not deleted, and may read the disk.
func (n *Nest) Cells(keys []string, onlyTombstones bool) (cells []msg.MovingCell) {
	if onlyTombstones {
		keys = n.tombstonesAmong(keys)
	}
	n.whileServing(func(k *keeper) {
		for _, key := range keys {
			if onlyTombstones {
				k.env.Ants.NoteTombstone(key) // In case this move fails.
			}
			cells = append(cells, msg.MovingCell{Key: key, Demand: k.demand.ledger.Demand(k.env.Ants.Clock(), key)})
		}
	})
	return cells
}

func (n *Nest) tombstonesAmong(keys []string) (tombstones []string) {
	var s *state.State
	if !n.whileServing(func(k *keeper) { s = k.state }) {
		return nil
	}
	for _, key := range keys {
		if rec, err := s.Record(key); err == nil && rec.Kind == state.Tombstone {
			tombstones = append(tombstones, key)
		}
	}
	return tombstones
}

// ImportDemand takes over the counters of cells that have moved in.
func (n *Nest) ImportDemand(cells []msg.MovingCell) {
	n.whileServing(func(k *keeper) {
		for _, p := range cells {
			k.demand.ledger.Arrive(k.env.Ants.Clock(), p.Key, p.Demand)
		}
	})
}
