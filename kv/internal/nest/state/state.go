// Package state is the replicated state of one nest: its cells, trails, locks
// and commit records, and what each log entry does to them. Applying an entry
// reads no clock and sends nothing, so every replica comes to the same bytes.
package state

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A State is not safe for concurrent use. After an error from Apply it is
// useless, and must be loaded again.
type State struct {
	table *store.Table
	nest  ident.Nest

	homes          HomeRows
	meta           Meta
	locks          map[string]TxnID
	prepared       map[TxnID][]cell.Op
	spanLocks      map[TxnID]spanLock // Their transactions are in prepared too, until they are resolved.
	commits        map[TxnID][]ident.Nest
	outcomes       *outcomes
	pins           []Pin // By id.
	feeds          feeds
	deletions      map[uint16]uint64 // The rows of Deletions.
	earliestExpiry int64             // No cell here expires before this.

	// These leave out the locks and commit records of Format1.
	lockBounds     map[TxnID]uint64 // The transaction's version will be above this.
	commitVersions map[TxnID]uint64

	// For the command being applied; see takeVersion.
	leastVersion, commitVersion uint64

	now     int64 // The keeper's wall time, from the entry being applied.
	effects Effects
	entry   Entry // The one that Prefetch returns.
}

// Load reads the state of a nest from its table. founded is how many nests the cluster began with.
func Load(table *store.Table, founded int) (*State, error) {
	s := &State{
		table: table, nest: table.Nest(),
		locks:     map[string]TxnID{},
		prepared:  map[TxnID][]cell.Op{},
		spanLocks: map[TxnID]spanLock{},
		commits:   map[TxnID][]ident.Nest{},
	}
	b, ok, err := table.Get(Metas, "")
	if ok && err == nil {
		s.meta, err = DecodeMeta(b)
	}
	if err != nil {
		return nil, err
	}
	if s.outcomes, err = loadOutcomes(table); err != nil {
		return nil, err
	}
	err = errors.Join(s.loadHome(founded), s.loadPins(), s.loadDeletions(), s.loadFeeds(), s.loadLocksAndCommits(), s.loadTxns(SpanLocks, "span locks", func(a TxnID, r *codec.Reader) {
		var l spanLock
		l.read(r)
		s.spanLocks[a] = l
	}))
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *State) loadTxns(space store.Space, what string, read func(TxnID, *codec.Reader)) error {
	var bad error
	err := s.table.Range(space, "", "", func(key string, value []byte) bool {
		var a TxnID
		r := codec.Reader{B: append([]byte(key), value...)}
		a.Read(&r)
		read(a, &r)
		bad = stored(what, r.Done())
		return bad == nil
	})
	return errors.Join(err, bad)
}

// Meta returns the nest's counters and flags.
func (s *State) Meta() Meta { return s.meta }

// IsLocked reports whether a transaction has prepared key, or a span with key in it.
func (s *State) IsLocked(key string) bool {
	_, ok := s.locks[key]
	return ok || len(s.spanLocks) > 0 && s.IsSpanLocked(key)
}

// Prepared returns the ops of each transaction that holds locks: none, if it has only spans.
// Do not change it.
func (s *State) Prepared() map[TxnID][]cell.Op { return s.prepared }

// Committed returns the other nests of each transaction that committed here and is
// not yet forgotten. Do not change it.
func (s *State) Committed() map[TxnID][]ident.Nest { return s.commits }

// Record returns what the nest stores at key. It may wait for the disk, and is safe beside
// any other method.
func (s *State) Record(key string) (Record, error) {
	return decodeRow(key, s.table.Fetch(Records, key))
}

// Elsewhere says where to ask for a key that this nest does not answer for, which may be
// ident.UnknownNest. It answers if the cell lives here, or if it is home and has no trail.
func (s *State) Elsewhere(key string, rec Record) (ident.Nest, bool) {
	switch rec.Kind {
	case Trail:
		return rec.Nest, true
	case Nothing:
		home := s.homes.Home.Find(key)
		return home, home != s.nest
	default:
		return 0, false
	}
}

// Fetch reads the row of key for Current, and says how large its value is. It may wait for
// the disk, and is safe beside any other method.
func (s *State) Fetch(key string) (row store.Row, valueBytes int) {
	row = s.table.Fetch(Records, key)
	rec, _ := decodeRow(key, row) // Current reports the error.
	return row, len(rec.Value)
}

// Current is Record without the disk. It reports false unless the key is in the write
// buffer, or fetched is up to date.
func (s *State) Current(key string, fetched store.Row) (Record, bool, error) {
	row, ok := s.table.Current(Records, key, fetched)
	if !ok {
		return Record{}, false, nil
	}
	rec, err := decodeRow(key, row)
	return rec, true, err
}

func decodeRow(key string, row store.Row) (Record, error) {
	if !row.Found || row.Err != nil {
		return Record{}, row.Err
	}
	return DecodeRecord(key, row.Value)
}

