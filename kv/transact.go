package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// Update runs fn as a strictly serializable transaction over any keys, and
// commits its writes if it returns nil.
//
// fn is run again whenever another writer gets in its way, so it should have no
// effect but through tx. A run that is thrown away may have seen a mix of states, but
// nothing comes of that: fn's error or panic reaches the caller only once its reads are
// known to have been consistent, and a long run is checked on its way.
//
// After a conflict, transactions on the same keys take turns, oldest first, from whichever
// node or client. A turn ends after three quarters of [Config.Lease], so a slower fn may never
// get past busy writers. If conflicts last until ctx ends, the error is [ErrConflict].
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
	var lost lostRun
	start, interval, conflicts := time.Now(), firstValidation, 0
	for loop.Next(ctx, db.life, nil) {
		tx := &Tx{ctx: ctx, db: db, writable: writable, keys: map[string]*txKey{}, interval: interval}
		fnErr, err := tx.runAfter(lost, start, fn)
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
		lost = lostRun{}
		if lost.ops, lost.writes = tx.ops(fnErr == nil); len(tx.ranges) > 0 {
			lost.hull = new(tx.hull())
		}
		if tx.turn == 0 && conflicts > 1 {
			loop.BackOff(err)
		}
	}
	if conflicts == 0 || errors.Is(loop.Stopped(), ErrClosed) {
		return loop.Err()
	}
	return fmt.Errorf("%w, %d times (%w)", ErrConflict, conflicts, loop.Stopped())
}

// A lostRun describes a run that has met a conflict.
type lostRun struct {
	ops    []cell.Op
	writes bool
	hull   *cell.Range // Covers all that it read. Nil unless it scanned.
}

// runAfter is run for a transaction that began at start, and may have lost a run. A writer then
// waits for its turn at that run's keys. A reader fetches them, or takes a snapshot if it scans.
func (tx *Tx) runAfter(lost lostRun, start time.Time, fn func(*Tx) error) (fnErr, err error) {
	asks := make([]cell.Op, len(lost.ops))
	for i, op := range lost.ops {
		if asks[i] = (cell.Op{Action: cell.Fetch, Key: op.Key}); op.If == cell.Always {
			asks[i].Action = cell.Check // The run has not read the key.
		}
	}
	// What cannot be had here, the run reads as usual, and so meets any error that lasts.
	var results []cell.Result
	switch {
	case lost.writes:
		turn, _ := front.AwaitTurn(tx.ctx, tx.db.service, start, asks)
		defer turn.Release()
		tx.turn, tx.pastSnapshot, results = turn.ID, true, turn.Results
	case lost.hull != nil:
		defer tx.freeze(*lost.hull)()
	case len(asks) > 0:
		// Reading under locks needs no validation, so busy writers cannot starve even a slow reader.
		results, _ = tx.db.service.Commit(tx.ctx, asks, 0)
	}
	if len(results) > 0 {
		tx.readAhead = make(map[string]cell.Cell, len(results))
	}
	for i, res := range results {
		if res.Status == cell.OK || res.Status == cell.Absent {
			tx.readAhead[asks[i].Key] = res.Cell
		}
	}
	tx.validateAt = time.Now().Add(tx.interval)
	return tx.run(fn)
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
		return nil, tx.commit(ops, tx.turn)
	}
	err = cmp.Or(tx.checkReads(), tx.err)
	if err == nil && fnErr == nil {
		tx.db.service.CountReadOnly()
	}
	return fnErr, err
}

// checkReads returns nil if all that a run has seen was true at one moment. A run that
// broke a rule, or failed an add, may have done so because it was not, so its reads are validated too.
func (tx *Tx) checkReads() error {
	fromReads := []error{ErrInvalid, ErrTooLarge, ErrConditionFailed, ErrNotInteger, ErrOverflow}
	if tx.err == nil || slices.ContainsFunc(fromReads, func(kind error) bool { return errors.Is(tx.err, kind) }) {
		return tx.validate()
	}
	return tx.err
}
