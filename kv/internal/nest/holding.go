package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// maxHolds bounds the holds of one keeper, queued or not.
	maxHolds = 1024
	// holdGrace is how long a hold that has lapsed is remembered, unless a write comes. Nothing
	// has changed until then, so a reader on a network slower than a lease can still confirm it.
	holdGrace = 10 * time.Second
)

// holdLength is when a hold lapses. It leaves writers time to get through within a lease.
func (k *keeper) holdLength() time.Duration { return k.env.Lease * 3 / 4 }

func (k *keeper) longestGap() time.Duration { return k.env.Lease / 4 }

// takeTurn starts the hold that c asks for, queues it, or refuses it. Readers that hold several
// nests at once would deadlock if they queued, each behind writers that wait for the other.
func (k *keeper) takeTurn(c incoming, overdue state.OverdueSearch) {
	now := k.env.Clock.Mono()
	_, deleting := k.state.DeletingLock(c.Query.Range) // That may outlast many holds, each of which would stall other writers.
	switch {
	case k.phase != serving:
		c.replyWithOutcome(msg.NotKeeper)
	case deleting:
		k.yieldToDeletion(c)
	case len(k.holds.queued)+len(k.holds.active) >= maxHolds,
		c.Reader.Step == msg.Hold && k.holds.writersGoFirst(c.Query.Keys(), now):
		c.replyWithOutcome(msg.Busy)
	default:
		k.holds.queued = append(k.holds.queued, &hold{call: c, keys: c.Query.Keys(), overdue: overdue, arrived: now})
		k.reviewHolds()
	}
}

// holdBack reports whether a hold keeps p out of the log. A write then waits. A part of a commit
// across nests is refused instead, since a hold elsewhere may be waiting for its locks.
func (k *keeper) holdBack(p *proposal) bool {
	now, held := k.env.Clock.Mono(), false
	for _, h := range slices.Clone(k.holds.active) {
		switch {
		case !h.keepsOut(p):
		case now >= h.until && !h.isContended(): // Otherwise the timer is about to end it.
			k.endHold(h, now)
		case p.acrossNests:
			h.refused, held = true, true
		default:
			h.waitedFor, held = true, true
		}
	}
	if !held {
		return false
	}
	if p.acrossNests {
		p.owner.ended(state.CommandResult{}, msg.Busy)
	} else {
		k.holds.writers = append(k.holds.writers, p)
		k.pipeline.count(p.size())
	}
	k.setHoldTimer(now)
	return true
}

func (k *keeper) endHold(h *hold, now time.Duration) {
	if h.stage < holdReading {
		h.call.replyWithOutcome(msg.Busy)
	}
	k.holds.remove(h, now, k.longestGap())
}

// reviewHolds does whatever has become due among the holds and their writers.
func (k *keeper) reviewHolds() {
	hs := &k.holds
	if hs.idle() {
		return
	}
	now := k.env.Clock.Mono()
	hs.gaps = slices.DeleteFunc(hs.gaps, func(g gap) bool { return g.until <= now })
	for _, h := range slices.Concat(hs.active, hs.queued) {
		if k.isOver(h, now) {
			k.endHold(h, now)
		}
	}
	k.resumeWriters()
	hs.queued = slices.DeleteFunc(hs.queued, func(h *hold) bool { return k.startHold(h, now) })
	for _, h := range slices.Clone(hs.active) {
		if h.stage == holdStilling && !k.pipeline.mayChange(h.keys) && !k.state.HasPreparedChange(h.keys) {
			k.holdIsStill(h)
		}
	}
	k.setHoldTimer(now)
}

func (k *keeper) isOver(h *hold, now time.Duration) bool {
	switch {
	case k.phase == deposed:
		return true
	case k.phase != serving:
		return h.stage != holdGranted || now >= h.until
	case h.stage == holdQueued:
		return now >= h.arrived+k.env.Lease+maxPark
	case h.stage < holdReading || h.isContended():
		return now >= h.until
	}
	return now >= h.until+holdGrace
}

