package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// Update runs fn as a strictly serializable transaction over any keys, and
// commits its writes if it returns nil.
//
// fn is run again whenever another writer gets in its way, so it should have no
// effect but through tx. A run that is thrown away may have seen a mix of states;
// so even fn's own error is returned only once its reads are known to have been
// consistent. If conflicts last until ctx ends, the error is [ErrConflict].
func (db *DB) Update(ctx context.Context, fn func(tx *Tx) error) error {
	return db.transact(ctx, true, fn)
}

// View is [DB.Update] for a function that only reads. When it returns nil, all
// that the last run of fn read was true at one moment.
func (db *DB) View(ctx context.Context, fn func(tx *Tx) error) error {
	return db.transact(ctx, false, fn)
}

var errTxOver = fmt.Errorf("%w: the transaction has ended", ErrInvalid)

func (db *DB) transact(ctx context.Context, writable bool, fn func(*Tx) error) error {
	var backoff retry.Backoff
	var snapshot map[string]cell.Cell
	var leave func()
	for conflicts := 0; ; conflicts++ {
		tx := &Tx{ctx: ctx, service: db.service, writable: writable, slots: map[string]*slot{}, snapshot: snapshot}
		own := fn(tx)
		failed := tx.failed
		tx.failed = errTxOver
		ops, writes := tx.ops(own == nil)
		err := failed
		switch {
		case failed != nil:
		case writes:
			_, err = db.service.Commit(ctx, ops)
		case tx.strayed && len(ops) > 1:
			err = db.validate(ctx, ops)
		}

		switch {
		case err == nil:
			return own
		case errors.Is(own, err):
			return own // It says the same, with more to it.
		case conflicts > 0 && errors.Is(err, ErrUnavailable) && errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%w, %d times, and then: %w", ErrConflict, conflicts, err)
		case !errors.Is(err, ErrConflict):
			return err
		}
		if writes && leave == nil {
			leave = db.turns.wait(ctx, ops)
			defer leave()
			continue
		}
		if writes || conflicts > 0 {
			if err := backoff.Wait(ctx, db.life, nil); errors.Is(err, ErrClosed) {
				return err
			} else if err != nil {
				return fmt.Errorf("%w, %d times (%w)", ErrConflict, conflicts+1, err)
			}
		}
		if snapshot = nil; !writes {
			snapshot = db.fetch(ctx, ops)
		}
	}
}

// validate returns ErrConflict unless the reads behind checks were all true at
// one moment. Versions only grow, so finding the same ones again proves that;
// but an absent key may have come and gone, and has to be locked.
func (db *DB) validate(ctx context.Context, checks []cell.Op) error {
	if slices.ContainsFunc(checks, func(op cell.Op) bool { return op.Version == 0 }) {
		_, err := db.service.Commit(ctx, checks)
		return err
	}
	keys := make([]string, len(checks))
	for i := range checks {
		keys[i] = checks[i].Key
	}
	i, same := 0, true
	err := front.ReadAll(ctx, db.service, keys, true, func(_ string, c cell.Cell) {
		same = same && c.Version == checks[i].Version
		i++
	})
	if err == nil && !same {
		return ErrConflict
	}
	return err
}

// fetch reads the keys of a run that has failed to validate, together and under
// locks, so that busy writers cannot starve a reader. What it cannot get, the
// next run reads as usual.
func (db *DB) fetch(ctx context.Context, checks []cell.Op) map[string]cell.Cell {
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

// turns lines up those of a DB's transactions that have met a conflict on the
// same key, so that they stop undoing each other. It decides only who tries next.
type turns struct {
	once  sync.Once
	lines [256]chan struct{}
}

// maxTurnWait keeps a slow function, or one that starts a transaction of its own,
// from holding up the line.
const maxTurnWait = time.Second

// wait returns when it is the turn of a transaction with these ops. The caller
// calls leave when it has ended.
func (t *turns) wait(ctx context.Context, ops []cell.Op) (leave func()) {
	t.once.Do(func() {
		for i := range t.lines {
			t.lines[i] = make(chan struct{}, 1)
		}
	})
	// Its line is that of the first key that it both read and wrote, if any.
	i := max(0, slices.IndexFunc(ops, func(op cell.Op) bool { return op.If != cell.Always && op.Action != cell.Check }))
	line := t.lines[ident.Home(ops[i].Key, len(t.lines))]
	select {
	case line <- struct{}{}:
		return func() { <-line }
	case <-time.After(maxTurnWait):
	case <-ctx.Done():
	}
	return func() {}
}
