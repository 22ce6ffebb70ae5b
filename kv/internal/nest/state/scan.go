package state

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// FetchScan reads the records for one page of Scan. It may wait for the disk, and is safe
// beside any other method.
func (s *State) FetchScan(q cell.Query, budget int) *store.Span {
	return s.fetchRows(Records, &q, q.Range, q.Limit+1, budget)
}

// fetchRows reads some of the rows in keys, in the order of q.
func (s *State) fetchRows(space store.Space, q *cell.Query, keys cell.Range, rows, budget int) *store.Span {
	const mostBytes = 4 << 20 // Values that are not wanted are read all the same.
	if q.KeysOnly {
		budget = mostBytes
	}
	if q.Reverse {
		return s.table.FetchReverse(space, keys.Start, keys.End, rows, budget)
	}
	return s.table.FetchSpan(space, keys.Start, keys.End, rows, budget)
}

// Scan lists the keys in span of which this nest is home, with values of about budget bytes
// in all. An item whose status is not OK has yet to be read on its own: it is away, locked,
// overdue at the wall time now, or too large. Scan reports false if span is out of date.
func (s *State) Scan(span *store.Span, q cell.Query, budget int, now int64) (page cell.Page, current bool, err error) {
	var bad error
	room := budget
	visits := 4*q.Limit + 64 // Guests count too, so that one page's work is bounded.
	next, current, err := s.table.RangeSpan(span, func(key string, b []byte) bool {
		if visits--; visits < 0 || room <= 0 || len(page.Items) >= q.Limit {
			page.Next = q.Edge(key)
			return false
		}
		if !s.IsHome(key) {
			return true
		}
		var rec Record
		if rec, bad = DecodeRecord(key, b); bad != nil {
			return false
		}
		item := cell.Item{Key: key}
		switch {
		case rec.Kind == Trail:
			item.Status, item.Nest = cell.Elsewhere, rec.Nest
		case s.IsLocked(key) || rec.Overdue(now):
			item.Status = cell.Locked
		case q.KeysOnly:
			item.Version, item.Expires = rec.Version, rec.Expires
		case len(rec.Value) > room:
			item.Status = cell.Withheld
		default:
			item.Cell = rec.Cell
		}
		room -= len(key) + len(item.Value)
		page.Items = append(page.Items, item)
		return true
	})
	if err = errors.Join(err, bad); err != nil || !current {
		return cell.Page{}, current, err
	}
	page.Next = cmp.Or(page.Next, next)
	s.addLockedAbsent(&page, q, budget)
	return page, true, nil
}

// addLockedAbsent lists the keys that a transaction may already have created
// elsewhere than in this replica's table. If they make the page too long, it
// ends earlier.
func (s *State) addLockedAbsent(page *cell.Page, q cell.Query, budget int) {
	q.Range = q.Upto(page.Next)
	byKey := func(a, b cell.Item) int { return q.Compare(a.Key, b.Key) }
	listed := len(page.Items)
	for key := range s.locks {
		if !q.Contains(key) || !s.IsHome(key) {
			continue
		}
		item := cell.Item{Key: key, Result: cell.Result{Status: cell.Locked}}
		if _, found := slices.BinarySearchFunc(page.Items[:listed], item, byKey); !found {
			page.Items = append(page.Items, item)
		}
	}
	if len(page.Items) == listed {
		return
	}
	slices.SortFunc(page.Items, byKey)
	for i, item := range page.Items {
		if i >= q.Limit || budget <= 0 {
			page.Truncate(&q, i)
			return
		}
		budget -= len(item.Key) + len(item.Value)
	}
}

// FetchGuests reads, for Guests, about limit of the keys that live here away from home. It
// may wait for the disk, and is safe beside any other method.
func (s *State) FetchGuests(start string, limit int) *store.Span {
	return s.table.FetchSpan(Guests, start, "", limit, math.MaxInt)
}

// Guests returns the keys in span, and where the next span starts if there is one. It
// reports false if span is out of date.
func (s *State) Guests(span *store.Span) (keys []string, next string, current bool, err error) {
	next, current, err = s.table.RangeSpan(span, func(key string, _ []byte) bool {
		keys = append(keys, key)
		return true
	})
	return keys, next, current, err
}