// resumeWriters lets through the writers that no hold covers any more.
func (k *keeper) resumeWriters() {
	var free []*proposal
	k.holds.writers = slices.DeleteFunc(k.holds.writers, func(p *proposal) bool {
		if k.phase == serving && k.holds.cover(p) {
			return false
		}
		free = append(free, p)
		return true
	})
	for _, p := range free {
		if k.pipeline.count(-p.size()); k.phase == serving {
			k.submit(p, p.owner)
		} else {
			p.owner.ended(state.CommandResult{}, msg.NotKeeper)
		}
	}
}

// startHold reports whether a queued hold has had its turn.
func (k *keeper) startHold(h *hold, now time.Duration) bool {
	switch {
	case k.holds.writersGoFirst(h.keys, now):
		return false
	case h.call.Reader.Step == msg.AwaitTurn:
		h.call.reply(msg.Reply{})
	default:
		h.stage, h.since, h.until = holdStilling, now, now+k.holdLength()
		k.holds.active = append(k.holds.active, h)
		delete(k.holds.turnedAway, h.call.Query.Range)
	}
	return true
}

// holdIsStill goes on with a hold in whose range nothing is under way. The writes that it has
// waited for may have brought cells that were overdue already.
func (k *keeper) holdIsStill(h *hold) {
	if h.overdue.Done || !k.state.MayHaveOverdue(h.overdue.Wall) {
		k.grantHold(h)
		return
	}
	h.stage = holdExpiring
	k.expireRange(h.overdue, false, func(refusal msg.Reply) {
		switch {
		case h.stage == holdEnded:
		case refusal.Outcome == msg.Served:
			h.stage, h.overdue.Done = holdStilling, true
			k.reviewHolds()
		default:
			h.call.reply(refusal)
			k.holds.remove(h, k.env.Clock.Mono(), k.longestGap())
			k.reviewHolds()
		}
	})
}

// grantHold answers with the first page of a range that stands still. The hold of a cluster's
// only nest is the keeper's own affair, and ends at once.
func (k *keeper) grantHold(h *hold) {
	c := h.call
	if c.Reader.Step == msg.Pin {
		h.stage = holdGranted
		k.concludeHold(c)
		return
	}
	h.stage = holdReading
	k.listFirst(c, func(l *state.Listing) {
		switch {
		case h.stage == holdEnded:
			c.replyWithOutcome(msg.Busy)
		case c.Reader.Step == msg.ReadAlone:
			c.reply(msg.Reply{Page: &l.Page})
			k.releaseHold(c.Reader.ID)
		default:
			h.stage = holdGranted
			c.reply(msg.Reply{Page: &l.Page, Held: &msg.Held{For: k.holdTerm(h), Meta: k.state.Meta()}})
		}
	})
}

// holdTerm returns for how long a reader may rely on a hold, by its own clock. That is never past
// the keeper's own lease, which is all that the next keeper waits for. In a nest that is not yet
// shared the next keeper waits for nothing, so a reader on another node has to confirm the hold.
func (k *keeper) holdTerm(h *hold) time.Duration {
	now := k.now()
	left := k.rounds.lease.Left(now)
	if left <= 0 || !k.state.Meta().LeasesEnabled && h.call.from.Node() != k.env.Self {
		return 0
	}
	return (min(h.until, now.Mono+left) - h.arrived) * 88 / 100
}

func (k *keeper) setHoldTimer(now time.Duration) {
	switch due, hs := k.holds.nextDue(), &k.holds; {
	case due != never && hs.timer == nil:
		hs.timer = time.AfterFunc(max(due-now, minGap/10), func() { k.nest.asLeader((*keeper).reviewHolds) })
	case due != never:
		hs.timer.Reset(max(due-now, minGap/10))
	case hs.timer != nil:
		hs.timer.Stop()
	}
}

// releaseHold ends the hold with this id, if there is one.
func (k *keeper) releaseHold(id uint64) {
	if h := k.holds.find(id); h != nil {
		k.endHold(h, k.env.Clock.Mono())
		k.reviewHolds()
		k.maybeSurrender()
	}
}

// isHeld reports whether nothing has changed in the range of a hold since its page was read.
func (k *keeper) isHeld(id uint64) bool {
	h := k.holds.find(id)
	return h != nil && h.stage == holdGranted
}
