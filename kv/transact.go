package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

// Update runs fn as a strictly serializable transaction over any keys, and
// commits its writes if it returns nil.
//
// fn is run again whenever another writer gets in its way, so it should have no
// effect but through tx. A run that is thrown away may have seen a mix of states, but
// nothing comes of that: fn's error or panic reaches the caller only once its reads are
// known to have been consistent, and a long run is checked on its way. If conflicts last
// until ctx ends, the error is [ErrConflict].
func (db *DB) Update(ctx context.Context, fn func(tx *Tx) error) error {
	return db.transact(ctx, true, fn)
}

// View is [DB.Update] for a function that only reads. When it returns nil, all
// that the last run of fn read was true at one moment.
func (db *DB) View(ctx context.Context, fn func(tx *Tx) error) error {
	return db.transact(ctx, false, fn)
}

var errTxOver = fmt.Errorf("%w: the transaction has ended", ErrInvalid)

// firstValidation is how long a run lasts before its reads are validated on the way.
const firstValidation = 100 * time.Millisecond

func (db *DB) transact(ctx context.Context, writable bool, fn func(*Tx) error) error {
	var loop retry.Loop
	var snapshotOf []cell.Op // The reads of a read-only run that met a conflict.
	var leaveQueue func()
	interval, conflicts := firstValidation, 0
	for loop.Next(ctx, db.life, nil) {
		tx := &Tx{ctx: ctx, db: db, writable: writable, keys: map[string]*txKey{}, snapshot: db.fetch(ctx, snapshotOf)}
		tx.interval, tx.validateAt = interval, time.Now().Add(interval)
		fnErr, err := tx.run(fn)
		switch {
		case errors.Is(err, ErrConflict):
		case err == nil || errors.Is(fnErr, err): // fn's error may add to err.
			return fnErr
		case conflicts > 0 && errors.Is(err, ErrUnavailable) && errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%w, %d times, and then: %w", ErrConflict, conflicts, err)
		default:
			return err
		}

		conflicts++
		interval = tx.interval // Each run gets further than the last before it is stopped.
		ops, writes := tx.ops(fnErr == nil)
		if snapshotOf = nil; !writes {
			snapshotOf = ops
		}
		if writes && leaveQueue == nil {
			leaveQueue = db.conflicts.wait(ctx, ops)
			defer leaveQueue()
		} else if writes || conflicts > 1 {
			loop.BackOff(err)
		}
	}
	if conflicts == 0 || errors.Is(loop.Stopped(), ErrClosed) {
		return loop.Err()
	}
	return fmt.Errorf("%w, %d times (%w)", ErrConflict, conflicts, loop.Stopped())
}

// run calls fn once, and commits what it wrote if it returned nil. It returns fn's error
// and its own. If its own is ErrConflict, the run is void.
func (tx *Tx) run(fn func(*Tx) error) (fnErr, err error) {
	returned := false
	defer func() {
		// Without a call of recover, a panic goes on with its stack intact.
		if !returned {
			if err = tx.checkReads(); err != nil {
				err = fmt.Errorf("%w; the function panicked: %v", err, recover())
			}
		}
		tx.err = errTxOver
	}()
	fnErr = fn(tx)
	returned = true
	if ops, writes := tx.ops(true); writes && fnErr == nil && tx.err == nil {
		_, err = tx.db.service.Commit(tx.ctx, ops)
		return nil, err
	}
	err = cmp.Or(tx.checkReads(), tx.err)
	if err == nil && fnErr == nil {
		tx.db.service.CountReadOnly()
	}
	return fnErr, err
}

// checkReads returns nil if all that a run has seen was true at one moment. A run that
// broke a rule may have done so because it was not, so its reads are validated too.
func (tx *Tx) checkReads() error {
	if tx.err == nil || errors.Is(tx.err, ErrInvalid) || errors.Is(tx.err, ErrTooLarge) {
		return tx.validate()
	}
	return tx.err
}

// fetch reads the keys of a run that has failed to validate, together and under
// locks, so that busy writers cannot starve a reader. What it cannot get, the
// next run reads as usual.
func (db *DB) fetch(ctx context.Context, checks []cell.Op) map[string]cell.Cell {
	if len(checks) == 0 {
		return nil
	}
	ops := make([]cell.Op, len(checks))
	for i := range checks {
		ops[i] = cell.Op{Action: cell.Fetch, Key: checks[i].Key}
	}
	results, _ := db.service.Commit(ctx, ops)
	snapshot := make(map[string]cell.Cell, len(results))
	for i, res := range results {
		if res.Status != cell.Withheld {
			snapshot[ops[i].Key] = res.Cell
		}
	}
	return snapshot
}

// conflictQueues line up those of a DB's transactions that have met a conflict on the
// same key, so that they stop undoing each other. They decide only who tries next.
type conflictQueues struct {
	once   sync.Once
	queues [256]chan struct{}
}

// maxTurnWait keeps a slow function, or one that starts a transaction of its own,
// from holding up its queue.
const maxTurnWait = time.Second

// wait returns when it is the turn of a transaction with these ops. The caller
// calls leave when it has ended.
func (t *conflictQueues) wait(ctx context.Context, ops []cell.Op) (leave func()) {
	t.once.Do(func() {
		for i := range t.queues {
			t.queues[i] = make(chan struct{}, 1)
		}
	})
	// Its queue is that of the first key that it both read and wrote, if any.
	i := max(0, slices.IndexFunc(ops, func(op cell.Op) bool { return op.If != cell.Always && op.Action != cell.Check }))
	queue := t.queues[ident.Home(ops[i].Key, len(t.queues))]
	select {
	case queue <- struct{}{}:
		return func() { <-queue }
	case <-time.After(maxTurnWait):
	case <-ctx.Done():
	}
	return func() {}
}
