package nest

import (
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxWeight bounds the writes that one keeper has taken on. Past it, writers
// are told to come back.
const maxWeight = 4 << 20

// maxQueued bounds the steps that maxWeight lets pass, which are asked for again
// and again while a disk hangs. Writes alone never queue so many.
const maxQueued = 2 * maxWeight / proposalOverhead

// accept takes on a command from a node, or says why not.
func (k *keeper) accept(c call) {
	cmd := &c.Command
	if refusal := k.screen(cmd); refusal.Outcome != msg.Served {
		c.reply(refusal)
		return
	}
	for _, n := range c.Yielded {
		k.book.Yield(c.from, n)
	}
	switch cmd.Step {
	case state.Write:
		w := k.newWrite(c)
		k.proposeIn(&w.proposal, cmd, w.onOutcome)
	case state.Prepare, state.Commit:
		k.acceptPart(c)
	default:
		k.propose(cmd, func(_ state.Outcome, f fate) { c.reply(msg.Reply{Outcome: f.verdict()}) })
	}
	for _, n := range c.Yielded {
		k.settle(n.Key) // A command that was refused has not made it busy.
	}
}

func (f fate) verdict() msg.Outcome {
	return [...]msg.Outcome{done: msg.Served, unsent: msg.NotKeeper, inDoubt: msg.InDoubt}[f]
}

// screen turns a command away before it costs anything.
func (k *keeper) screen(c *state.Command) msg.Reply {
	switch c.Step {
	case state.Resolve, state.Abort, state.Forget:
		if len(k.queued) >= maxQueued {
			return msg.Reply{Outcome: msg.Busy}
		}
		return msg.Reply{} // These free what others wait for.
	case state.Share, state.Surrender:
		return msg.Reply{Outcome: msg.Rejected, Err: fmt.Errorf("%w: only a keeper proposes that", fault.ErrInvalid)}
	}
	if k.weight > maxWeight || k.writesPaused() || c.Step == state.Prepare && k.preparesPaused() {
		return msg.Reply{Outcome: msg.Busy}
	}
	for i := range c.Ops {
		if c.Ops[i].Action.Grows() {
			return k.room()
		}
	}
	return msg.Reply{}
}

// room refuses more data unless a majority of the voters has space for it. If
// only this one lacks it, the nest is about to be handed to another.
func (k *keeper) room() msg.Reply {
	voters, low, self := k.group.Config().Voters, 0, k.env.LowOnSpace()
	for _, id := range voters {
		if id.Node() == k.env.Self && self || id.Node() != k.env.Self && k.env.Member(id.Node()).LowOnSpace {
			low++
		}
	}
	switch {
	case 2*low >= len(voters):
		return msg.Reply{Outcome: msg.Rejected, Err: fmt.Errorf("%w, or nearly: delete keys, or free space on it", fault.ErrNoSpace)}
	case self:
		return msg.Reply{Outcome: msg.Busy}
	}
	return msg.Reply{}
}

// A write is a call with plain ops. Those that meet a lock wait for it and are
// proposed again, all those of one key together, so that they stay in order.
type write struct {
	*keeper
	call     call
	proposal proposal
	results  []cell.Result
	waits    int

	onOutcome func(state.Outcome, fate) // applied, kept so that it is made once.
}

func (k *keeper) newWrite(c call) (w *write) {
	if last := len(k.idle) - 1; last >= 0 {
		w, k.idle = k.idle[last], k.idle[:last]
	} else {
		w = &write{keeper: k}
		w.onOutcome = w.applied
	}
	w.call = c
	return w
}

// recycle keeps an answered write for a later call. Its proposal's keys stay, since
// the pipeline may read them until the lock is released.
func (w *write) recycle() {
	if len(w.results) == 1 && len(w.idle) < maxSpare {
		w.call, w.results, w.proposal.data = call{}, nil, nil
		w.idle = append(w.idle, w)
	}
}

func (w *write) applied(out state.Outcome, f fate) {
	if f != done {
		w.call.reply(msg.Reply{Outcome: f.verdict()})
		return
	}
	w.results = append(w.call.Room[:0], out.Results...)
	w.waits = 1
	if slices.ContainsFunc(w.results, func(res cell.Result) bool { return res.Status == cell.Locked }) {
		// The caller's values may be gone by now, but the proposal has them.
		ops := w.proposal.command().Ops
		locked := map[string][]int{}
		for i, res := range w.results {
			if res.Status == cell.Locked {
				locked[ops[i].Key] = append(locked[ops[i].Key], i)
			}
		}
		for _, at := range locked {
			again := &state.Command{Step: state.Write}
			for _, i := range at {
				again.Ops = append(again.Ops, ops[i])
			}
			w.waits++
			w.retry(again, at)
		}
	}
	w.finish()
}

func (p *proposal) command() *state.Command {
	c := new(state.Command)
	c.Read(&codec.Reader{B: p.data})
	return c
}

// retry proposes the ops of one key, which stand at these places in the call,
// once the key is unlocked.
func (w *write) retry(c *state.Command, at []int) {
	conclude := func(result func(j int) cell.Result) {
		for j, i := range at {
			w.results[i] = result(j)
		}
		w.finish()
	}
	giveUp := func(status cell.Status) { conclude(func(int) cell.Result { return cell.Result{Status: status} }) }
	w.whenUnlocked(c.Ops[0].Key, c.Size(), func(woken bool) {
		if !woken {
			giveUp(cell.Again)
			return
		}
		w.propose(c, func(out state.Outcome, f fate) {
			switch {
			case f == unsent:
				giveUp(cell.Again)
			case f == inDoubt:
				giveUp(cell.Unknown)
			case out.Results[0].Status == cell.Locked:
				w.retry(c, at)
			default:
				conclude(func(j int) cell.Result { return out.Results[j] })
			}
		})
	})
}

// whenUnlocked calls resume with true when a command of size bytes that met the
// lock on key may be proposed again, or with false if it must not be.
func (k *keeper) whenUnlocked(key string, size int, resume func(woken bool)) {
	k.weight += size
	wake := func(woken bool) {
		k.weight -= size
		resume(woken && k.phase == serving && !k.writesPaused())
	}
	if k.state.IsLocked(key) {
		k.park(key, wake)
	} else {
		wake(true)
	}
}

func (w *write) finish() {
	if w.waits--; w.waits == 0 {
		w.countWrites(w.call, w.results)
		w.call.reply(msg.Reply{Results: w.results})
		w.recycle()
	}
}
