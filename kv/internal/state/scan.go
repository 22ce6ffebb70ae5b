package state

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/cell"
)

// Scan lists the keys in q of which this nest is home, with values of about
// budget bytes in all. An item whose status is not OK has yet to be read on its
// own: it is away, locked, overdue at the wall time now, or too large.
func (s *State) Scan(q cell.Query, budget int, now int64) (cell.Page, error) {
	var page cell.Page
	var bad error
	visits := 4*q.Limit + 64 // Guests count too, so that one page's work is bounded.
	err := s.table.Range(Records, q.Start, q.End, func(key string, b []byte) bool {
		if visits--; visits < 0 || budget <= 0 || len(page.Items) >= q.Limit {
			page.Next = key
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
		case len(rec.Value) > budget:
			item.Status = cell.Withheld
		default:
			item.Cell = rec.Cell
			item.Value = bytes.Clone(rec.Value)
		}
		budget -= len(key) + len(item.Value)
		page.Items = append(page.Items, item)
		return true
	})
	if err = errors.Join(err, bad); err != nil {
		return cell.Page{}, err
	}
	s.addLockedAbsent(&page, q.Range)
	return page, nil
}

// addLockedAbsent lists the keys that a transaction may already have created
// elsewhere than in this replica's table.
func (s *State) addLockedAbsent(page *cell.Page, r cell.Range) {
	if page.Next != "" {
		r.End = page.Next
	}
	for key := range s.locks {
		if !r.Contains(key) || !s.IsHome(key) {
			continue
		}
		at, found := slices.BinarySearchFunc(page.Items, key, func(it cell.Item, key string) int {
			return strings.Compare(it.Key, key)
		})
		if !found {
			page.Items = slices.Insert(page.Items, at, cell.Item{Key: key, Result: cell.Result{Status: cell.Locked}})
		}
	}
}

// GuestsFrom returns up to limit of the keys that live here away from home,
// starting at start.
func (s *State) GuestsFrom(start string, limit int) ([]string, error) {
	var keys []string
	err := s.table.Range(Guests, start, "", func(key string, _ []byte) bool {
		keys = append(keys, key)
		return len(keys) < limit
	})
	return keys, err
}