// Apply applies a log entry, and commits the table with mark. replicas is the size of the
// nest's configuration. The effects are valid until the next call.
func (s *State) Apply(e *Entry, mark store.Mark, replicas int) (*Effects, error) {
	defer e.reset()
	if err := e.readError(); err != nil {
		return nil, err
	}
	before := s.meta
	s.effects.reset()
	s.effects.NoEarlierLease = !s.meta.LeasesEnabled || !s.meta.LeasesMayRemain
	s.now = e.wall
	s.meta.LeasesMayRemain = true
	s.meta.LeasesEnabled = s.meta.LeasesEnabled || replicas > 1
	for i := range e.commands {
		outcome, err := s.runOnce(&e.commands[i])
		if err != nil {
			s.table.Rollback()
			return nil, err
		}
		s.effects.CommandResults = append(s.effects.CommandResults, outcome)
	}
	s.outcomes.save(e.wall)
	s.closeRows()
	if s.meta != before {
		s.table.Set(Metas, "", s.meta.Encode())
	}
	s.table.Commit(mark)
	return &s.effects, nil
}

func (s *State) run(c *Command) (CommandResult, error) {
	s.beginCommand(c)
	switch c.Step {
	case Write:
		return s.write(c.Ops)
	case Prepare:
		return s.prepare(c)
	case Commit:
		return s.commit(c)
	case Resolve, Abort:
		return CommandResult{}, s.resolve(c.Txn, c.Step == Resolve)
	case Forget:
		s.deleteCommit(c.Txn)
	case Clear:
		return CommandResult{}, s.clear(c)
	case Lift:
		s.raiseCounter(c.Version)
	case AddPin:
		return CommandResult{Refused: !s.addPin(c.Pin)}, nil
	case TrimPin:
		s.trimPin(c.Pin)
	case Checksum:
		s.effects.Checksums = append(s.effects.Checksums, c.Pin.ID)
	case SetFeeds:
		s.declare(c.Catalog)
	case TrimFeed:
		s.trim(c.Trimming)
	case EnableLeases:
		s.meta.LeasesEnabled = true
	case Surrender:
		s.meta.LeasesMayRemain = false
	}
	return CommandResult{}, nil
}

// load is Record while applying.
func (s *State) load(key string) (Record, error) { return s.entry.record(key, s.Record) }

// replace is the one place where a record changes. It keeps the indexes, the
// counts and the pins in step.
func (s *State) replace(key string, old, rec Record) {
	s.saveForPins(key, old)
	s.meta.account(key, old, -1)
	s.meta.account(key, rec, +1)
	if rec.Kind == Nothing {
		s.table.Delete(Records, key)
	} else {
		b := rec.Encode()
		s.table.Set(Records, key, b)
		rec.Value = b[len(b)-len(rec.Value):] // So that nobody keeps the whole entry alive.
	}
	if old.Expires != rec.Expires {
		if old.Expires != 0 {
			s.table.Delete(Deadlines, DeadlineKey(old.Expires, key))
		}
		if rec.Expires != 0 {
			s.table.Set(Deadlines, DeadlineKey(rec.Expires, key), []byte{})
		}
		if rec.Expires > 0 {
			s.earliestExpiry = min(s.earliestExpiry, rec.Expires)
		}
	}
	if old.IsHere() != rec.IsHere() && !s.IsHome(key) {
		if rec.IsHere() {
			s.table.Set(Guests, key, []byte{})
		} else {
			s.table.Delete(Guests, key)
		}
	}
	s.entry.recount.replace(key, old, rec, &s.meta)
	s.entry.replace(key, rec)
	s.effects.Changes = append(s.effects.Changes, Change{Key: key, Record: rec, WasHere: old.IsHere()})
}

// IsHere reports whether the record is a cell or its tombstone.
func (rec Record) IsHere() bool { return rec.Kind != Nothing && rec.Kind != Trail }

func (m *Meta) account(key string, rec Record, sign int64) {
	switch rec.Kind {
	case Live, Unreadable:
		m.Cells += sign
		m.Bytes += sign * int64(len(key)+len(rec.Value)+rec.omitted)
	case Trail:
		m.Trails += sign
	}
}

// Mend replaces the record at key, outside any log. It is for recovery, which
// makes one replica of each nest the only one.
func (s *State) Mend(key string, rec Record) error {
	old, err := s.load(key)
	if errors.Is(err, fault.ErrCorrupt) {
		old, s.entry.recount = Record{Kind: Unreadable}, s.countAround([]string{key})
	} else if err != nil {
		return err
	}
	s.replace(key, old, rec)
	s.Lift(rec.Version)
	return nil
}

// Lift raises the counter to at least version, outside any log, as Mend does.
func (s *State) Lift(version uint64) {
	s.effects.reset()
	s.meta.Counter = max(s.meta.Counter, version)
	s.table.Set(Metas, "", s.meta.Encode())
}
