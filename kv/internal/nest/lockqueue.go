package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxLockWaiters bounds those that wait for the locks of one nest. More are told to come back.
const maxLockWaiters = 64 << 10

// A lockQueue has the callers that wait for a user's lock, oldest first. When the key is
// absent, the first alone is answered, and takes the lock by writing the key if it is still
// absent. So the queue, like a reservation, decides only who goes next.
type lockQueue struct {
	waiters []lockWaiter
	taken   bool // The key is present.
	// offered is the caller that has been answered and has yet to write the key, or nil.
	offered *lockWaiter
	lapses  time.Duration
}

type lockWaiter struct {
	id    cell.TurnID
	call  incoming
	since time.Duration
}

// serveLock answers a call about the lock in rec, which lives here or is absent.
func (k *keeper) serveLock(c incoming, rec state.Record) {
	key := c.Wants[0].Key
	q, taken := k.lockQueues[key], rec.Kind == state.Live
	switch {
	case c.Verb == msg.RenewLock:
		answerLock(c, k.renewLock(key, c.Wants[0].Have, rec))
	case c.Turn.ID == 0:
		answerLock(c, !taken && q == nil)
	case len(k.lockOfTurn) >= maxLockWaiters:
		c.replyWithOutcome(msg.Busy)
	default:
		k.leaveLockQueue(c.Turn.ID) // The caller may have asked before, over a connection that broke.
		if q = k.lockQueues[key]; q == nil {
			q = &lockQueue{taken: taken}
			k.lockQueues[key] = q
		}
		w := lockWaiter{c.Turn.ID, c, k.env.Clock.Mono() - c.Turn.Age}
		i := len(q.waiters)
		for i > 0 && q.waiters[i-1].since > w.since {
			i--
		}
		q.waiters = slices.Insert(q.waiters, i, w)
		k.lockOfTurn[w.id] = key
		k.offerLock(key, q)
	}
}

func answerLock(c incoming, yes bool) {
	res := cell.Result{Status: cell.Failed}
	if yes {
		res.Status = cell.OK
	}
	c.reply(msg.Reply{Results: []cell.Result{res}})
}

// offerLock answers the first waiter if the lock is free, and forgets a queue that is empty.
func (k *keeper) offerLock(key string, q *lockQueue) {
	switch {
	case q.offered != nil:
	case len(q.waiters) == 0:
		delete(k.lockQueues, key)
	case !q.taken:
		first := q.waiters[0]
		q.waiters = slices.Delete(q.waiters, 0, 1)
		q.offered, q.lapses = &first, k.env.Clock.Mono()+k.turnLength()
		answerLock(first.call, true)
	}
}

func (k *keeper) endOffer(q *lockQueue) {
	if q.offered != nil {
		delete(k.lockOfTurn, q.offered.id)
		q.offered = nil
	}
}

func (k *keeper) lockChanged(change state.Change) {
	q := k.lockQueues[change.Key]
	if q == nil {
		return
	}
	if _, away := k.state.Elsewhere(change.Key, change.Record); away {
		k.dismissLockQueue(change.Key, msg.Refused)
		return
	}
	if q.taken = change.Record.Kind == state.Live; q.taken {
		k.endOffer(q)
	}
	k.offerLock(change.Key, q)
}

// dismissLockQueue tells all that wait for the lock at key to ask again.
func (k *keeper) dismissLockQueue(key string, why msg.Outcome) {
	if q := k.lockQueues[key]; q != nil {
		for _, w := range q.waiters {
			w.call.replyWithOutcome(why)
			delete(k.lockOfTurn, w.id)
		}
		k.endOffer(q)
		delete(k.lockQueues, key)
	}
}

// dropLockWaiters tells some of those that wait for the lock at key to ask again, and takes
// back an offer to one of them.
func (k *keeper) dropLockWaiters(key string, which func(lockWaiter) bool) {
	q := k.lockQueues[key]
	q.waiters = slices.DeleteFunc(q.waiters, func(w lockWaiter) bool {
		drop := which(w)
		if drop {
			w.call.replyWithOutcome(msg.Refused)
			delete(k.lockOfTurn, w.id)
		}
		return drop
	})
	if q.offered != nil && which(*q.offered) {
		k.endOffer(q)
	}
	k.offerLock(key, q)
}

// leaveLockQueue ends a caller's wait for a lock, if the keeper knows of it.
func (k *keeper) leaveLockQueue(id cell.TurnID) {
	if key, ok := k.lockOfTurn[id]; ok {
		k.dropLockWaiters(key, func(w lockWaiter) bool { return w.id == id })
	}
}

// endLapsedOffers passes over callers that have not taken the lock offered to them. As with
// reservations, all that came the same way must ask again.
func (k *keeper) endLapsedOffers(now time.Duration) {
	for key, q := range k.lockQueues {
		if slow := q.offered; slow != nil && q.lapses <= now {
			k.dropLockWaiters(key, func(w lockWaiter) bool { return w.call.from == slow.call.from })
		}
	}
}

// Disconnected takes the callers of a peer whose connection has ended out of all queues.
func (n *Nest) Disconnected(peer msg.Peer) {
	n.whileServing(func(k *keeper) {
		k.dismissWaiting(peer)
		for key := range k.lockQueues {
			k.dropLockWaiters(key, func(w lockWaiter) bool { return w.call.from == peer })
		}
	})
}
