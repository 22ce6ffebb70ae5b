package nest

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// lockTimers times the users' locks that live in a nest, by the keeper's monotonic clock.
//
// A holder counts from when it asked for a renewal. Every timer starts later than that: at the
// renewal, when the lock arrives in the nest, or when a new keeper finds it. By then the lock's
// earlier keeper has stopped renewing it, since a renewal is served like a read.
type lockTimers struct {
	byKey       map[string]*lockTimer
	earliestEnd time.Duration // No timer ends before this.
	// complete says that every lock has a timer, or will have when the search under way ends.
	complete, searching bool
}

type lockTimer struct {
	token uint64
	ends  time.Duration // It is never once the lock's deletion is on its way.
}

func (t *lockTimers) start(lock state.UserLock, now time.Duration) {
	if t.byKey == nil {
		t.byKey = map[string]*lockTimer{}
	}
	t.byKey[lock.Key] = &lockTimer{lock.Token, now + lock.TTL}
	t.earliestEnd = min(t.earliestEnd, now+lock.TTL)
}

// trackLocks follows users' locks through the effects of an entry.
func (k *keeper) trackLocks(effects *state.Effects) {
	for _, change := range effects.Changes {
		if rec := change.Record; rec.LockTTL() > 0 {
			k.lockTimers.start(state.UserLock{Key: change.Key, Token: rec.Version, TTL: rec.LockTTL()}, k.env.Clock.Mono())
		} else {
			delete(k.lockTimers.byKey, change.Key)
		}
		if len(k.lockQueues) > 0 {
			k.lockChanged(change)
		}
	}
	for _, key := range effects.HomeChanged {
		// A lock that was a guest is still here, and a deletion that is on its way will find it.
		if timer := k.lockTimers.byKey[key]; timer != nil && timer.ends != never {
			delete(k.lockTimers.byKey, key)
		}
		k.lockTimers.complete = false
		k.dismissLockQueue(key, msg.Refused)
	}
}

// renewLock restarts the timer of the lock in rec, and reports false unless that is the one
// with token and can still be kept.
func (k *keeper) renewLock(key string, token uint64, rec state.Record) bool {
	timer := k.lockTimers.byKey[key]
	if rec.LockTTL() == 0 || rec.Version != token || timer != nil && timer.token == token && timer.ends == never {
		return false
	}
	k.lockTimers.start(state.UserLock{Key: key, Token: token, TTL: rec.LockTTL()}, k.env.Clock.Mono())
	return true
}

// findLocks starts timers for the locks that earlier keepers, or a handover, have left here.
func (k *keeper) findLocks() {
	t := &k.lockTimers
	if t.complete || t.searching {
		return
	}
	var locks []state.UserLock
	var err error
	t.searching = k.fetch(func() { locks, err = k.state.FindUserLocks() }, func() {
		if t.searching = false; err != nil {
			t.complete = false
			k.nest.group.Damaged(err)
		}
		// A lock that has gone meanwhile gets a timer too, whose deletion will find nothing.
		for _, lock := range locks {
			if timer := t.byKey[lock.Key]; timer == nil || timer.token < lock.Token {
				t.start(lock, k.env.Clock.Mono())
			}
		}
	})
	t.complete = t.searching
}

// expireLocks deletes the locks whose timers have ended.
func (k *keeper) expireLocks(now time.Duration) {
	t := &k.lockTimers
	if now < t.earliestEnd {
		return
	}
	t.earliestEnd = never
	for key, timer := range t.byKey {
		if timer.ends <= now {
			timer.ends = never
			k.deleteLock(key, timer)
		}
		t.earliestEnd = min(t.earliestEnd, timer.ends)
	}
}

func (k *keeper) deleteLock(key string, timer *lockTimer) {
	t := &k.lockTimers
	op := cell.Op{Action: cell.Delete, Key: key, If: cell.IfVersion, Cell: cell.Cell{Version: timer.token}}
	// The lock may have left and come back meanwhile, with the same token and a new timer.
	again := func(now bool) {
		switch {
		case t.byKey[key] != timer:
		case now:
			k.deleteLock(key, timer)
		default:
			timer.ends, t.earliestEnd = 0, 0
		}
	}
	k.propose(&state.Command{Step: state.Write, Ops: []cell.Op{op}}, func(out state.CommandResult, end msg.Outcome) {
		switch {
		case end != msg.Served:
			again(false)
		case out.Results[0].Status == cell.Locked:
			k.whenUnlocked(key, 0, again)
		case t.byKey[key] == timer:
			delete(t.byKey, key)
		}
	})
}
