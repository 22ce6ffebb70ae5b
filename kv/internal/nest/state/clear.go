package state

import (
	"iter"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// A commit that deletes ranges leaves them locked in every nest when it is resolved. Each nest
// then clears them by itself: a Clear command removes a batch of records, and unlocks their keys.
//
// A guest leaves no tombstone, and its trail goes separately. Both nests have lifted their counters to
// the commit's version, and neither answers for the key until its own record has gone.

// The bounds of a Clear. Each has at least one row, however large.
const (
	ClearRows      = 1024
	clearReadBytes = 4 << 20
	clearKeyBytes  = 64 << 10
)

// Clearing yields each transaction whose deleted spans have yet to be cleared, with what is left of them.
func (s *State) Clearing() iter.Seq2[TxnID, Spans] {
	return func(yield func(TxnID, Spans) bool) {
		for txn, l := range s.spanLocks {
			if l.deletedAt != 0 && !yield(txn, l.spans) {
				return
			}
		}
	}
}

// IsClearing reports whether the nest may still have records in keys that a commit has deleted.
func (s *State) IsClearing(keys cell.Range) bool {
	for _, spans := range s.Clearing() {
		if spans.MayChange(keys) {
			return true
		}
	}
	return false
}

// DeletingLock returns a key that is locked by a commit that deletes a part of keys, or may yet do so.
func (s *State) DeletingLock(keys cell.Range) (key string, locked bool) {
	for _, l := range s.spanLocks {
		if i := slices.IndexFunc(l.spans, func(p Span) bool { return p.Deletes && p.Keys.Overlaps(keys) }); i >= 0 {
			return l.spans[i].Keys.Start, true
		}
	}
	return "", false
}

// NextClear returns the command that clears the first records of spans, which Clearing has given.
// It may wait for the disk, and is safe beside any other method.
func (s *State) NextClear(txn TxnID, spans Spans, maxRows int) (*Command, error) {
	c := &Command{Step: Clear, Txn: txn, Spans: slices.Clone(spans)}
	read, keyBytes := 0, 0
	for ; len(c.Spans) > 0; c.Spans = c.Spans[1:] {
		rest, full := &c.Spans[0].Keys, false
		err := s.table.Range(Records, rest.Start, rest.End, func(key string, b []byte) bool {
			if full = len(c.Ops) >= maxRows || read >= clearReadBytes || keyBytes >= clearKeyBytes; full {
				rest.Start = key
			} else {
				c.Ops, read, keyBytes = append(c.Ops, cell.Op{Action: cell.Delete, Key: key}), read+len(b), keyBytes+len(key)
			}
			return !full
		})
		if err != nil || full {
			return c, err
		}
	}
	return c, nil
}

// clear removes the records that c names, and keeps only the spans of c locked.
func (s *State) clear(c *Command) error {
	l := s.spanLocks[c.Txn]
	if l.deletedAt == 0 {
		return nil
	}
	for i := range c.Ops {
		rec, err := s.load(c.Ops[i].Key)
		if err != nil {
			return err
		}
		if !rec.unwritable {
			s.drop(c.Ops[i].Key, rec, l.deletedAt)
		}
	}
	if l.spans = c.Spans; len(l.spans) > 0 {
		s.lockSpans(c.Txn, l)
	} else {
		s.unlockSpans(c.Txn)
	}
	return nil
}

// drop removes a cell, a tombstone or a trail, which was deleted at version.
func (s *State) drop(key string, rec Record, version uint64) {
	before := len(s.effects.Changes)
	s.replace(key, rec, Record{})
	if rec.Kind == Live {
		s.effects.Edits = append(s.effects.Edits, cell.Edit{Key: key, Before: rec.Version})
	}
	if s.IsHome(key) {
		s.noteDeletion(bucketOf(key), version)
	} else { // As a Change, the keeper would take it for a guest that has moved on.
		s.effects.Changes, s.effects.HomeChanged = s.effects.Changes[:before], append(s.effects.HomeChanged, key)
	}
}
