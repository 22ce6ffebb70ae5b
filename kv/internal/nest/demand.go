package nest

import (
	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
)

// learning reports whether demand is worth counting. With one member and no
// holder, there is nowhere else for a cell to be.
func (k *keeper) learning() bool {
	return !k.env.Ants.Off && (k.state.Meta().Shared || k.env.Members() > 1)
}

// countWrites tells placement of the writes that a user's call has made.
func (k *keeper) countWrites(c call, results []cell.Result) {
	if c.Writer == 0 || !k.learning() {
		return
	}
	self, now := k.env.Self, k.env.Ants.Clock()
	for i, res := range results {
		op := &c.Command.Ops[i]
		if res.Status != cell.OK || op.Action != cell.Put && op.Action != cell.Add {
			continue
		}
		k.ledger.Write(now, op.Key, placement.Node(c.Writer), placement.Node(c.Member), placement.Node(self))
		// A visitor's writes feed the cells that they have drawn to its member.
		if c.Member == self {
			k.env.Ants.Use(op.Key, 1)
		}
		if c.Writer != self {
			k.env.Ants.Events(1)
		}
	}
}

// track follows cells into and out of the nest.
func (k *keeper) track(c state.Change) {
	if c.WasHere && c.Record.Kind == state.Live {
		return
	}
	here, home := c.Record.IsHere(), k.state.IsHome(c.Key)
	switch {
	case here && !home:
		if !c.WasHere {
			k.env.Ants.Keep(k.id, c.Key)
			k.env.Arrived(c.Key, k.id)
		}
		if c.Record.Kind == state.Tombstone {
			k.env.Ants.Bury(c.Key)
		}
	case c.WasHere && !here:
		k.ledger.Forget(c.Key)
		if !home || c.Record.Kind == state.Trail {
			k.env.Ants.Leave(k.id, c.Key)
			k.env.Ants.Note(ants.MovedOut, c.Key, 1, 0)
		}
	}
}

// inheritGuests gives slots to the cells that a new keeper finds away from home,
// a page at each tick.
func (k *keeper) inheritGuests() {
	const page = 2048
	if k.guestsDone || k.phase != serving {
		return
	}
	keys, err := k.state.GuestsFrom(k.guestsFrom, page)
	if err != nil {
		k.group.Damaged(err)
		return
	}
	for _, key := range keys {
		k.env.Ants.Keep(k.id, key)
		k.env.Arrived(key, k.id)
		k.guestsFrom = cell.After(key)
	}
	k.guestsDone = len(keys) < page
}

// CountReads tells placement of reads that the cache answered.
func (n *Nest) CountReads(entries []*hot.Entry) {
	n.withKeeper(func(k *keeper) {
		now, learning := k.env.Ants.Clock(), k.learning()
		for _, e := range entries {
			reads := e.TakeReads() // Or the entry would never be harvested again.
			if !learning {
				continue
			}
			k.env.Ants.Use(e.Key, reads)
			copies, _ := k.book.Copies(e.Key)
			for range reads {
				k.ledger.Read(now, e.Key, placement.Node(k.env.Self), copies, placement.Bid{})
			}
		}
	})
}

// Swarm returns the cells that would be better off elsewhere, by destination.
func (n *Nest) Swarm() (offers map[ident.Node][]msg.MovingCell) {
	n.withKeeper(func(k *keeper) {
		now := k.env.Ants.Clock()
		holders := func(key string) (nodes []placement.Node) {
			for _, node := range k.book.Holders(key) {
				nodes = append(nodes, placement.Node(node))
			}
			return nodes
		}
		for _, ant := range k.ledger.Swarm(now, placement.Node(k.env.Self), holders) {
			if offers == nil {
				offers = map[ident.Node][]msg.MovingCell{}
			}
			to := ident.Node(ant.To)
			for _, p := range ant.Cells {
				offers[to] = append(offers[to], msg.MovingCell{Key: p.Key, Gain: p.Gain, Demand: k.ledger.Demand(now, p.Key)})
			}
		}
	})
	return offers
}

// Cells readies keys for the way home: all of them, or only tombstones.
func (n *Nest) Cells(keys []string, onlyTombstones bool) (passengers []msg.MovingCell) {
	n.withKeeper(func(k *keeper) {
		for _, key := range keys {
			if onlyTombstones {
				if rec, err := k.record(key); err != nil || rec.Kind != state.Tombstone {
					continue
				}
				k.env.Ants.Bury(key) // In case this move fails.
			}
			passengers = append(passengers, msg.MovingCell{Key: key, Demand: k.ledger.Demand(k.env.Ants.Clock(), key)})
		}
	})
	return passengers
}

// Welcome takes over the counters of cells that have moved in.
func (n *Nest) Welcome(passengers []msg.MovingCell) {
	n.withKeeper(func(k *keeper) {
		for _, p := range passengers {
			k.ledger.Arrive(k.env.Ants.Clock(), p.Key, p.Demand)
		}
	})
}
