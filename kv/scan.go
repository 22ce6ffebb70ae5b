package kv

import (
	"context"
	"iter"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// Scan returns the cells in r, in byte order or with [Reverse] against it. An error
// is the last thing that it yields.
//
// A scan is a snapshot: it shows the whole cluster as it was at one moment between
// the start of the loop and the first cell. It has every write that was acknowledged
// before, and no part of a transaction without the rest. It survives failovers, may
// last for hours, and holds nobody up after its first cell, so the loop may write.
//
// To take the snapshot, writes to r wait for a few round trips. While a long scan
// runs, each nest keeps the old values of the keys that change ahead of it. Past
// 1 GiB of those, the scan fails with [ErrSnapshotGone]. Give a [Limit] if you want
// only a few cells: a scan of up to about a thousand keeps nothing.
func (db *DB) Scan(ctx context.Context, r Range, opts ...ScanOption) iter.Seq2[Cell, error] {
	q := newQuery(r, opts)
	return func(yield func(Cell, error) bool) {
		err := front.Pages(ctx, db.service, q, func(items []cell.Item) bool {
			for i := range items {
				if !yield(scannedCell(&items[i], q.KeysOnly), nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(Cell{}, err)
		}
	}
}

func newQuery(r Range, opts []ScanOption) cell.Query {
	q := cell.Query{Range: r.bounded(), Step: cell.ScanFirst}
	for _, o := range opts {
		q.Limit = max(q.Limit, o.limit)
		q.KeysOnly, q.Reverse = q.KeysOnly || o.keysOnly, q.Reverse || o.reverse
		if o.noSnapshot {
			q.Step = cell.ScanLive
		}
	}
	return q
}

func scannedCell(item *cell.Item, keysOnly bool) Cell {
	c := Cell{Key: item.Key, Version: Version(item.Version), Expires: expiryTime(item.Expires)}
	if !keysOnly {
		c.Value = cloneValue(item.Value)
	}
	return c
}

// Count returns how many keys r has, at one moment, as [DB.Scan] would find them.
// The keepers count where the keys are, in time proportional to their number.
func (db *DB) Count(ctx context.Context, r Range) (int, error) {
	page, err := db.service.Scan(ctx, cell.Query{Range: r.bounded(), Step: cell.ScanCount})
	return page.Count, err
}
