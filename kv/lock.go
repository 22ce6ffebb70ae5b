package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

// DefaultLockTTL is the TTL of a lock unless [LockTTL] gives another. It outlasts a failover.
const DefaultLockTTL = 10 * time.Second

// Both of these also match [ErrConditionFailed].
var (
	// ErrLocked means that [DB.TryLock] found the lock held, or others waiting for it.
	ErrLocked = fmt.Errorf("%w: the lock is taken", ErrConditionFailed)
	// ErrLockLost means that a lock could not be renewed in time, or that its key was
	// overwritten or deleted.
	ErrLockLost = fmt.Errorf("%w: the lock is lost", ErrConditionFailed)
)

// A LockOption changes what [DB.Lock] stores.
type LockOption struct {
	ttl   *time.Duration
	value []byte
}

// LockTTL sets how long a lock outlives a holder that has died or is cut off, from 100 ms to a
// day. A live holder keeps its lock through any outage of the store that is under half as long.
func LockTTL(d time.Duration) LockOption { return LockOption{ttl: &d} }

// LockValue sets the value of the lock's key, such as the holder's address.
func LockValue(value []byte) LockOption { return LockOption{value: cloneValue(value)} }

// Lock waits until it has the lock at key. If ctx ends first, the error matches [ErrUnavailable], or
// [ErrUnknownOutcome] if the lock was just being taken, and so may stay taken for one TTL.
// Callers get a lock in the order in which they asked, from whichever node or client. The lock
// then renews itself, whatever becomes of ctx, until [Lock.Unlock] or [DB.Close]. It is not reentrant.
//
// A lock is a key, which exists while the lock is held. So [DB.Get] names the holder, by its
// [LockValue], and a [DB.Watch] of a prefix lists who is alive. Any other cell at key counts as
// a holder, and overwriting or deleting the key breaks the lock.
func (db *DB) Lock(ctx context.Context, key string, opts ...LockOption) (*Lock, error) {
	put, err := lockOp(key, opts)
	if err != nil {
		return nil, err
	}
	start, loop := time.Now(), retry.Loop{Endless: true}
	for loop.Next(ctx, db.life, nil) {
		switch lock, err := db.takeLock(ctx, put, cell.NewTurn(start)); {
		case errors.Is(err, ErrConditionFailed), errors.Is(err, ErrConflict):
		case ctx.Err() != nil && errors.Is(err, ErrUnavailable):
			return nil, fmt.Errorf("waiting for the lock at %q: %w: %w", key, ErrUnavailable, ctx.Err())
		case ctx.Err() == nil && (errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnknownOutcome)):
			loop.BackOff(err) // If the key was written after all, nobody renews it.
		default:
			return lock, err
		}
	}
	return nil, fmt.Errorf("waiting for the lock at %q: %w", key, loop.Err())
}

// TryLock is [DB.Lock] for a caller that does not wait, and gets [ErrLocked] instead.
func (db *DB) TryLock(ctx context.Context, key string, opts ...LockOption) (*Lock, error) {
	put, err := lockOp(key, opts)
	if err != nil {
		return nil, err
	}
	lock, err := db.takeLock(ctx, put, cell.Turn{})
	if errors.Is(err, ErrConditionFailed) {
		return nil, fmt.Errorf("key %q: %w", key, ErrLocked)
	}
	return lock, err
}

// lockOp returns the write that takes a lock.
func lockOp(key string, opts []LockOption) (cell.Op, error) {
	ttl, value := DefaultLockTTL, []byte{}
	for _, o := range opts {
		if o.ttl != nil {
			ttl = *o.ttl
		}
		if o.value != nil {
			value = o.value
		}
	}
	if ttl < cell.MinLockTTL || ttl > cell.MaxLockTTL {
		return cell.Op{}, fmt.Errorf("%w: a lock's TTL must be from %v to %v, and is %v", ErrInvalid, cell.MinLockTTL, cell.MaxLockTTL, ttl)
	}
	op := cell.Op{Action: cell.Put, Key: key, If: cell.IfVersion, Cell: cell.NewLock(value, ttl)}
	return op, op.Validate()
}

// takeLock waits for the caller's turn at a lock, and writes its key.
func (db *DB) takeLock(ctx context.Context, put cell.Op, turn cell.Turn) (*Lock, error) {
	nest, err := db.service.AwaitLock(ctx, put.Key, turn)
	if err != nil {
		return nil, err
	}
	l := newLock(db, put.Key, put.LockTTL())
	asked := l.clock.Now()
	res := db.write(ctx, Op{op: put})
	if res.Err != nil {
		db.service.Release(turn.ID, []ident.Nest{nest})
		return nil, res.Err
	}
	l.token = res.Version
	// A write that has waited out a failover leaves too little of the TTL.
	for l.clock.Now().Until(asked.Add(l.ttl/2)) < 0 {
		asked = l.clock.Now()
		if err := db.service.RenewLock(ctx, l.key, uint64(l.token)); err != nil {
			return nil, err
		}
	}
	l.begin(asked)
	return l, nil
}

// Holding makes the transaction depend on lock: it commits only if the lock has not been
// released, or passed to anyone else, whatever the clocks do. Otherwise Holding, and so
// [DB.Update], fails with [ErrLockLost].
func (tx *Tx) Holding(lock *Lock) error {
	if err := tx.enter(); err != nil {
		return err
	}
	k, err := tx.use(lock.key)
	if err != nil {
		return err
	}
	// What counts is the stored cell, even if the transaction has written the key.
	write := k.write
	k.write = cell.Op{}
	err = tx.load(lock.key)
	if k.write = write; err == nil {
		tx.resolveAdds(k)
	}
	if err == nil && k.seen.Version != uint64(lock.token) {
		err = lock.lost()
	}
	return tx.fail(cmp.Or(err, tx.err))
}
