package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// The most that one Trimming takes from each lane.
const trimRows, trimBytes = 2048, 4 << 20

// A Trimming names the oldest rows of a feed, so that applying it reads nothing. Only the keeper
// plans one, and one at a time, so the rows are still there.
type Trimming struct {
	Feed    uint64
	Rows    []string
	Bytes   int64
	Highest uint64 // The highest version in them.
}

func (t *Trimming) write(w *codec.Writer) {
	w.Uint(t.Feed)
	codec.WriteList(w, t.Rows, func(key *string, w *codec.Writer) { w.Text(*key) })
	w.Int(t.Bytes)
	w.Uint(t.Highest)
}

func (t *Trimming) read(r *codec.Reader) {
	t.Feed, t.Rows = r.Uint(), codec.ReadList(r, func(key *string, r *codec.Reader) { *key = r.Text() })
	t.Bytes, t.Highest = r.Int(), r.Uint()
}

// Histories lists the feeds of which the nest may have rows, deleted ones included.
func (s *State) Histories() []uint64 { return slices.Sorted(maps.Keys(s.feeds.recorders)) }

// PlanTrim chooses the rows of f that must go at the wall time now, if it has so many bytes. With no
// retention, as for a deleted feed, all must. next is the wall time at which the oldest row that stays
// is due. PlanTrim may wait for the disk, and is safe beside any other method.
func (s *State) PlanTrim(f change.Feed, bytes, now int64) (t Trimming, next int64, err error) {
	var rows []changeRow
	listed := uint64(math.MaxUint64) // rows has all up to this version.
	for _, lane := range []byte{orderedLane, resolvedLane} {
		count, read := 0, 0
		err = errors.Join(err, s.eachRow(f.ID, lane, 0, func(row *changeRow) bool {
			rows = append(rows, changeRow{key: row.key, version: row.version, wall: row.wall, bytes: row.bytes})
			count, read = count+1, read+row.bytes
			// A row that must stay ends the lane, since only the oldest rows ever go.
			stays := bytes-int64(read-row.bytes) <= f.MaxBytes && time.Duration(now-row.wall) < f.Retain
			more := count < trimRows && read < trimBytes && !stays
			if !more {
				listed = min(listed, row.version)
			}
			return more
		}))
	}
	slices.SortStableFunc(rows, func(a, b changeRow) int { return cmp.Compare(a.version, b.version) })
	t.Feed = f.ID
	for _, row := range rows {
		if row.version > listed {
			break
		}
		if bytes-t.Bytes <= f.MaxBytes && time.Duration(now-row.wall) < f.Retain {
			return t, row.wall + min(int64(f.Retain), math.MaxInt64-max(row.wall, 0)), err
		}
		t.Rows, t.Bytes, t.Highest = append(t.Rows, row.key), t.Bytes+int64(row.bytes), row.version
	}
	return t, now, err
}

func (s *State) trim(t *Trimming) {
	for _, key := range t.Rows {
		s.table.Delete(Changes, key)
	}
	r := s.recorder(t.Feed)
	r.Bytes, r.Dropped = r.Bytes-t.Bytes, max(r.Dropped, t.Highest)
	s.saveHistory(t.Feed, r)
}

// MendFeeds drops every recorded change, and has the nest record for the feeds of c from now on.
// Like Mend, it works outside any log.
func (s *State) MendFeeds(c change.Catalog) error {
	for _, id := range s.Histories() {
		for s.History(id).Bytes > 0 {
			t, _, err := s.PlanTrim(change.Feed{ID: id}, math.MaxInt64, 0)
			if err != nil {
				return err
			}
			if len(t.Rows) == 0 {
				break
			}
			s.trim(&t)
			s.table.Commit(s.table.Mark())
		}
		delete(s.feeds.recorders, id)
		s.table.Delete(Feeds, feedKey(id))
	}
	s.setCatalog(c)
	return nil
}

// StageFeeds has a restored nest record for the feeds of c.
func StageFeeds(table *store.Staging, c change.Catalog) error {
	return table.Put(Feeds, catalogKey, encodeCatalog(c))
}

// A feedCensus compares the rows of each feed with its History, as they are read. The zero value is ready.
type feedCensus struct {
	missing map[string]int64 // The bytes of each feed that have yet to be seen.
}

// add takes in a row of the space Feeds or Changes.
func (c *feedCensus) add(space store.Space, key string, value []byte) error {
	if c.missing == nil {
		c.missing = map[string]int64{}
	}
	if space == Feeds {
		if key != catalogKey {
			c.missing[key] += (&codec.Reader{B: value}).Int()
		}
		return nil
	}
	row, err := decodeChangeRow(key, value)
	if err != nil {
		return err
	}
	c.missing[key[:len(feedKey(0))]] -= int64(row.bytes)
	for row.events.More() {
		new(change.Event).Read(&row.events)
	}
	return stored("changes", row.events.Err())
}

// check follows the last row, and gives ErrCorrupt if the sizes differ.
func (c *feedCensus) check() error {
	for key, bytes := range c.missing {
		if bytes != 0 {
			return fmt.Errorf("%w: the changes of feed %x differ by %d bytes from what the nest counts", fault.ErrCorrupt, key, bytes)
		}
	}
	return nil
}
