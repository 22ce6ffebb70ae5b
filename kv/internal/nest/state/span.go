package state

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Span is the keys of a range that have one of some hashes, whether they exist or not.
// A Prepare locks its spans as it does its keys. A Prepare or a Commit is refused if
// another transaction has a lock in one of its spans.
type Span struct {
	Keys   cell.Range
	Hashes ident.Interval // ident.AllHashes for the whole range.
	// Changes says that the transaction may change any key of the span, so the keeper
	// recalls all copies of them first.
	Changes bool
	// Deletes says that its commit deletes every key of the span; see Clear.
	Deletes bool
}

// Contains reports whether key lies in the span.
func (p Span) Contains(key string) bool {
	return p.Keys.Contains(key) && p.Hashes.Contains(ident.Hash(key))
}

// Overlaps reports whether a key might lie in both spans.
func (p Span) Overlaps(other Span) bool {
	return p.Hashes.Overlaps(other.Hashes) && p.Keys.Overlaps(other.Keys)
}

func (p *Span) write(w *codec.Writer) {
	w.Text(p.Keys.Start)
	w.Text(p.Keys.End)
	writeInterval(&p.Hashes, w)
	w.Bool(p.Changes)
	w.Bool(p.Deletes)
}

func (p *Span) read(r *codec.Reader) {
	p.Keys = cell.Range{Start: r.Text(), End: r.Text()}
	readInterval(&p.Hashes, r)
	p.Changes, p.Deletes = r.Bool(), r.Bool()
}

// Spans are those of one command.
type Spans []Span

// Contains reports whether key lies in any of the spans.
func (spans Spans) Contains(key string) bool {
	return slices.ContainsFunc(spans, func(p Span) bool { return p.Contains(key) })
}

// A spanLock is what a transaction has prepared, beside its ops.
type spanLock struct {
	spans Spans
	batch *Batch
	// deletedAt is the version of a commit that has deleted the spans. They stay locked until they are cleared.
	deletedAt uint64
}

func (l *spanLock) write(w *codec.Writer) {
	codec.WriteList(w, l.spans, (*Span).write)
	w.Uint(l.deletedAt)
	if w.Bool(l.batch != nil); l.batch != nil {
		writeHandover(&l.batch.Handover, w)
		w.Uint(l.batch.Counter)
	}
}

func (l *spanLock) read(r *codec.Reader) {
	*l = spanLock{spans: codec.ReadList(r, (*Span).read), deletedAt: r.Uint()}
	if !r.Bool() {
		return
	}
	l.batch = new(Batch)
	readHandover(&l.batch.Handover, r)
	l.batch.Counter = r.Uint()
	if len(l.spans) != 1 || l.spans[0].Hashes != l.batch.Hashes {
		r.Fail()
	}
}

// IsSpanLocked reports whether key lies in a span that a transaction has prepared.
func (s *State) IsSpanLocked(key string) bool {
	for _, l := range s.spanLocks {
		if l.spans.Contains(key) {
			return true
		}
	}
	return false
}

// LockIn reports whether a transaction other than txn has a lock in spans. If that is the
// lock of a single key, it returns the key, and which of several is left to chance.
func (s *State) LockIn(spans Spans, txn TxnID) (key string, locked bool) {
	if len(spans) == 0 {
		return "", false
	}
	for owner, l := range s.spanLocks {
		if owner != txn && slices.ContainsFunc(spans, func(p Span) bool { return slices.ContainsFunc(l.spans, p.Overlaps) }) {
			return "", true
		}
	}
	for key, owner := range s.locks {
		if owner != txn && spans.Contains(key) {
			return key, true
		}
	}
	return "", false
}

// lockSpans replaces any spans that the transaction had locked before.
func (s *State) lockSpans(txn TxnID, l spanLock) {
	s.effects.UnlockedSpans = append(s.effects.UnlockedSpans, s.spanLocks[txn].spans...)
	s.spanLocks[txn] = l
	var w codec.Writer
	l.write(&w)
	s.table.Set(SpanLocks, txn.key(), w.B)
}

// resolveSpans follows the transaction's ops.
func (s *State) resolveSpans(txn TxnID, committed bool) {
	l, ok := s.spanLocks[txn]
	if !ok {
		return
	}
	if committed && l.batch != nil {
		s.advance(l.batch.Handover, l.spans[0].Keys.End)
	}
	if committed && l.spans[0].Deletes {
		for _, span := range l.spans {
			s.recordRangeDelete(span.Keys)
		}
		l.deletedAt = s.commitVersion
		s.lockSpans(txn, l)
	} else {
		s.unlockSpans(txn)
	}
}

func (s *State) unlockSpans(txn TxnID) {
	s.effects.UnlockedSpans = append(s.effects.UnlockedSpans, s.spanLocks[txn].spans...)
	delete(s.spanLocks, txn)
	s.table.Delete(SpanLocks, txn.key())
}

// MayChange reports whether a key in keys lies in a span that may change.
func (spans Spans) MayChange(keys cell.Range) bool {
	return slices.ContainsFunc(spans, func(p Span) bool { return p.Changes && p.Keys.Overlaps(keys) })
}

// HasPreparedChange reports whether a transaction that holds locks, even a resolved one, may change a key in keys.
func (s *State) HasPreparedChange(keys cell.KeySet) bool {
	changes := func(op cell.Op) bool { return op.Action.Changes() && keys.Contains(op.Key) }
	for txn, ops := range s.prepared {
		if slices.ContainsFunc(ops, changes) || s.spanLocks[txn].spans.MayChange(keys.Range) {
			return true
		}
	}
	return s.IsClearing(keys.Range)
}

// Changes reports whether the command may change a key, by an op or in a span.
func (c *Command) Changes() bool {
	return slices.ContainsFunc(c.Ops, func(op cell.Op) bool { return op.Action.Changes() }) ||
		slices.ContainsFunc(c.Spans, func(p Span) bool { return p.Changes })
}
