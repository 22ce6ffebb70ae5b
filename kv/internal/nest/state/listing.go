package state

import (
	"errors"
	"math"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A Listing makes one page of a snapshot. It has the cells that live in the nest, guests
// included, whether they are locked or overdue or not. A value that is larger than Budget is
// Withheld.
type Listing struct {
	Query  cell.Query
	Pin    uint64 // Zero lists the nest as it is now.
	Rows   int    // About how many rows are visited at most.
	Budget int    // About how many bytes the page may have.

	Page cell.Page
	// Full says that the page has as many items or bytes as it may.
	Full bool
	// Soonest is the earliest expiry of the cells that were visited, or math.MaxInt64.
	Soonest int64
	// Counted adds up the records that were visited.
	Counted Meta

	nest           ident.Nest
	records, saved *store.Span
	visits, room   int
	err            error
}

type savedRow struct {
	key   string
	value []byte
}

// FetchListing reads the rows for List. It may wait for the disk, and is safe beside any other method.
func (s *State) FetchListing(l *Listing) {
	l.records = s.fetchRows(Records, &l.Query, l.Query.Range, l.Rows, l.Budget)
	if l.Pin != 0 {
		l.saved = s.fetchRows(Saved, &l.Query, savedRange(l.Pin, l.Query.Range), l.Rows, l.Budget)
	}
}

// List fills the listing's page. It reports false if what was fetched is out of date.
func (s *State) List(l *Listing) (current bool, err error) {
	l.Page, l.Full, l.Soonest, l.Counted = cell.Page{}, false, math.MaxInt64, Meta{}
	l.nest, l.visits, l.room, l.err = s.nest, l.Rows, l.Budget, nil
	saved, edge, current, err := s.savedRows(l)
	if err != nil || !current {
		return current, err
	}
	q, keys := &l.Query, l.Query.Upto(edge)
	next, current, err := s.table.RangeSpan(l.records, func(key string, b []byte) bool {
		for ; len(saved) > 0 && q.Compare(saved[0].key, key) < 0; saved = saved[1:] {
			if !l.visit(saved[0].key, saved[0].value) {
				return false
			}
		}
		if len(saved) > 0 && saved[0].key == key {
			b, saved = saved[0].value, saved[1:]
		}
		return (edge == "" || keys.Contains(key)) && l.visit(key, b)
	})
	if err != nil || l.err != nil || !current || l.Page.Next != "" {
		return current, errors.Join(err, l.err)
	}
	l.Page.Next = q.Nearer(edge, next)
	keys = q.Upto(l.Page.Next)
	for _, row := range saved {
		if !keys.Contains(row.key) || !l.visit(row.key, row.value) {
			break
		}
	}
	l.Full = l.isFull()
	return true, l.err
}

// savedRows returns the first records that the listing's pin has saved, and the edge of the rest.
func (s *State) savedRows(l *Listing) (rows []savedRow, edge string, current bool, err error) {
	if l.Pin == 0 {
		return nil, "", true, nil
	}
	stop := ""
	edge, current, err = s.table.RangeSpan(l.saved, func(row string, value []byte) bool {
		if len(rows) == l.Rows {
			stop = l.Query.Edge(row)
			return false
		}
		rows = append(rows, savedRow{row[savedPrefix:], value})
		return true
	})
	if edge = max(edge, stop); edge != "" {
		edge = edge[savedPrefix:]
	}
	return rows, edge, current, err
}

func (l *Listing) isFull() bool {
	return l.Query.Step != cell.ScanCount && (l.room <= 0 || len(l.Page.Items) >= l.Query.Limit)
}

// visit takes the record at key, which is empty if there is none, and reports whether to go on.
func (l *Listing) visit(key string, b []byte) bool {
	if l.Full = l.isFull(); l.Full || l.visits == 0 {
		l.Page.Next = l.Query.Edge(key)
		return false
	}
	if l.visits--; len(b) == 0 || l.Query.Keys().InHole(key) {
		return true
	}
	rec, err := DecodeRecord(key, b)
	l.Counted.account(key, rec, +1)
	if rec.Expires > 0 { // That of a user's lock is negative.
		l.Soonest = min(l.Soonest, rec.Expires)
	}
	switch {
	case rec.Kind != Live:
		l.err = err
	case l.Query.Step == cell.ScanCount:
		l.Page.Count++
	default:
		l.add(key, rec.Cell)
	}
	return err == nil
}

func (l *Listing) add(key string, c cell.Cell) {
	if l.Page.Items == nil {
		l.Page.Items = make([]cell.Item, 0, min(l.Query.Limit, l.records.Len()))
	}
	l.Page.Items = append(l.Page.Items, cell.Item{Key: key, Result: cell.Result{Cell: c}})
	item := &l.Page.Items[len(l.Page.Items)-1]
	if l.Query.KeysOnly {
		item.Value = nil
	}
	size := len(item.Value)
	if l.room -= len(key) + size; size > l.Budget {
		item.Status, item.Value, item.Number, item.Nest = cell.Withheld, nil, int64(size), l.nest
	}
}
