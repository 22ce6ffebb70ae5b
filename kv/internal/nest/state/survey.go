package state

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// One step of a survey visits at most so many rows, and about so many bytes.
const (
	surveyRows  = 16 << 10
	surveyBytes = 16 << 20
)

// A Survey adds up the cells that live in the spans which a transaction has locked in one nest,
// guests included. It goes in steps, so the spans may be of any size. The zero value is its start.
type Survey struct {
	// Span and Key say where the next step begins: in which of the spans, and not before which key.
	Span int
	Key  string

	Cells  int64
	Digest cell.Digest // Of the spans that the transaction only reads.
}

// Write appends the survey.
func (v *Survey) Write(w *codec.Writer) {
	w.Len(v.Span)
	w.Text(v.Key)
	w.Int(v.Cells)
	v.Digest.Write(w)
}

// Read reads a survey.
func (v *Survey) Read(r *codec.Reader) {
	v.Span, v.Key, v.Cells = int(min(r.Uint(), cell.MaxRanges)), r.Text(), r.Int()
	v.Digest.Read(r)
}

// PreparedSpans returns the spans of a transaction that has yet to be resolved here.
func (s *State) PreparedSpans(txn TxnID) Spans {
	if _, ok := s.prepared[txn]; !ok {
		return nil
	}
	return s.spanLocks[txn].spans
}

// Advance takes the next step of a survey. A cell that is overdue at the wall time now does not
// count, and gives a digest that no transaction has: it is not absent until its expiry is logged,
// which the rerun's scan sees to. Advance returns the keys that it has met in spans that are to be
// deleted. It may wait for the disk, and is safe beside any other method.
func (s *State) Advance(v *Survey, spans Spans, now int64) (doomed []string, err error) {
	rows, bytes := 0, 0
	for ; v.Span < len(spans); v.Span++ {
		var bad error
		span, start := spans[v.Span], max(v.Key, spans[v.Span].Keys.Start)
		v.Key = ""
		err := s.table.Range(Records, start, span.Keys.End, func(key string, b []byte) bool {
			if rows >= surveyRows || bytes >= surveyBytes {
				v.Key = key
				return false
			}
			rows, bytes = rows+1, bytes+len(key)+len(b)
			var rec Record
			if rec, bad = DecodeRecord(key, b); rec.Kind != Live {
				return bad == nil
			}
			var version uint64 // No cell is read with version zero.
			if !rec.Overdue(now) {
				v.Cells, version = v.Cells+1, rec.Version
			}
			if span.Deletes {
				doomed = append(doomed, key)
			} else {
				v.Digest.Add(key, version)
			}
			return true
		})
		if err = errors.Join(err, bad); err != nil || v.Key != "" {
			return doomed, err
		}
	}
	return doomed, nil
}
