package nest

import (
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// sweepBatch is the most cells that one command of a sweep removes.
const sweepBatch = 1024

// expire removes a cell that a read has found overdue, which wakes the read.
func (k *keeper) expire(key string, expires int64) {
	if len(k.parked[key]) > 0 || k.writesPaused() {
		return // One is under way; or the sweep will wake the read.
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
		k.sweeping = k.phase == serving && !k.writesPaused() && k.expireAll(span)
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
