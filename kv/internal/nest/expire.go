package nest

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// sweepBatch is the most cells that one command of a sweep removes.
const sweepBatch = 1024

// expire removes a cell that a read has found overdue, which wakes the read.
func (k *keeper) expire(key string, expires int64) {
	if len(k.parked[key]) > 0 {
		return // One is under way.
	}
	k.propose(&state.Command{Step: state.Write, Ops: []cell.Op{state.ExpireOp(key, expires)}}, func(state.CommandResult, msg.Outcome) {})
}

// sweepOverdue removes overdue cells that nobody reads, a batch at a time.
func (k *keeper) sweepOverdue() {
	if k.sweeping || k.phase != serving || !k.state.MayHaveOverdue(k.now().Wall) {
		return
	}
	var span *store.Span
	k.sweeping = k.fetch(func() { span = k.state.FetchDeadlines(sweepBatch) }, func() {
		k.sweeping = k.phase == serving && k.expireAll(span)
	})
}

// expireRange removes, for a snapshot, the cells that the search finds. It then calls done with
// the zero Reply, or else with a refusal. Unless it may queue, it does not wait for a hold.
func (k *keeper) expireRange(search state.OverdueSearch, mayQueue bool, done func(msg.Reply)) {
	if search.Done || !k.state.MayHaveOverdue(search.Wall) {
		done(msg.Reply{})
		return
	}
	var span *store.Span
	queued := k.fetch(func() { span = k.state.FetchOverdue(search, sweepBatch) }, func() {
		if k.phase != serving {
			done(msg.Reply{Outcome: msg.NotKeeper})
			return
		}
		switch ops, rest, err := k.state.NextOverdue(span, search, sweepBatch); {
		case err != nil:
			done(k.unreadable(err))
		case len(ops) == 0:
			k.expireRange(rest, mayQueue, done)
		default:
			k.expireFound(ops, mayQueue, done, func(all bool) {
				if all {
					search = rest
				}
				k.expireRange(search, mayQueue, done)
			})
		}
	})
	if !queued {
		done(msg.Reply{Outcome: msg.Busy})
	}
}

// expireFound applies ops, and calls next with whether none of their keys was locked.
func (k *keeper) expireFound(ops []cell.Op, mayQueue bool, refuse func(msg.Reply), next func(all bool)) {
	p := newProposal(&state.Command{Step: state.Write, Ops: ops})
	if p.forSnapshot = true; !mayQueue && k.holds.cover(p) {
		k.submit(p, proposerFunc(func(state.CommandResult, msg.Outcome) {}))
		refuse(msg.Reply{Outcome: msg.Busy})
		return
	}
	k.submit(p, proposerFunc(func(out state.CommandResult, end msg.Outcome) {
		switch locked := slices.IndexFunc(out.Results, func(res cell.Result) bool { return res.Status == cell.Locked }); {
		case end != msg.Served:
			refuse(msg.Reply{Outcome: msg.Busy})
		case locked < 0:
			next(true)
		default:
			k.whenUnlocked(ops[locked].Key, 0, func(woken bool) {
				if woken {
					next(false)
				} else {
					refuse(msg.Reply{Outcome: msg.Busy})
				}
			})
		}
	}))
}

// expireAll proposes to remove the overdue cells in span, and reports whether there are any.
func (k *keeper) expireAll(span *store.Span) bool {
	ops, err := k.state.Overdue(span, k.now().Wall, sweepBatch)
	if err != nil {
		k.nest.group.Damaged(err)
	}
	if err != nil || len(ops) == 0 {
		return false
	}
	k.propose(&state.Command{Step: state.Write, Ops: ops}, func(out state.CommandResult, _ msg.Outcome) {
		k.sweeping = false
		if len(out.Results) == sweepBatch && out.Results[0].Status == cell.OK {
			k.sweepOverdue()
		}
	})
	return true
}
