package state

import (
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Batch makes a command one step of a handover, which moves its cursor across the command's
// only span. It is a commit across two nests:
//
//  1. The old home prepares the span alone, so that its records stand still, and reads them.
//  2. It prepares again, with a Give op for each record, and the span cut to what was read.
//  3. The new home, as the anchor, commits the span with a Take or TakeTrail op for each.
type Batch struct {
	ident.Handover
	// Counter is the old home's, once the span is locked. Nothing else remembers the versions of
	// the keys that were deleted there.
	Counter uint64
}

// The bounds of a batch. Each has at least one row, however large.
const (
	// BatchRows is how many rows are usually visited, whatever their hashes.
	BatchRows      = 4096
	batchReadBytes = 4 << 20 // Of those rows.
	BatchBytes     = 1 << 20 // Of the rows that are handed over.
)

// RowWeight is how much of a batch a row of size bytes takes up. Batches are bounded in rows and
// in bytes, so it counts both.
func RowWeight(size int) int64 { return int64(size + BatchBytes/BatchRows) }

// ReadBatch reads the first records of span, as the ops with which their new home takes them.
// It visits at most maxRows, and returns the part of span that the ops cover, and the weight of
// the rows visited. It may wait for the disk, and is safe beside any other method.
func (s *State) ReadBatch(span Span, maxRows int) (ops []cell.Op, covered Span, weight int64, err error) {
	var bad error
	rows, read, taken := 0, 0, 0
	covered = span
	err = s.table.Range(Records, span.Keys.Start, span.Keys.End, func(key string, b []byte) bool {
		size, inside := len(key)+len(b), span.Hashes.Contains(ident.Hash(key))
		if rows >= maxRows || read >= batchReadBytes || inside && taken > 0 && taken+size > BatchBytes {
			covered.Keys.End = key
			return false
		}
		if rows, read = rows+1, read+size; !inside {
			return true
		}
		var rec Record
		rec, bad = DecodeRecord(key, b)
		op := cell.Op{Action: cell.Take, Key: key, Cell: rec.Cell}
		if rec.Kind == Trail {
			op = cell.Op{Action: cell.TakeTrail, Key: key, To: rec.Nest}
		}
		ops, taken = append(ops, op), taken+size
		return bad == nil
	})
	return ops, covered, int64(read) + int64(rows)*RowWeight(0), errors.Join(err, bad)
}

// Cursor returns where the next batch of a handover starts in this nest. It reports false if
// the nest has no part in another batch, as when the handover has ended.
func (h *Home) Cursor(of ident.Handover) (key string, ok bool) {
	if i := slices.IndexFunc(h.Cursors, func(c Cursor) bool { return c.Hashes.Overlaps(of.Hashes) }); i >= 0 {
		return h.Cursors[i].Key, h.Cursors[i].Handover == of
	}
	if h.Nest == of.From {
		return "", h.Nest != of.To && h.Share.Covers(of.Hashes)
	}
	// Hashes that this nest took and has handed on must not be taken again by the same handover.
	outdated := slices.ContainsFunc(h.Given, func(later ident.Handover) bool {
		return later.Number >= of.Number && later.Hashes.Overlaps(of.Hashes)
	})
	return "", h.Nest == of.To && !h.Share.Overlaps(of.Hashes) && !outdated
}

// HasTaken reports whether the nest has applied the last batch of a handover to it. Its share
// would not show that: the hashes may still be there from before it last gave them away.
func (h *Home) HasTaken(of ident.Handover) bool { return slices.Contains(h.Taken, of) }

// admitsSpans reports whether c may have its spans: nobody else has a lock in them, and if c
// is a batch, it is this nest's part in the next one.
func (s *State) admitsSpans(c *Command) bool {
	if _, locked := s.LockIn(c.Spans, c.Txn); locked || c.Batch == nil {
		return !locked
	}
	cursor, ok := s.homes.Home.Cursor(c.Batch.Handover)
	return ok && cursor == c.Spans[0].Keys.Start && (c.Step == Prepare) == (s.nest == c.Batch.From)
}

// checkBatchOp checks a Give, a Take or a TakeTrail.
func (s *State) checkBatchOp(c *Command, op *cell.Op, rec Record) cell.Result {
	holds := rec.Kind == Nothing
	switch {
	case s.failsOnDamage(op, rec):
		return cell.Result{Status: cell.Damaged}
	case op.Action == cell.Give:
		holds = rec.Kind != Nothing
	case op.Action == cell.TakeTrail && op.To == s.nest:
		holds = rec.IsHere()
	}
	if !holds || c.Batch == nil || !c.Spans.Contains(op.Key) {
		return cell.Result{Status: cell.Failed}
	}
	return cell.Result{}
}

// performBatchOp is called while the nest is the key's home: before the old home moves its
// cursor, and after the new home has.
func (s *State) performBatchOp(op *cell.Op, rec Record) {
	before := len(s.effects.Changes)
	switch {
	case op.Action == cell.Give:
		s.replace(op.Key, rec, Record{})
	case op.Action == cell.Take:
		s.replace(op.Key, rec, Record{Kind: Live, Cell: op.Cell})
	case op.To != s.nest:
		s.replace(op.Key, rec, Record{Kind: Trail, Nest: op.To})
	default: // The trail leads here, so the guest is now at home.
		s.table.Delete(Guests, op.Key)
		if rec.Kind == Tombstone {
			s.replace(op.Key, rec, s.tombstone(op.Key, rec.Version))
		}
	}
	s.effects.Changes = s.effects.Changes[:before] // Users see no change.
	s.effects.HomeChanged = append(s.effects.HomeChanged, op.Key)
}

// advance moves the cursor of a handover to key. An empty key ends the handover.
func (s *State) advance(of ident.Handover, key string) {
	h := s.homes.Home
	h.Cursors = slices.DeleteFunc(slices.Clone(h.Cursors), func(c Cursor) bool { return c.Handover == of })
	switch {
	case key != "":
		h.Cursors = append(h.Cursors, Cursor{of, key})
	case h.Nest == of.To:
		h.Share, h.Taken = h.Share.With(of.Hashes), withLatest(h.Taken, of)
	default:
		h.Share, h.Given = h.Share.Without(of.Hashes), withLatest(h.Given, of)
	}
	s.setHome(h)
}

// withLatest adds a handover to given, and takes its hashes out of the earlier ones.
func withLatest(given []ident.Handover, latest ident.Handover) (all []ident.Handover) {
	for _, earlier := range given {
		for _, rest := range (ident.Share{earlier.Hashes}).Without(latest.Hashes) {
			earlier.Hashes = rest
			all = append(all, earlier)
		}
	}
	return append(all, latest)
}
