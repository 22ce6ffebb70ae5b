package state

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// MayHaveOverdue reports whether a cell may be overdue at the wall time now.
func (s *State) MayHaveOverdue(now int64) bool { return now >= s.earliestExpiry }

// FetchDeadlines reads the earliest deadlines for Overdue. It may wait for the disk, and is
// safe beside any other method.
func (s *State) FetchDeadlines(limit int) *store.Span {
	return s.table.FetchSpan(Deadlines, "", firstUserLock, limit, math.MaxInt)
}

// Overdue returns an Expire op for at most limit of the cells in deadlines whose time has
// passed at the wall time now. It returns none if the span is out of date.
func (s *State) Overdue(deadlines *store.Span, now int64, limit int) ([]cell.Op, error) {
	var ops []cell.Op
	soonest := int64(math.MaxInt64)
	next, current, err := s.table.RangeSpan(deadlines, func(entry string, _ []byte) bool {
		expires, key := splitDeadlineKey(entry)
		soonest = min(soonest, expires)
		if expires <= now {
			ops = append(ops, ExpireOp(key, expires))
		}
		return expires <= now && len(ops) < limit
	})
	if next != "" {
		expires, _ := splitDeadlineKey(next)
		soonest = min(soonest, expires)
	}
	if current && err == nil {
		s.earliestExpiry = soonest
	}
	return ops, err
}

// An OverdueSearch walks the deadlines that have passed at one time, for the keys of one range.
type OverdueSearch struct {
	Keys cell.Range
	Wall int64
	Done bool
	next string
}

// FetchOverdue reads the next deadlines for NextOverdue. It may wait for the disk, and is safe
// beside any other method.
func (s *State) FetchOverdue(search OverdueSearch, limit int) *store.Span {
	return s.table.FetchSpan(Deadlines, search.next, DeadlineKey(search.Wall+1, ""), limit, math.MaxInt)
}

// NextOverdue returns an Expire op for at most limit of the cells that the search finds in
// deadlines, and the rest of the search. If the span is out of date, the search gets no further.
func (s *State) NextOverdue(deadlines *store.Span, search OverdueSearch, limit int) (ops []cell.Op, rest OverdueSearch, err error) {
	var stop string
	next, current, err := s.table.RangeSpan(deadlines, func(entry string, _ []byte) bool {
		if len(ops) == limit {
			stop = entry
			return false
		}
		if expires, key := splitDeadlineKey(entry); search.Keys.Contains(key) {
			ops = append(ops, ExpireOp(key, expires))
		}
		return true
	})
	if current {
		search.next = cmp.Or(stop, next)
		search.Done = search.next == ""
	}
	return ops, search, err
}

func splitDeadlineKey(entry string) (expires int64, key string) {
	return int64(binary.BigEndian.Uint64([]byte(entry[:8]))), entry[8:]
}

// ExpireOp returns the op that removes the cell at key, if that still has this
// deadline and the entry's time is past it.
func ExpireOp(key string, expires int64) cell.Op {
	return cell.Op{Action: cell.Expire, Key: key, Cell: cell.Cell{Expires: expires}}
}
