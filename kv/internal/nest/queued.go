package nest

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A queuedCommand is a command that waits behind reservations.
type queuedCommand struct {
	queuePosition
	call     incoming
	proposal *proposal
	deadline time.Duration // When its caller stops waiting.
}

// acceptInTurn is accept for a command whose keys may be reserved. A command that is behind
// others in some queue waits there, if waiting is of use and cannot deadlock. Otherwise it is
// refused as if the key were locked, and its caller asks for a turn.
func (k *keeper) acceptInTurn(c incoming, p *proposal) {
	if len(k.turns.byKey) == 0 {
		k.accept(c, p)
		return
	}
	var own *queuePosition
	if r := k.turns.reservations[c.Turn.ID]; r != nil && r.started {
		own, r.lapses = &r.queuePosition, never
		c = k.onReply(c, func(*msg.Reply) { k.endTurn(r) })
	}
	cmd := &c.Command
	var results []cell.Result
	waits := own == nil
	for i := range cmd.Ops {
		if op := &cmd.Ops[i]; needsTurn(cmd, op) && !k.turns.isFirst(own, op.Key) {
			if results == nil {
				results = make([]cell.Result, len(cmd.Ops))
			}
			results[i].Status, waits = cell.Locked, waits && mayWait(cmd, op)
		}
	}
	switch {
	case results == nil:
		k.accept(c, p)
	case waits || cmd.Step == state.Write:
		k.queueCommand(c, p)
	default:
		c.reply(msg.Reply{Outcome: msg.Refused, Results: results})
	}
}

// needsTurn reports whether op would get in the way of a transaction that has reserved its
// key. Moves and handovers are let through, or a contended cell could never move.
func needsTurn(c *state.Command, op *cell.Op) bool {
	return op.Action.IsUsers() && (op.Action.Changes() || c.Step == state.Prepare)
}

// mayWait reports whether a transaction's part may queue for the key of op, and need not fail.
// A cell.Fetch may: it locks nests in the same order as reservations do, so it cannot deadlock.
// So may an unconditional op of a commit within one nest: that commit has no locks, and no
// earlier read of the key that the wait could outdate.
func mayWait(c *state.Command, op *cell.Op) bool {
	return op.Action == cell.Fetch || c.Txn == state.TxnID{} && op.If == cell.Always
}

func (k *keeper) queueCommand(c incoming, p *proposal) {
	if refusal := k.admit(&c.Command, p); refusal.Outcome != msg.Served {
		c.reply(refusal)
		return
	}
	now := k.env.Clock.Mono()
	w := &queuedCommand{call: c, proposal: p, deadline: never}
	for i := range c.Command.Ops {
		if op := &c.Command.Ops[i]; needsTurn(&c.Command, op) {
			w.keys = append(w.keys, op.Key)
		}
	}
	w.keys, w.since, w.start = distinct(w.keys), now, func() { k.startCommand(w) }
	if c.Command.Step == state.Prepare {
		w.since -= k.turnLength() // It may hold locks in other nests.
	}
	if c.Timeout > 0 {
		w.deadline = now + c.Timeout
	}
	k.pipeline.count(p.size())
	k.turns.commands[w] = true
	k.turns.join(&w.queuePosition)
}

// startCommand accepts a command whose turn it is. The next reservation waits for the keys that
// the command makes busy, so the command can leave the queues at once, and all the writes between
// two reservations share a log entry. A fetch makes no key busy, and stays until it has its locks.
func (k *keeper) startCommand(w *queuedCommand) {
	k.forgetCommand(w)
	c, leave := w.call, func(*msg.Reply) { k.turns.leave(&w.queuePosition) }
	if w.deadline != never {
		q := *c.Request
		q.Timeout = max(w.deadline-k.env.Clock.Mono(), 1)
		c.Request = &q
	}
	if c.Command.Step == state.Prepare {
		k.accept(k.onReply(c, leave), w.proposal)
		return
	}
	k.accept(c, w.proposal)
	leave(nil)
}

func (k *keeper) forgetCommand(w *queuedCommand) {
	delete(k.turns.commands, w)
	k.pipeline.count(-w.proposal.size())
}

// dropLateCommands refuses the queued commands whose callers are about to stop waiting.
func (k *keeper) dropLateCommands(now time.Duration) {
	for w := range k.turns.commands {
		if w.deadline <= now {
			k.forgetCommand(w)
			w.call.replyWithOutcome(msg.Late)
			k.turns.leave(&w.queuePosition)
		}
	}
}
