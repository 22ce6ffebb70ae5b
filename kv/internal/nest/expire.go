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
	k.propose(&state.Command{Step: state.Write, Ops: []cell.Op{state.ExpireOp(key, expires)}}, func(state.Outcome, msg.Outcome) {})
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

// expireRange removes the cells that the search finds, and then calls done with true. Unless it
// may queue, it calls done with false rather than wait for a hold.
func (k *keeper) expireRange(c call, search state.OverdueSearch, mayQueue bool, done func(ok bool)) {
	if search.Done || !k.state.MayHaveOverdue(search.Wall) {
		done(true)
		return
	}
	var span *store.Span
	k.fetchFor(c, func() { span = k.state.FetchOverdue(search, sweepBatch) }, func() {
		ops, rest, err := k.state.NextOverdue(span, search, sweepBatch)
		if err != nil {
			k.refuseUnreadable(c, err)
			return
		}
		if len(ops) == 0 {
			k.expireRange(c, rest, mayQueue, done)
			return
		}
		p := newProposal(&state.Command{Step: state.Write, Ops: ops})
		if !mayQueue && k.holds.cover(p) {
			k.submit(p, proposerFunc(func(state.Outcome, msg.Outcome) {}))
			done(false)
			return
		}
		k.submit(p, proposerFunc(func(out state.Outcome, end msg.Outcome) {
			locked := slices.IndexFunc(out.Results, func(res cell.Result) bool { return res.Status == cell.Locked })
			switch {
			case end != msg.Served:
				done(false)
			case locked < 0:
				k.expireRange(c, rest, mayQueue, done)
			default:
				k.whenUnlocked(ops[locked].Key, 0, func(woken bool) {
					if woken {
						k.expireRange(c, search, mayQueue, done)
					} else {
						done(false)
					}
				})
			}
		}))
	})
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
	k.propose(&state.Command{Step: state.Write, Ops: ops}, func(out state.Outcome, _ msg.Outcome) {
		k.sweeping = false
		if len(out.Results) == sweepBatch && out.Results[0].Status == cell.OK {
			k.sweepOverdue()
		}
	})
	return true
}
