package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// Batch applies many writes that share round trips and syncs. Those of one key
// are applied in order, but the batch is not atomic. If an op is malformed or too
// large, none is applied.
//
// There is always a Result for each op, and the error is nil if none of them has one.
// Otherwise it says what may be done about the batch as a whole:
//
//   - [ErrUnavailable]: no op was applied, so the batch may be sent again.
//   - [ErrUnknownOutcome]: some ops did not get through, and others were or may be
//     applied. The results say which.
//
// It also matches the error of the first op that failed, such as [ErrConditionFailed].
func (db *DB) Batch(ctx context.Context, ops []Op) ([]Result, error) {
	results := make([]Result, len(ops))
	plain := make([]cell.Op, len(ops))
	for i, op := range ops {
		if op.err == nil && op.op.Action == 0 {
			op.err = fmt.Errorf("%w: an Op must come from PutOp, DeleteOp or AddOp", ErrInvalid)
		}
		if op.err != nil {
			err := fmt.Errorf("op %d of the batch: %w", i, op.err)
			failAll(results, err)
			return results, err
		}
		plain[i] = op.op
	}
	var undelivered error // The first error that is no keeper's answer about its op.
	for done := 0; done < len(ops); {
		part := plain[done:]
		part = part[:front.Fit(len(part), func(i int) int { return part[i].Size() })]
		stalled := false
		written := db.service.Write(ctx, part)
		for i := range written {
			res := &written[i]
			results[done+i] = newResult(&part[i], res)
			stalled = stalled || res.Status == cell.InDoubt || errors.Is(res.Err, ErrUnavailable)
			if undelivered == nil {
				undelivered = res.Err
			}
		}
		done += len(part)
		if stalled {
			// A later write could overtake one that is in doubt, so none is sent.
			failAll(results[done:], fmt.Errorf("%w: not sent, because an earlier write of the batch did not get through", ErrUnavailable))
			break
		}
	}
	return results, batchError(results, undelivered)
}

// batchError returns the error of a whole batch, as [DB.Batch] describes it.
func batchError(results []Result, undelivered error) error {
	first := slices.IndexFunc(results, func(res Result) bool { return res.Err != nil })
	if first < 0 {
		return nil
	}
	err := results[first].Err
	if undelivered == nil {
		return err
	}
	if !errors.Is(err, undelivered) {
		err = fmt.Errorf("%w; and %w", err, undelivered)
	}
	applied, inDoubt := 0, 0
	for _, res := range results {
		if res.Err == nil {
			applied++
		} else if errors.Is(res.Err, ErrUnknownOutcome) {
			inDoubt++
		}
	}
	if applied+inDoubt == 0 {
		return err
	}
	return fault.Partial(fmt.Errorf("of %d writes, %d were applied and %d may be: %w", len(results), applied, inDoubt, err))
}

func failAll(results []Result, err error) {
	for i := range results {
		results[i].Err = err
	}
}
