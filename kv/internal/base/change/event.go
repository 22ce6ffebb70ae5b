package change

import (
	"math"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// A Kind says what an Event tells. The numbers are stored.
type Kind byte

// The kinds of event. Package kv documents them. Nests record the first three.
const (
	Put Kind = iota + 1
	Delete
	DeleteRange
	Reset
	Synced
)

// An Event is one change.
type Event struct {
	Kind Kind
	Key  string // For a DeleteRange, the start of the range.
	End  string // Of that range.
	cell.Cell
}

// Size is about the memory that the event takes.
func (e *Event) Size() int { return len(e.Key) + len(e.End) + len(e.Value) + 96 }

// Write appends the event.
func (e *Event) Write(w *codec.Writer) {
	w.Byte(byte(e.Kind))
	w.Uint(e.Version)
	w.Text(e.Key)
	switch e.Kind {
	case Put:
		w.Bytes(e.Value)
		w.Int(e.Expires)
	case DeleteRange:
		w.Text(e.End)
	}
}

// Read reads an event. Its value shares the reader's memory.
func (e *Event) Read(r *codec.Reader) {
	*e = Event{Kind: Kind(r.Byte()), Cell: cell.Cell{Version: r.Uint()}, Key: r.Text()}
	switch e.Kind {
	case Put:
		e.Value, e.Expires = r.Bytes(), r.Int()
	case DeleteRange:
		e.End = r.Text()
	case Delete, Reset, Synced:
	default:
		r.Fail()
	}
}

// A Query asks a nest for a feed's next events. The keeper answers when it has some, or has
// resolved more of the versions up to Want.
type Query struct {
	Feed uint64
	// Reader names the asker. A query ends the wait of its reader's earlier one. With no Feed,
	// that is all it does.
	Reader uint64
	After  uint64 // The reader has all the nest's events up to this version,
	Skip   int    // and so many of the next version's.
	Want   uint64 // The nest is to lift its counter to this.
	// Openings is the count of the list of nests that the reader goes by.
	Openings uint64
}

// Write appends the query.
func (q *Query) Write(w *codec.Writer) {
	w.Uint(q.Feed)
	w.Uint(q.Reader)
	w.Uint(q.After)
	w.Len(q.Skip)
	w.Uint(q.Want)
	w.Uint(q.Openings)
}

// Read reads a query.
func (q *Query) Read(r *codec.Reader) {
	*q = Query{Feed: r.Uint(), Reader: r.Uint(), After: r.Uint(), Skip: int(min(r.Uint(), math.MaxInt32)), Want: r.Uint(), Openings: r.Uint()}
}

// A Page answers a Query.
type Page struct {
	// Events are in the order of their versions. The last may be only some of those at Through+1.
	Events []Event
	// Through is the version up to which the reader now has all that the nest will ever record.
	Through uint64
	// Dropped, unless it is zero, is the version of an event that the reader needs and the nest no longer has.
	Dropped uint64
}

// Write appends the page.
func (p *Page) Write(w *codec.Writer) {
	codec.WriteList(w, p.Events, (*Event).Write)
	w.Uint(p.Through)
	w.Uint(p.Dropped)
}

// Read reads a page. Its values share the reader's memory.
func (p *Page) Read(r *codec.Reader) {
	*p = Page{Events: codec.ReadList(r, (*Event).Read), Through: r.Uint(), Dropped: r.Uint()}
}
