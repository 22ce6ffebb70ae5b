package kv

import (
	"context"
	"iter"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// firstPage is small, for callers who stop early. Later pages grow.
const firstPage = 256

// Scan returns the cells in r, in byte order, a page at a time. An error is the
// last thing that it yields.
//
// A key that exists throughout the scan appears exactly once, with a value that
// was current at some moment of it. The scan is not a snapshot, and holds
// nothing open between pages, so the loop may write.
func (db *DB) Scan(ctx context.Context, r Range, opts ...ScanOption) iter.Seq2[Cell, error] {
	var all ScanOption
	for _, o := range opts {
		all.limit = max(all.limit, o.limit)
		all.keysOnly = all.keysOnly || o.keysOnly
	}
	return func(yield func(Cell, error) bool) {
		q := cell.Query{Range: r.bounded(), Limit: firstPage, KeysOnly: all.keysOnly}
		for seen := 0; ; {
			if all.limit > 0 {
				q.Limit = min(all.limit-seen, cell.MaxPage)
			}
			page, err := db.service.Scan(ctx, q)
			if err != nil {
				yield(Cell{}, err)
				return
			}
			for _, item := range page.Items {
				c := newCell(item.Key, item.Cell)
				if all.keysOnly {
					c.Value = nil
				}
				if seen++; !yield(c, nil) || seen == all.limit {
					return
				}
			}
			if page.Next == "" {
				return
			}
			q.Start, q.Limit = page.Next, min(4*q.Limit, cell.MaxPage)
		}
	}
}

// Count returns how many keys a scan of r finds. It takes time in proportion.
func (db *DB) Count(ctx context.Context, r Range) (int, error) {
	n := 0
	for _, err := range db.Scan(ctx, r, KeysOnly()) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}
