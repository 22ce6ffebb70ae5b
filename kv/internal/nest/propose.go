package nest

import (
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxSmallBytes bounds the small writes that one keeper has taken on. Past it, writers are told
// to come back.
const maxSmallBytes = 4 << 20

// maxQueued bounds the queue for the commands that are exempt from maxSmallBytes, such as
// Resolve and Settle. Their senders repeat them while a disk stalls. Writes alone never queue so many.
const maxQueued = 2 * maxSmallBytes / proposalOverhead

// accept sends p, the proposal of the call c, towards the log, or answers c with a refusal.
func (k *keeper) accept(c incoming, p *proposal) {
	if refusal := k.admit(&c.Command, p); refusal.Outcome != msg.Served {
		c.reply(refusal)
		return
	}
	if c.Timeout > 0 {
		now := k.env.Clock.Mono()
		if k.pipeline.expectedWait(p, now) > c.Timeout {
			c.replyWithOutcome(msg.Late)
			return
		}
		p.deadline = now + c.Timeout
	}
	yielded := c.Yielded // Copies that the writer has given up by itself, so that its write need not wait for them.
	for _, n := range yielded {
		k.grants.Yield(c.from, n)
	}
	switch c.Command.Step {
	case state.Write:
		k.submit(p, &write{keeper: k, call: c, proposal: p})
	case state.Prepare, state.Commit:
		k.acceptPart(c, p)
	default:
		k.submit(p, proposerFunc(func(out state.CommandResult, end msg.Outcome) {
			c.reply(msg.Reply{Outcome: end, Results: out.Results})
		}))
	}
	for _, n := range yielded {
		k.refreshCopies(n.Key) // If the command was turned away, no write will end and return the copy that the writer gave up.
	}
}

// admit turns a command away before it costs anything, or returns the zero Reply.
func (k *keeper) admit(c *state.Command, p *proposal) msg.Reply {
	switch c.Step {
	case state.Resolve, state.Abort, state.Forget, state.Settle:
		if k.pipeline.queued.len() >= maxQueued {
			return msg.Reply{Outcome: msg.Busy}
		}
		return msg.Reply{} // These free what others wait for.
	case state.EnableLeases, state.Surrender, state.AddPin, state.TrimPin, state.Checksum, state.TrimFeed, state.Clear:
		return msg.Reply{Outcome: msg.Errored, Err: fmt.Errorf("%w: only a keeper proposes that", fault.ErrInvalid)}
	}
	if !k.pipeline.hasRoom(p) {
		return msg.Reply{Outcome: msg.Busy}
	}
	for i := range c.Ops {
		if c.Ops[i].Action.Grows() {
			if !k.throttles.admit(c, k.env.Clock.Mono()) {
				return msg.Reply{Outcome: msg.Busy}
			}
			return k.admitGrowth()
		}
	}
	return msg.Reply{}
}

// admitGrowth refuses more data unless a majority of the voters has space for it. If only
// this one lacks space, the nest is about to be handed to another.
func (k *keeper) admitGrowth() msg.Reply {
	voters, low, self := k.nest.config.Voters, 0, k.env.LowOnSpace()
	for _, id := range voters {
		if id.Node() == k.env.Self && self || id.Node() != k.env.Self && k.env.Member(id.Node()).LowOnSpace {
			low++
		}
	}
	switch {
	case 2*low >= len(voters):
		return msg.Reply{Outcome: msg.Errored, Err: fmt.Errorf("%w, or nearly: delete keys, or free space on it", fault.ErrNoSpace)}
	case self:
		return msg.Reply{Outcome: msg.Busy}
	}
	return msg.Reply{}
}

// propose sends a command on its way, and calls ended exactly once.
func (k *keeper) propose(c *state.Command, ended proposerFunc) { k.submit(newProposal(c), ended) }

// submit marks the keys of p as busy, which invalidates their demand copies and bars new ones,
// and gives p to the pipeline.
//
// The keys stay busy until p is applied or dropped, even if its caller gives up.
// If a snapshot's hold covers one of the keys, p waits before any of that, or is refused.
func (k *keeper) submit(p *proposal, owner proposer) {
	p.owner = owner
	if len(k.holds.active) > 0 && k.holdBack(p) {
		return
	}
	now := k.env.Clock.Mono()
	k.pipeline.add(p, func(key string) bool { return !k.grants.Begin(key, now) })
}

// packEntry returns the next entry for the log, or nil.
func (k *keeper) packEntry() []byte {
	now := k.now()
	k.dropLate(now.Mono)
	return k.pipeline.packEntry(now)
}

// dropLate refuses the queued proposals whose callers would not get their results in time.
func (k *keeper) dropLate(now time.Duration) {
	for _, p := range k.pipeline.takeLate(now) {
		k.finish(p, state.CommandResult{}, msg.Late)
	}
}

// finish frees the keys of p, and tells its owner how it ended.
func (k *keeper) finish(p *proposal, out state.CommandResult, end msg.Outcome) {
	// The refresh goes before the reply, so a writer's next read is local.
	for _, key := range p.keys {
		if k.grants.End(key) {
			k.refreshCopies(key)
		}
	}
	p.owner.ended(out, end)
}

// finishEntry hands out the outcomes of the oldest entry in flight.
func (k *keeper) finishEntry(outcomes []state.CommandResult) {
	entry := k.pipeline.takeApplied(k.env.Clock.Mono())
	for i, p := range entry {
		k.finish(p, outcomes[i], msg.Served)
	}
	for _, p := range entry {
		for _, key := range p.keys {
			k.unpark(key) // Reads wait for an overdue cell to go.
		}
	}
}

// refreshCopies gives the former holders of key its new value, once the key is neither busy
// nor locked. A cell that is not in memory is not worth a read: its holders are told that
// no copy will come.
func (k *keeper) refreshCopies(key string) {
	if k.phase != serving || !k.grants.NeedsRefresh(key) || k.state.IsLocked(key) {
		return
	}
	var c cell.Cell
	if rec, ok, err := k.current(key, store.Row{}); ok && err == nil && len(rec.Value) <= maxCopy {
		c = rec.Visible()
	}
	k.grants.Refresh(key, c)
}

// whenUnlocked calls resume with true when a command of size bytes that met the lock on key
// may be proposed again, or with false if it must not be.
func (k *keeper) whenUnlocked(key string, size int, resume func(woken bool)) {
	k.pipeline.count(size)
	wake := func(woken bool) {
		k.pipeline.count(-size)
		resume(woken && k.phase == serving)
	}
	if k.state.IsLocked(key) {
		k.park(key, wake)
	} else {
		wake(true)
	}
}
