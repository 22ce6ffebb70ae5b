package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// A nest records the changes in a feed's range as rows of the space Changes, in the entry that
// makes them. A row's key is the feed's id, a lane, and the highest version in the row. Its value
// is the entry's wall time, and then events.
//
// Most changes take the next version, so they come in order, and those of an entry share a row of
// the first lane. A Resolve has a version that its anchor chose earlier. Each gets a row of the
// second lane, whose key ends with the TxnID. So within a lane, rows are in the order of versions.
const (
	orderedLane byte = iota
	resolvedLane
)

// fullChangeRow is the size from which a row takes no further version.
const fullChangeRow = 256 << 10

// catalogKey is the key of the catalog in the space Feeds.
const catalogKey = ""

func feedKey(id uint64) string { return string(binary.BigEndian.AppendUint64(nil, id)) }

func changeKey(feed uint64, lane byte, version uint64) string {
	var key [17]byte
	binary.BigEndian.PutUint64(key[:], feed)
	key[8] = lane
	binary.BigEndian.PutUint64(key[9:], version)
	return string(key[:])
}

// A History sums up the rows that a nest has of one feed. It outlives the feed until they are gone.
type History struct {
	Bytes   int64
	Dropped uint64 // The highest version in any row that was trimmed.
	Latest  uint64 // The highest version in any row.
}

// A recorder keeps a History, and builds the feed's next row.
type recorder struct {
	History
	key     string // In the space Feeds.
	row     codec.Writer
	version uint64 // Of the row's last event.
	txn     string // The TxnID, if the row is for resolvedLane.
}

// feeds is what a nest knows of the cluster's feeds.
type feeds struct {
	catalog   change.Catalog
	recorders map[uint64]*recorder
	resolving string // The TxnID of the Resolve being applied, if that has a version.
}

func (s *State) loadFeeds() error {
	var bad error
	s.feeds = feeds{recorders: map[uint64]*recorder{}}
	err := s.table.Range(Feeds, "", "", func(key string, value []byte) bool {
		r := codec.Reader{B: value}
		switch len(key) {
		case len(catalogKey):
			s.feeds.catalog.Read(&r)
		case len(feedKey(0)):
			s.recorder(binary.BigEndian.Uint64([]byte(key))).History = History{Bytes: r.Int(), Dropped: r.Uint(), Latest: r.Uint()}
		default:
			r.Fail()
		}
		bad = stored("feeds", r.Done())
		return bad == nil
	})
	return errors.Join(err, bad)
}

func (s *State) recorder(feed uint64) *recorder {
	r := s.feeds.recorders[feed]
	if r == nil {
		r = &recorder{key: feedKey(feed)}
		s.feeds.recorders[feed] = r
	}
	return r
}

// Catalog returns the feeds for which the nest records. Do not change it.
func (s *State) Catalog() *change.Catalog { return &s.feeds.catalog }

// History describes the nest's rows of a feed.
func (s *State) History(feed uint64) History {
	if r := s.feeds.recorders[feed]; r != nil {
		return r.History
	}
	return History{}
}

// Resolved returns the version up to which the nest has recorded all that it ever will of
// these keys. Later writes go above the counter, but a transaction that holds locks is only
// known to go above what the counter was when it prepared. That bound stands until the
// transaction is resolved in this nest's own log, whatever its anchor says.
func (s *State) Resolved(keys cell.Range) uint64 {
	resolved := s.meta.Counter
	for txn, bound := range s.lockBounds {
		if bound < resolved && s.mayChange(txn, keys) {
			resolved = bound
		}
	}
	return resolved
}

func (s *State) mayChange(txn TxnID, keys cell.Range) bool {
	l := s.spanLocks[txn]
	return l.batch == nil && (slices.ContainsFunc(l.spans, func(p Span) bool { return p.Changes }) ||
		slices.ContainsFunc(s.prepared[txn], func(op cell.Op) bool { return op.Action.Changes() && keys.Contains(op.Key) }))
}

func (s *State) declare(c *change.Catalog) {
	if c.Generation > s.feeds.catalog.Generation {
		s.setCatalog(*c)
	}
}

func (s *State) setCatalog(c change.Catalog) {
	s.feeds.catalog = c
	s.table.Set(Feeds, catalogKey, encodeCatalog(c))
	for id, r := range s.feeds.recorders {
		s.closeRow(id, r)
		s.saveHistory(id, r)
	}
}

func encodeCatalog(c change.Catalog) []byte {
	var w codec.Writer
	c.Write(&w)
	return w.B
}

// recordChange records a put or a delete for every feed that has the key.
func (s *State) recordChange(kind change.Kind, key string, c cell.Cell) {
	for i := range s.feeds.catalog.Feeds {
		if f := &s.feeds.catalog.Feeds[i]; f.Keys.Contains(key) {
			s.appendEvent(f.ID, &change.Event{Kind: kind, Key: key, Cell: c})
		}
	}
}

// recordRangeDelete records that the Commit or Resolve being applied deletes all of keys. Every nest
// records the same event, which readers give once. The single keys must not be recorded as well.
func (s *State) recordRangeDelete(keys cell.Range) {
	for _, f := range s.feeds.catalog.Feeds {
		e := change.Event{Kind: change.DeleteRange, Key: max(keys.Start, f.Keys.Start), End: keys.End, Cell: cell.Cell{Version: s.commitVersion}}
		if e.End == "" || f.Keys.End != "" && f.Keys.End < e.End {
			e.End = f.Keys.End
		}
		if e.End == "" || e.Key < e.End {
			s.appendEvent(f.ID, &e)
		}
	}
}

func (s *State) appendEvent(feed uint64, e *change.Event) {
	r := s.recorder(feed)
	if r.txn != s.feeds.resolving || len(r.row.B) >= fullChangeRow && r.version != e.Version {
		s.closeRow(feed, r)
	}
	if len(r.row.B) == 0 {
		r.row.Int(s.now)
	}
	e.Write(&r.row)
	r.version, r.txn = e.Version, s.feeds.resolving
}

// closeRow stores the row that r has built, if any.
func (s *State) closeRow(feed uint64, r *recorder) {
	if len(r.row.B) == 0 {
		return
	}
	key := changeKey(feed, orderedLane, r.version)
	if r.txn != "" {
		key = changeKey(feed, resolvedLane, r.version) + r.txn
	}
	s.table.Set(Changes, key, bytes.Clone(r.row.B))
	r.Bytes, r.Latest = r.Bytes+int64(len(key)+len(r.row.B)), max(r.Latest, r.version)
	if r.row.B = r.row.B[:0]; cap(r.row.B) > fullChangeRow {
		r.row.B = nil
	}
	s.saveHistory(feed, r)
}

// closeRows ends an entry.
func (s *State) closeRows() {
	for i := range s.feeds.catalog.Feeds {
		id := s.feeds.catalog.Feeds[i].ID
		if r := s.feeds.recorders[id]; r != nil {
			s.closeRow(id, r)
		}
	}
}

// saveHistory stores the History of r, or forgets it if nothing is left of a deleted feed.
func (s *State) saveHistory(feed uint64, r *recorder) {
	if r.Bytes == 0 {
		if _, listed := s.feeds.catalog.WithID(feed); !listed {
			delete(s.feeds.recorders, feed)
			s.table.Delete(Feeds, r.key)
			return
		}
	}
	w := codec.Writer{B: make([]byte, 0, 24)}
	w.Int(r.Bytes)
	w.Uint(r.Dropped)
	w.Uint(r.Latest)
	s.table.Set(Feeds, r.key, w.B)
}
