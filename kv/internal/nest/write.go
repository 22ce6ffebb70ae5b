package nest

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A write is a call with plain ops. Those that meet a lock wait for it and are proposed
// again, all those of one key together, so that they stay in order. They remain part of
// the same try, so a fence that is logged meanwhile refuses them.
type write struct {
	keeper   *keeper
	call     incoming
	proposal *proposal
	results  []cell.Result
	open     int // Proposals of this write that have yet to end.
}

func (w *write) ended(out state.CommandResult, end msg.Outcome) {
	if end != msg.Served {
		w.call.replyWithOutcome(end)
		return
	}
	w.results, w.open = append(w.call.ResultScratch[:0], out.Results...), 1
	if slices.ContainsFunc(w.results, func(res cell.Result) bool { return res.Status == cell.Locked }) {
		w.retryLocked()
	}
	w.finishOne()
}

func (w *write) retryLocked() {
	first := w.proposal.command() // The caller's values may be gone by now.
	ops := first.Ops
	positions := map[string][]int{}
	for i, res := range w.results {
		if res.Status == cell.Locked {
			positions[ops[i].Key] = append(positions[ops[i].Key], i)
		}
	}
	for _, at := range positions {
		again := &state.Command{Step: state.Write, Try: first.Try}
		for _, i := range at {
			again.Ops = append(again.Ops, ops[i])
		}
		w.open++
		w.retry(again, at)
	}
}

// retry proposes the ops of one key, which stand at these positions in the call, once the
// key is unlocked.
func (w *write) retry(c *state.Command, at []int) {
	conclude := func(result func(j int) cell.Result) {
		for j, i := range at {
			w.results[i] = result(j)
		}
		w.finishOne()
	}
	giveUp := func(status cell.Status) { conclude(func(int) cell.Result { return cell.Result{Status: status} }) }
	w.keeper.whenUnlocked(c.Ops[0].Key, c.Size(), func(woken bool) {
		if !woken {
			giveUp(cell.Retryable)
			return
		}
		w.keeper.propose(c, func(out state.CommandResult, end msg.Outcome) {
			switch {
			case end == msg.NotKeeper:
				giveUp(cell.Retryable)
			case end == msg.InDoubt:
				giveUp(cell.InDoubt)
			case out.Results[0].Status == cell.Locked:
				w.retry(c, at)
			default:
				conclude(func(j int) cell.Result { return out.Results[j] })
			}
		})
	})
}

func (w *write) finishOne() {
	if w.open--; w.open == 0 {
		w.keeper.demand.countWrites(w.call.Request, w.results)
		w.call.reply(msg.Reply{Results: w.results})
	}
}
