package kv

import (
	"context"
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

// DeleteRange deletes every key in r, and returns how many there were. The zero
// Range is the whole database.
//
// The keys go at one moment, however many they are: nobody sees some of them gone
// and others not. None is sent to the caller. Like any write, the call is applied at
// most once, and has its true result through failovers unless ctx ends first.
//
// It takes time in proportion to the keys, and other calls for keys in r wait
// meanwhile. The keepers first count the keys, and then free their space. If ctx ends
// during the count, nothing is deleted; if it ends later, the keepers finish by themselves.
func (db *DB) DeleteRange(ctx context.Context, r Range) (int, error) { return db.DeleteRanges(ctx, r) }

// DeleteRanges is [DB.DeleteRange] for up to [MaxTxRanges] ranges, which all go at the same moment.
func (db *DB) DeleteRanges(ctx context.Context, rs ...Range) (int, error) {
	ranges := &cell.Ranges{Deletes: true}
	for _, r := range rs {
		ranges.Keys = append(ranges.Keys, r.bounded())
	}
	if ranges.Keys = cell.Union(ranges.Keys); len(ranges.Keys) == 0 {
		return 0, db.Err()
	}
	if err := ranges.Validate(nil); err != nil {
		return 0, err
	}
	var loop retry.Loop
	for loop.Next(ctx, db.life, nil) {
		deleted, err := db.service.CommitRanges(ctx, nil, ranges, 0)
		if !errors.Is(err, ErrConflict) {
			return deleted, err
		}
		loop.BackOff(errNotApplied)
	}
	return 0, loop.Err()
}

var errNotApplied = errors.New("the call was lost on its way, and not applied")
