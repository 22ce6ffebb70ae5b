package kv

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// A frozenRange is a snapshot for a transaction that scans and does not write, once it has met a
// conflict. What it reads there needs no validation, so busy writers cannot starve it.
type frozenRange struct {
	keys     cell.Range
	snapshot cell.Snapshot
}

// covers reports false if f is nil.
func (f *frozenRange) covers(keys cell.Range) bool { return f != nil && f.keys.Covers(keys) }

func onlyKey(key string) cell.Range { return cell.Range{Start: key, End: cell.After(key)} }

// hull returns the least range that covers all that a run with scans has asked for, and what was frozen for it.
func (tx *Tx) hull() cell.Range {
	hull := tx.ranges[0].asked
	for _, r := range tx.ranges {
		hull = hull.Hull(r.asked)
	}
	for _, key := range tx.order {
		hull = hull.Hull(onlyKey(key))
	}
	if tx.frozen != nil {
		hull = hull.Hull(tx.frozen.keys)
	}
	return hull
}

// freeze takes a snapshot of keys, and returns the function that ends it. If that fails, the run
// reads as usual, and so meets any error that lasts.
func (tx *Tx) freeze(keys cell.Range) (end func()) {
	page, err := tx.db.service.Scan(tx.ctx, cell.Query{Range: keys, Step: cell.ScanPin})
	if err != nil {
		return func() {}
	}
	tx.frozen = &frozenRange{keys, page.Snapshot}
	return front.KeepSnapshot(tx.ctx, tx.db.service, page.Snapshot)
}

// readFrozen reads those of keys that are frozen, and returns the others. The keys are in order.
func (tx *Tx) readFrozen(keys []string) (others []string, err error) {
	if tx.frozen == nil {
		return keys, nil
	}
	var wanted []string
	for _, key := range keys {
		if tx.frozen.keys.Contains(key) {
			wanted = append(wanted, key)
		} else {
			others = append(others, key)
		}
	}
	// A page begins at the next wanted key, and has several of them if they lie close together.
	for len(wanted) > 0 {
		span := onlyKey(wanted[0]).Hull(onlyKey(wanted[len(wanted)-1]))
		q := cell.Query{Range: span, Step: cell.ScanPinned, Snapshot: tx.frozen.snapshot, Limit: min(len(wanted), 256)}
		page, err := tx.db.service.Scan(tx.ctx, q)
		for ; err == nil && len(wanted) > 0 && q.Upto(page.Next).Contains(wanted[0]); wanted = wanted[1:] {
			var found cell.Cell
			if i := slices.IndexFunc(page.Items, func(item cell.Item) bool { return item.Key == wanted[0] }); i >= 0 {
				found = page.Items[i].Cell
			}
			tx.noteRead(wanted[0], found)
		}
		if err != nil {
			return nil, err
		}
	}
	return others, nil
}
