package kv

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

// A Lock is one holding of a lock, from [DB.Lock] or [DB.TryLock]. It is safe for concurrent use.
type Lock struct {
	db    *DB
	key   string
	token Version
	ttl   time.Duration
	clock *clock.Clock

	ctx      context.Context
	end      context.CancelCauseFunc
	renewing sync.WaitGroup

	mu    sync.Mutex
	until clock.Instant // When ctx ends, unless a renewal succeeds first.
	timer *time.Timer   // Fires then.

	unlocking sync.Mutex
	deleted   bool // An Unlock has deleted the key, or may have.
}

func newLock(db *DB, key string, ttl time.Duration) *Lock {
	l := &Lock{db: db, key: key, ttl: ttl, clock: clock.New(0)}
	if db.node != nil {
		l.clock = db.node.Clock
	}
	return l
}

// Token returns the lock's fencing token, which is the version of its key. It is fixed while the
// lock is held, and higher for each later holder. A system outside the database is safe from
// a holder that has been replaced if it refuses any token below the highest that it has seen.
func (l *Lock) Token() Version { return l.token }

// Context returns a context that ends before anyone else can have the lock, provided that the rates
// of clocks are within 5%. If the lock was lost, [context.Cause] matches [ErrLockLost].
//
// A process may pause just after it has looked at the context. So guard writes with
// [Tx.Holding] or the token.
func (l *Lock) Context() context.Context { return lockContext{l.ctx, l} }

// A lockContext looks at the clocks whenever it is asked, since after a pause the lock's timer
// may have yet to fire.
type lockContext struct {
	context.Context
	lock *Lock
}

func (c lockContext) Done() <-chan struct{} {
	c.lock.endIfDue()
	return c.Context.Done()
}

func (c lockContext) Err() error {
	c.lock.endIfDue()
	return c.Context.Err()
}

func (l *Lock) lost() error { return fmt.Errorf("key %q: %w", l.key, ErrLockLost) }

func (l *Lock) endIfDue() {
	l.mu.Lock()
	due := l.clock.Now().Until(l.until) <= 0
	l.mu.Unlock()
	if due {
		l.end(l.lost())
	}
}

// extend keeps the context for the TTL after a request that the keeper has granted, less 12%.
// The keeper's timer started later, and its clock may be 5% fast while this one is 5% slow.
func (l *Lock) extend(asked clock.Instant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = asked.Add(l.ttl / 100 * 88)
	left := l.clock.Now().Until(l.until)
	if l.timer == nil {
		l.timer = time.AfterFunc(left, func() { l.end(l.lost()) })
	} else {
		l.timer.Reset(left)
	}
}

// begin starts the context and the renewals of a lock that was granted on a request made at asked.
func (l *Lock) begin(asked clock.Instant) {
	l.ctx, l.end = context.WithCancelCause(l.db.life)
	l.extend(asked)
	l.renewing.Add(1)
	l.db.locks.Store(l, nil)
	go func() {
		defer l.renewing.Done()
		defer l.db.locks.Delete(l)
		defer l.timer.Stop()
		for l.ctx.Err() == nil {
			asked = l.renewAfter(asked)
		}
	}()
}

// renewAfter waits for a fifth of the TTL, renews the lock, and returns when it asked. An outage
// of half of the TTL thus ends with time to spare, however late it begins.
func (l *Lock) renewAfter(last clock.Instant) (asked clock.Instant) {
	select {
	case <-time.After(l.clock.Now().Until(last.Add(l.ttl / 5))):
	case <-l.ctx.Done():
	}
	for loop := (retry.Loop{Endless: true, MaxSpan: l.ttl / 50}); loop.Next(l.Context(), l.db.life, nil); {
		asked = l.clock.Now()
		// A thin client whose node is cut off from the rest must have time to try another.
		ctx, cancel := context.WithTimeout(l.ctx, l.ttl/3)
		err := l.db.service.RenewLock(ctx, l.key, uint64(l.token))
		cancel()
		switch {
		case err == nil:
			l.extend(asked)
			return asked
		case errors.Is(err, ErrConditionFailed):
			l.end(l.lost())
		default:
			loop.BackOff(err)
		}
	}
	<-l.ctx.Done()
	return asked
}

// Unlock ends the lock's context and then releases the lock, which never disturbs a later
// holder. It returns [ErrLockLost] if the lock had been lost. After any other error the lock
// is free within its TTL, and Unlock may be called again.
//
// If ctx has already ended, as in a deferred call at shutdown, Unlock still tries for a second.
func (l *Lock) Unlock(ctx context.Context) error {
	l.endIfDue()
	l.end(nil)
	l.renewing.Wait()
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastUnlockTimeout)
		defer cancel()
	}
	err := l.db.Delete(ctx, l.key, IfVersion(l.token))
	l.unlocking.Lock()
	defer l.unlocking.Unlock()
	gone := errors.Is(err, ErrConditionFailed)
	l.deleted = l.deleted || err == nil || errors.Is(err, ErrUnknownOutcome)
	switch {
	case errors.Is(context.Cause(l.ctx), ErrLockLost), gone && !l.deleted:
		return l.lost()
	case gone:
		return nil
	}
	return err
}

// lastUnlockTimeout bounds the release of locks by Close, or by an Unlock whose context has ended.
const lastUnlockTimeout = time.Second

// unlockAll releases the locks that are still held. Those that it cannot, end with their TTL.
func (db *DB) unlockAll() {
	ctx, cancel := context.WithTimeout(db.life, lastUnlockTimeout)
	defer cancel()
	var all sync.WaitGroup
	for held := range db.locks.Range {
		l := held.(*Lock)
		l.end(ErrClosed)
		all.Go(func() { _ = l.Unlock(ctx) })
	}
	all.Wait()
}
