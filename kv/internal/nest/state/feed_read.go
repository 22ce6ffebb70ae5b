package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

const (
	// laneBytes is about how much of each lane is read for one page.
	laneBytes = 512 << 10
	// changePageBytes bounds a page, which has at least one event. Only a large commit reaches it.
	changePageBytes = 4 << 20
)

// A changeRow is a row of the space Changes.
type changeRow struct {
	key     string
	version uint64 // The highest.
	wall    int64
	events  codec.Reader
	bytes   int
}

// eachRow calls fn for the rows of a lane that have versions above after, until it returns false.
func (s *State) eachRow(feed uint64, lane byte, after uint64, fn func(*changeRow) bool) error {
	var bad error
	err := s.table.Range(Changes, changeKey(feed, lane, after+1), changeKey(feed, lane+1, 0), func(key string, value []byte) bool {
		var row changeRow
		row, bad = decodeChangeRow(key, value)
		more := bad == nil && fn(&row)
		bad = cmp.Or(bad, stored("changes", row.events.Err()))
		return more && bad == nil
	})
	return errors.Join(err, bad)
}

func decodeChangeRow(key string, value []byte) (changeRow, error) {
	row := changeRow{key: key, events: codec.Reader{B: value}, bytes: len(key) + len(value)}
	if row.wall = row.events.Int(); len(key) < len(changeKey(0, 0, 0)) {
		row.events.Fail()
	} else {
		row.version = binary.BigEndian.Uint64([]byte(key[9:17]))
	}
	return row, stored("changes", row.events.Err())
}

// ReadChanges answers q from the events up to resolved, which Resolved has given. It may wait
// for the disk, and is safe beside any other method. The page has a gap if History.Dropped is
// above q.After afterwards.
func (s *State) ReadChanges(q change.Query, resolved uint64) (page change.Page, err error) {
	page.Through = resolved
	for _, lane := range []byte{orderedLane, resolvedLane} {
		read, last := 0, uint64(0)
		err = errors.Join(err, s.eachRow(q.Feed, lane, q.After, func(row *changeRow) bool {
			if read >= laneBytes && row.version > last {
				page.Through = min(page.Through, last)
				return false
			}
			for row.events.More() {
				var e change.Event
				if e.Read(&row.events); e.Version > q.After {
					page.Events = append(page.Events, e)
				}
			}
			read, last = read+row.bytes, row.version
			return last <= page.Through
		}))
	}
	page.Events = slices.DeleteFunc(page.Events, func(e change.Event) bool { return e.Version > page.Through })
	slices.SortStableFunc(page.Events, func(a, b change.Event) int { return cmp.Compare(a.Version, b.Version) })
	page.Events = page.Events[min(q.Skip, len(page.Events)):]
	size := 0
	for i := range page.Events {
		if size += page.Events[i].Size(); size > changePageBytes && i > 0 {
			page.Events, page.Through = page.Events[:i], page.Events[i].Version-1
			break
		}
	}
	return page, err
}
