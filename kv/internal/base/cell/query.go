package cell

import (
	"cmp"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// MaxPage is the most keys in one page of a scan, one read or one write.
const MaxPage = 4096

// A ScanStep says what a Query asks of a node.
type ScanStep byte

// The steps.
const (
	// ScanLive lists a page as it is now. The pages of such a scan are no snapshot.
	ScanLive ScanStep = iota
	// ScanFirst takes a snapshot and lists its first page, which names it if more will follow.
	ScanFirst
	// ScanNext lists a page of the Snapshot, which may then forget the keys outside the range.
	ScanNext
	// ScanPin takes a snapshot and names it, but lists nothing.
	ScanPin
	// ScanPinned lists a page of the Snapshot, which stays whole.
	ScanPinned
	// ScanCount takes a snapshot and counts its keys.
	ScanCount
	// ScanRenew says that the Snapshot is still being read.
	ScanRenew
	// ScanEnd lets go of the Snapshot.
	ScanEnd
)

// A Snapshot names the pins that keep a range as it was at one moment. Any node can read it.
type Snapshot struct {
	ID    uint64 // Zero: there is none.
	Nests []ident.Nest
}

func (s *Snapshot) write(w *codec.Writer) {
	w.Uint(s.ID)
	codec.WriteList(w, s.Nests, func(n *ident.Nest, w *codec.Writer) { w.Uint(uint64(*n)) })
}

func (s *Snapshot) read(r *codec.Reader) {
	s.ID = r.Uint()
	if peek := *r; peek.Uint() > ident.MaxNests {
		r.Fail()
	}
	s.Nests = codec.ReadList(r, func(n *ident.Nest, r *codec.Reader) { *n = ident.Nest(r.Uint()) })
}

// A Query asks for a page of a scan.
type Query struct {
	Range
	Step     ScanStep
	Snapshot Snapshot
	Limit    int // The most items wanted.
	KeysOnly bool
	Reverse  bool
	// Holes has keys of the range that a snapshot leaves out; see KeySet.
	Holes []Range
	// Last says that the reader stops once it has Limit items.
	Last bool
	// Quorum makes a new snapshot rely on no clock, at the cost of further round trips.
	Quorum bool
}

// Write appends the query.
func (q *Query) Write(w *codec.Writer) {
	w.Text(q.Start)
	w.Text(q.End)
	w.Byte(byte(q.Step))
	q.Snapshot.write(w)
	w.Len(q.Limit)
	w.Bool(q.KeysOnly)
	w.Bool(q.Reverse)
	w.Bool(q.Last)
	w.Bool(q.Quorum)
	codec.WriteList(w, q.Holes, (*Range).Write)
}

// Read reads a query.
func (q *Query) Read(r *codec.Reader) {
	q.Start, q.End = r.Text(), r.Text()
	if q.Step = ScanStep(r.Byte()); q.Step > ScanEnd {
		r.Fail()
	}
	q.Snapshot.read(r)
	q.Limit = int(min(r.Uint(), MaxPage))
	q.KeysOnly, q.Reverse, q.Last, q.Quorum = r.Bool(), r.Bool(), r.Bool(), r.Bool()
	if peek := *r; peek.Uint() > MaxHoles {
		r.Fail()
	}
	q.Holes = codec.ReadList(r, (*Range).Read)
	if slices.ContainsFunc(q.Holes, func(hole Range) bool { return hole.End == "" || max(len(hole.Start), len(hole.End)) > MaxKey+1 }) {
		r.Fail()
	}
}

// Keys returns the keys that the query is about.
func (q *Query) Keys() KeySet { return KeySet{q.Range, q.Holes} }

// PastHoles moves an edge to the far side of the holes that it lies in. That spares the scan
// their keys, and does not give one away.
func (q *Query) PastHoles(edge string) string {
	for edge != "" {
		i := slices.IndexFunc(q.Holes, func(hole Range) bool {
			return q.Reverse && hole.Start < edge && edge <= hole.End || !q.Reverse && hole.Contains(edge)
		})
		if i < 0 {
			break
		}
		if edge = q.Holes[i].End; q.Reverse {
			edge = q.Holes[i].Start
		}
		if !q.Contains(edge) || edge == q.Start {
			return ""
		}
	}
	return edge
}

// Compare orders two keys, or two edges, as the scan meets them.
func (q *Query) Compare(a, b string) int {
	if q.Reverse {
		a, b = b, a
	}
	return cmp.Compare(a, b)
}

// Edge returns the Page.Next of a page that stops just short of key.
func (q *Query) Edge(key string) string {
	if q.Reverse {
		return After(key)
	}
	return key
}

// Nearer returns the one of two edges that the scan meets first. An empty edge is the end.
func (q *Query) Nearer(a, b string) string {
	if a == "" || b != "" && q.Compare(b, a) < 0 {
		return b
	}
	return a
}

// Upto returns the keys of the range that the scan meets before the edge next.
func (q *Query) Upto(next string) Range {
	switch {
	case next == "":
		return q.Range
	case q.Reverse:
		return Range{Start: next, End: q.End}
	}
	return Range{Start: q.Start, End: next}
}

// Skip takes the keys before the edge next, which is not empty, out of the range.
func (q *Query) Skip(next string) {
	if q.Reverse {
		q.End = next
	} else {
		q.Start = next
	}
}

// A Page is a stretch of a scan, in the scan's order. It may be empty and still go on.
type Page struct {
	Items []Item
	// Next is the edge of the rest of the range: its start, or in reverse its end. It is empty
	// if there is no rest.
	Next     string
	Count    int      // Takes the place of Items for ScanCount.
	Snapshot Snapshot // See ScanFirst.
}

// Truncate keeps the first n items of a page that has more.
func (p *Page) Truncate(q *Query, n int) { p.Items, p.Next = p.Items[:n], q.Edge(p.Items[n].Key) }

// Write appends the page.
func (p *Page) Write(w *codec.Writer) {
	codec.WriteList(w, p.Items, (*Item).Write)
	w.Text(p.Next)
	w.Len(p.Count)
	p.Snapshot.write(w)
}

// Read reads a page. Its values share the reader's memory.
func (p *Page) Read(r *codec.Reader) {
	p.Items = codec.ReadList(r, (*Item).Read)
	p.Next, p.Count = r.Text(), int(r.Uint())
	p.Snapshot.read(r)
}
