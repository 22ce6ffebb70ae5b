package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Transactions on the same keys take turns. One that has met a conflict asks for a
// reservation, which waits in the queues of its keys. When it is first, and the writes
// before it are applied, the keeper answers with the cells. The keys are then reserved until
// the transaction's part is applied, the caller releases them, or the reservation lapses.
// Other writes of those keys queue too; see queued.go.
//
// Reservations are only in the keeper's memory, and decide only who goes next. The conditions
// of a commit still decide whether it is applied.

// turns is what a keeper knows of contended keys. It is empty while there are none.
type turns struct {
	queues
	reservations map[cell.TurnID]*reservation
	commands     map[*queuedCommand]bool // Those that wait.
}

func newTurns() turns {
	return turns{queues: newQueues(), reservations: map[cell.TurnID]*reservation{}, commands: map[*queuedCommand]bool{}}
}

// A reservation is a transaction's place in the queues.
type reservation struct {
	queuePosition
	id     cell.TurnID
	call   incoming
	lapses time.Duration // It is never, except while the keeper waits for the caller.
}

// turnLength is how long a keeper waits for a caller whose turn it is. With the tick that
// notices, that is at most a lease.
func (k *keeper) turnLength() time.Duration { return k.env.Lease * 3 / 4 }

// reserve queues c for its keys.
func (k *keeper) reserve(c incoming) {
	k.release(c.Turn.ID)
	r := &reservation{id: c.Turn.ID, call: c, lapses: never}
	for _, want := range c.Wants {
		r.keys = append(r.keys, want.Key)
	}
	if r.keys = distinct(r.keys); k.turns.longest(r.keys) >= maxParked {
		c.replyWithOutcome(msg.Busy)
		return
	}
	r.since, r.start = k.env.Clock.Mono()-c.Turn.Age, func() { k.startTurn(r) }
	k.turns.reservations[r.id] = r
	k.turns.join(&r.queuePosition)
}

func distinct(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }

// startTurn answers the call of r, once the writes and locks that came before it are done.
func (k *keeper) startTurn(r *reservation) {
	if i := slices.IndexFunc(r.keys, k.isChanging); i >= 0 {
		k.park(r.keys[i], func(woken bool) {
			if woken && k.turns.reservations[r.id] == r {
				k.startTurn(r)
			} else {
				r.call.replyWithOutcome(msg.Busy)
				k.endTurn(r)
			}
		})
		return
	}
	k.serveRead(k.onReply(r.call, func(reply *msg.Reply) {
		if reply.Outcome == msg.Served {
			r.lapses = k.env.Clock.Mono() + k.turnLength()
		} else {
			k.endTurn(r)
		}
	}))
}

func (k *keeper) isChanging(key string) bool {
	_, busy := k.grants.Copies(key)
	return busy || k.state.IsLocked(key)
}

// onReply returns c, changed to call fn under the nest's lock just before its reply is sent.
// The call must not be answered with replyInOrder.
func (k *keeper) onReply(c incoming, fn func(*msg.Reply)) incoming {
	send := c.send
	c.send = func(reply msg.Reply) {
		k.nest.mu.Lock()
		fn(&reply)
		k.nest.unlock()
		send(reply)
	}
	return c
}

// release ends a reservation, if the keeper has it.
func (k *keeper) release(id cell.TurnID) {
	if r := k.turns.reservations[id]; r != nil {
		k.endTurn(r)
	}
}

// endTurn takes r out of the queues. If it was still waiting, its caller is told to ask again.
func (k *keeper) endTurn(r *reservation) {
	if k.turns.reservations[r.id] != r {
		return
	}
	delete(k.turns.reservations, r.id)
	if !r.started {
		r.call.replyWithOutcome(msg.Refused)
	}
	k.turns.leave(&r.queuePosition)
}

// endLapsedTurns ends the turns of callers that have not come back. Such a caller may be
// frozen, with more transactions in the queues, each of which would take as long. So all that
// came the same way must ask again.
func (k *keeper) endLapsedTurns(now time.Duration) {
	for _, r := range k.turns.reservations {
		if r.lapses <= now {
			k.dismissWaiting(r.call.from)
			k.endTurn(r)
		}
	}
}

// dismissWaiting has the callers from peer that wait for their turn ask again.
func (k *keeper) dismissWaiting(peer msg.Peer) {
	for _, r := range k.turns.reservations {
		if !r.started && r.call.from == peer {
			k.endTurn(r)
		}
	}
}

// dropTurns turns away all that wait, because the keeper serves no more.
func (k *keeper) dropTurns() {
	for key := range k.lockQueues {
		k.dismissLockQueue(key, msg.NotKeeper)
	}
	old := k.turns
	k.turns = newTurns()
	for _, r := range old.reservations {
		if !r.started {
			r.call.replyWithOutcome(msg.NotKeeper)
		}
	}
	for w := range old.commands {
		k.pipeline.count(-w.proposal.size())
		w.call.replyWithOutcome(msg.NotKeeper)
	}
}
