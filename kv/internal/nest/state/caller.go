package state

import (
	"encoding/binary"
	"iter"
	"maps"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/once"
)

// A note is what a nest remembers of one try. It is stored as the call's number, the
// kind, and the body behind its length.
type note struct {
	number uint64
	kind   noteKind
	body   []byte
}

type noteKind byte

// The numbers are stored.
const (
	resultsNote noteKind = iota + 1 // The body is what writeResults wrote.
	fenceNote                       // The body is the last round that is refused.
)

func (n *note) write(w *codec.Writer) {
	w.Uint(n.number)
	w.Byte(byte(n.kind))
	w.Bytes(n.body)
}

func readNote(r *codec.Reader) note {
	return note{number: r.Uint(), kind: noteKind(r.Byte()), body: r.Bytes()}
}

// A page is a run of one client's notes, which is stored as one row.
type page struct {
	index   uint64 // Zero for the open page; full ones count from 1.
	tick    uint64 // The nest's time when the page last changed.
	highest uint64 // No note on the page has a higher number.
	notes   []byte
}

const (
	// fullPage is the size from which a page is no longer rewritten.
	fullPage = 2 << 10
	// pageOverhead is roughly the memory that a page takes beside its notes.
	pageOverhead = 192
)

func (p *page) size() int { return len(p.notes) + pageOverhead }

// A caller is what a nest remembers of one client. Most clients acknowledge their calls
// soon, and have only the open page: one row, which the write buffer overwrites in place.
type caller struct {
	client  uint64
	openKey string // The key of the open page.
	// lowest is the first call that may still be applied or settled. Those before it
	// are acknowledged or forgotten.
	lowest uint64
	open   page
	full   []page            // Oldest first.
	fences map[uint64]uint64 // The fence notes: the last refused round of each call.

	changed bool // By the entry being applied.
}

func newCaller(client, lowest uint64) *caller {
	return &caller{client: client, openKey: pageKey(client, 0), lowest: lowest}
}

func (c *caller) isFenced(t once.Try) bool {
	last, ok := c.fences[t.Number]
	return ok && t.Round <= last
}

func (c *caller) fence(number, round uint64) {
	if c.fences == nil {
		c.fences = map[uint64]uint64{}
	}
	c.fences[number] = max(c.fences[number], round)
}

// notesOf yields the notes of one call.
func (c *caller) notesOf(number uint64) iter.Seq[note] {
	return func(yield func(note) bool) {
		for _, p := range append(c.full[:len(c.full):len(c.full)], c.open) {
			for r := (codec.Reader{B: p.notes}); p.highest >= number && r.More(); {
				if n := readNote(&r); n.number == number && !yield(n) {
					return
				}
			}
		}
	}
}

// trim drops the fences, and the notes on the open page, of the calls before lowest.
func (c *caller) trim() {
	if len(c.fences) > 0 {
		maps.DeleteFunc(c.fences, func(number, _ uint64) bool { return number < c.lowest })
	}
	kept := c.open.notes[:0]
	c.open.highest = 0
	for r := (codec.Reader{B: c.open.notes}); r.More(); {
		rest := r.B
		if n := readNote(&r); n.number >= c.lowest {
			kept = append(kept, rest[:len(rest)-len(r.B)]...)
			c.open.highest = max(c.open.highest, n.number)
		}
	}
	c.open.notes = kept
}

// pageKey is the client and the page's index, in 8 big-endian bytes each.
func pageKey(client, index uint64) string {
	var key [16]byte
	binary.BigEndian.PutUint64(key[:], client)
	binary.BigEndian.PutUint64(key[8:], index)
	return string(key[:])
}

// encodePage returns a page's row: its tick, the caller's lowest call, and its notes.
func (c *caller) encodePage(p *page) []byte {
	w := codec.Writer{B: make([]byte, 0, len(p.notes)+2*binary.MaxVarintLen64)}
	w.Uint(p.tick)
	w.Uint(c.lowest)
	return append(w.B, p.notes...)
}

// loadPage takes in a row that encodePage made. Rows come in the order of their keys.
func (c *caller) loadPage(index uint64, r *codec.Reader) *page {
	p := page{index: index, tick: r.Uint()}
	c.lowest = max(c.lowest, r.Uint())
	p.notes = append(p.notes, r.B...)
	for r.More() {
		n := readNote(r)
		if p.highest = max(p.highest, n.number); n.kind == fenceNote {
			c.fence(n.number, (&codec.Reader{B: n.body}).Uint())
		}
	}
	if index == 0 {
		c.open = p
	} else {
		c.full = append(c.full, p)
	}
	return &p
}
