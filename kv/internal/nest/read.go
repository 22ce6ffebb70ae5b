package nest

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
)

// maxCopy is the largest value of which a copy is granted. Refreshing a larger
// one would hold up the connection for longer than it saves.
const maxCopy = 1 << 20

// look serves a request that changes nothing, under the lease or else after a
// fresh round. The state cannot change while the lock is held, so it is the
// same before the lease is checked as after.
func (k *keeper) look(c call) {
	switch {
	case k.phase != serving:
		c.reply(msg.Reply{Outcome: msg.NotKeeper})
	case c.Quorum || k.lease.Left(k.now()) <= 0:
		k.awaitRound(c)
	default:
		k.answer(c)
	}
}

// Glance reads key for a user of this node, unless that would have to wait or go
// elsewhere. It may read the disk.
func (n *Nest) Glance(key string) (cell.Cell, bool) {
	if !n.group.TryLock() {
		return cell.Cell{}, false
	}
	defer n.group.Unlock()
	if !n.Serving() {
		return cell.Cell{}, false
	}
	return n.keeper.glance(key)
}

func (k *keeper) glance(key string) (cell.Cell, bool) {
	now := k.now()
	if k.lease.Left(now) <= 0 || k.state.IsLocked(key) {
		return cell.Cell{}, false
	}
	rec, err := k.record(key)
	if _, away := k.state.Elsewhere(key, rec); err != nil || away || rec.Overdue(now.Wall) {
		return cell.Cell{}, false
	}
	if rec.Kind == state.Live {
		k.count(k.env.Self, msg.ForUser, &msg.Want{Key: key}, rec.Cell)
	}
	return rec.Visible(), true
}

// answer serves a request once it is known that no later keeper has written.
func (k *keeper) answer(c call) {
	if !k.booking && c.from.Node() != k.env.Self {
		k.startBooking()
	}
	switch {
	case k.phase != serving:
		c.reply(msg.Reply{Outcome: msg.NotKeeper})
	case c.Verb == msg.Renew:
		now := k.now()
		c.reply(msg.Reply{Terms: k.book.Extend(c.from, now.Mono, k.lease.Left(now))})
	case c.Verb == msg.Subscribe:
		k.subscribe(c)
	case c.from.Congested():
		c.reply(msg.Reply{Outcome: msg.Busy})
	case c.Verb == msg.Scan:
		k.scan(c)
	default:
		k.read(c)
	}
}

func (k *keeper) scan(c call) {
	page, err := k.state.Scan(c.Query, c.Budget, k.now().Wall)
	if err != nil {
		k.unreadable(c, err)
		return
	}
	c.reply(msg.Reply{Page: &page})
}

// unreadable answers a call that met damage. With other replicas, one of them
// takes over and this one is rebuilt.
func (k *keeper) unreadable(c call, err error) {
	if !errors.Is(err, fault.ErrCorrupt) || k.alone(k.group.Config()) {
		c.reply(msg.Reply{Outcome: msg.Rejected, Err: err})
		return
	}
	c.reply(msg.Reply{Outcome: msg.NotKeeper})
	k.group.Damaged(err)
}

// read answers the wants of a call. A key that is locked or overdue is answered
// with Again; if all are, the call waits for the first.
func (k *keeper) read(c call) {
	now := k.now()
	reply := msg.Reply{Results: make([]cell.Result, len(c.Wants))}
	budget, blocked := c.Budget, 0
	for i := range c.Wants {
		want, res := &c.Wants[i], &reply.Results[i]
		if k.state.IsLocked(want.Key) {
			res.Status = cell.Again
			blocked++
			continue
		}
		rec, err := k.record(want.Key)
		if err != nil {
			k.unreadable(c, err) // Any grants are lost, which only costs an invalidation.
			return
		}
		if nest, away := k.state.Elsewhere(want.Key, rec); away {
			res.Status, res.Nest = cell.Elsewhere, nest
			continue
		}
		switch {
		case rec.Kind != state.Live:
			res.Status = cell.Absent
			continue
		case rec.Overdue(now.Wall):
			k.expire(want.Key, rec.Expires)
			res.Status = cell.Again
			blocked++
			continue
		case rec.Version == want.Have:
			res.Status = cell.Same
		case len(rec.Value) > budget:
			res.Status, res.Number = cell.Withheld, int64(len(rec.Value))
			res.Version, res.Expires = rec.Version, rec.Expires
			continue
		default:
			res.Cell = rec.Cell
			budget -= len(rec.Value)
		}
		if c.Purpose != msg.ForUpkeep && k.count(c.from.Node(), c.Purpose, want, rec.Cell) {
			// The holder is recorded in the same step as the value is read.
			if reply.Terms.Epoch.Term == 0 {
				reply.Terms = k.book.Extend(c.from, now.Mono, k.lease.Left(now))
			}
			res.Grant = k.book.Grant(c.from, want.Key)
		}
	}
	switch {
	case blocked == len(c.Wants) && c.Purpose != msg.ForRegrant:
		k.park(c.Wants[0].Key, func(woken bool) {
			if woken {
				k.look(c)
			} else {
				c.reply(reply)
			}
		})
	case c.Verb == msg.Describe:
		key := c.Wants[0].Key
		reply.Description = &msg.Description{Holders: k.book.Holders(key), Demand: k.ledger.Demand(k.env.Ants.Clock(), key)}
		fallthrough
	default:
		c.reply(reply)
	}
}

// count tells placement of a read, and reports whether a copy rides on the
// reply. None of a busy key does.
func (k *keeper) count(reader ident.Node, purpose msg.Purpose, want *msg.Want, value cell.Cell) (grant bool) {
	local, shared := reader == k.env.Self, k.state.Meta().Shared
	if e := k.env.Hot.Find(want.Key); e == nil || e.Lease != k.lease {
		k.cache(want.Key, value)
	}
	if !shared && want.Bid.Accept && !k.env.Ants.Off {
		k.share()
	}
	if !k.learning() {
		return false
	}
	copies, busy := k.book.Copies(want.Key)
	if purpose == msg.ForRegrant {
		grant = true
	} else {
		if local {
			k.env.Ants.Use(want.Key, 1)
		} else {
			k.env.Ants.Events(1)
		}
		grant = k.ledger.Read(k.env.Ants.Clock(), want.Key, placement.Node(reader), copies, want.Bid)
	}
	return grant && shared && !local && !busy && len(value.Value) <= maxCopy
}

// share marks the nest as one whose next keeper has leases to wait out. That
// comes before the first grant.
func (k *keeper) share() {
	if !k.sharing {
		k.sharing = true
		k.propose(&state.Command{Step: state.Share}, func(state.Outcome, fate) {})
	}
}

// expire removes a cell that a read has found overdue, and wakes the read.
func (k *keeper) expire(key string, expires int64) {
	if len(k.parked[key]) > 0 || k.writesPaused() {
		return // One is under way; or the sweep will wake the read.
	}
	k.propose(&state.Command{Step: state.Write, Ops: []cell.Op{state.ExpireOp(key, expires)}}, func(state.Outcome, fate) {})
}
