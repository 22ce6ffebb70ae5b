package state

import (
	"bytes"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// An Entry is a decoded log entry, with every record that applying it will read.
type Entry struct {
	format   Format // Zero for the entries of Raft's own.
	wall     int64  // The keeper's time.
	commands []Command
	records  map[string]fetched
	pinned   pinnedRows
	ops      []cell.Op // Memory for those of the Writes.
	damaged  bool      // Some record is Unreadable.
	recount  recount
}

type fetched struct {
	rec Record
	err error
}

// Prefetch decodes a log entry for Apply, and reads the records that it needs; data is nil
// for the entries of Raft's own. alone says that this replica is the nest's only voter, so
// that no other could mend a damaged record. Prefetch may wait for the disk. It changes nothing
// that others read, so the goroutine that applies entries may call it with no lock held.
func (s *State) Prefetch(data []byte, alone bool) (*Entry, error) {
	e := &s.entry
	r := codec.Reader{B: data}
	if r.More() {
		e.format, e.wall = readEntryStart(&r)
	}
	for r.More() {
		var c Command
		if c.read(&r, e.format, e.ops[len(e.ops):]); c.Step == Write {
			e.ops = append(e.ops, c.Ops...)
		}
		e.commands = append(e.commands, c)
	}
	if err := r.Err(); err != nil {
		e.reset()
		return nil, fmt.Errorf("nest %d has a log entry that this version cannot read: %w", s.nest, err)
	}
	if e.records == nil {
		e.records = map[string]fetched{}
	}
	e.pinned.begin(s.pins, e.commands)
	for i := range e.commands {
		ops, _ := s.opsOf(&e.commands[i])
		for j := range ops {
			s.prefetch(&ops[j], alone)
		}
	}
	if e.damaged {
		if err := s.allowFailures(); err != nil {
			e.reset()
			return nil, err
		}
		e.recount = s.countAround(s.damageToReplace())
	}
	return e, nil
}

// opsOf returns the ops whose records c needs, and whether those were prepared earlier.
func (s *State) opsOf(c *Command) (ops []cell.Op, prepared bool) {
	if c.Step == Resolve || c.Step == Commit && len(c.Ops) == 0 {
		return s.prepared[c.Txn], true
	}
	return c.Ops, false
}

// maxPrefetchedValue is as much of an old value as is kept for an op that does not hand it
// back. That is more than any counter takes, and lets an entry replace many large cells.
const maxPrefetchedValue = 1 << 10

func (s *State) prefetch(op *cell.Op, alone bool) {
	handsBack := op.Action == cell.Fetch || op.Action == cell.Leave
	saves, err := s.prefetchSaved(op, alone)
	if err != nil {
		s.entry.records[op.Key] = fetched{err: err}
		return
	}
	if f, ok := s.entry.records[op.Key]; ok && (!handsBack && !saves || f.rec.omitted == 0) {
		return
	}
	rec, err := decodeRow(op.Key, s.table.FetchToWrite(Records, op.Key))
	if alone {
		rec, err = s.entry.tolerate(rec, err)
	}
	if !handsBack && len(rec.Value) > maxPrefetchedValue && (!saves || !s.entry.pinned.takeRoom(len(rec.Value))) {
		rec.Value, rec.omitted = bytes.Clone(rec.Value[:maxPrefetchedValue]), len(rec.Value)-maxPrefetchedValue
	}
	s.entry.records[op.Key] = fetched{rec, err}
}

// record returns the record at key. Outside any entry, as in a recovery, it calls read.
func (e *Entry) record(key string, read func(string) (Record, error)) (Record, error) {
	if f, ok := e.records[key]; ok {
		return f.rec, f.err
	}
	return read(key)
}

// replace makes a change visible to the later ops of the entry.
func (e *Entry) replace(key string, rec Record) {
	if len(e.commands) > 0 {
		e.records[key] = fetched{rec: rec}
	}
}

// reset lets go of the entry's data, and keeps memory for the next entry unless it is much.
func (e *Entry) reset() {
	if len(e.ops) > maxScratch || len(e.records) > maxScratch {
		*e = Entry{}
		return
	}
	clear(e.commands)
	clear(e.records)
	clear(e.ops)
	*e = Entry{commands: e.commands[:0], records: e.records, ops: e.ops[:0]}
}
