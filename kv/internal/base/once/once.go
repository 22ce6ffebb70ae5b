// Package once names the calls that change data, so that each is applied once.
//
// A client, which is a node or a thin client, numbers its calls. A call is sent in
// rounds, and what one round sends to one nest is a try. A try is sent once, and never
// again. If its answer is lost, the caller settles it with that nest: the nest tells the
// outcomes that it has stored, and logs a fence, so that the try is refused if it still
// arrives. Only then are the other ops sent in another try.
package once

import (
	"math"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// A Call names one write, part of a batch, or commit. The zero Call is none.
type Call struct {
	Client uint64
	// Number grows with each of the client's calls. It is about the time in microseconds,
	// so that a nest can describe all the clients that it has forgotten by one number,
	// its horizon.
	Number uint64
	// Acked says that the client's calls with lower numbers have all returned.
	Acked uint64
	// Seen is at least every version that the client had read or written when the call began.
	// The call's changes get higher ones.
	Seen uint64
	// Openings limits the call to the nests that had opened by this count, since those are
	// all that a thin client will have fenced. No nest needs it, so Write leaves it out.
	Openings uint64
}

// EveryNest is the Openings of a node's own call, which it settles only where it has sent it.
const EveryNest = math.MaxUint64

// IsZero reports whether c names no call.
func (c *Call) IsZero() bool { return c.Number == 0 }

// Write appends the call.
func (c *Call) Write(w *codec.Writer) {
	if w.Uint(c.Number); !c.IsZero() {
		w.Uint(c.Client)
		w.Uint(c.Number - c.Acked)
		w.Int(int64(c.Number - c.Seen)) // Both are near the time, so this is short.
	}
}

// Read reads a call.
func (c *Call) Read(r *codec.Reader) {
	if *c = (Call{Number: r.Uint()}); c.IsZero() {
		return
	}
	c.Client = r.Uint()
	c.Acked = c.Number - r.Uint()
	c.Seen = c.Number - uint64(r.Int())
	if c.Acked > c.Number || c.Seen > math.MaxInt64 || c.Number > math.MaxInt64 {
		r.Fail()
	}
}

// A Try is one round of a call, as one nest sees it.
type Try struct {
	Call
	Round uint64
}

// EveryRound is the Round with which a whole call is settled.
const EveryRound = math.MaxUint64

// Write appends the try.
func (t *Try) Write(w *codec.Writer) {
	if t.Call.Write(w); !t.IsZero() {
		w.Uint(t.Round)
	}
}

// Read reads a try.
func (t *Try) Read(r *codec.Reader) {
	*t = Try{}
	if t.Call.Read(r); !t.IsZero() {
		t.Round = r.Uint()
	}
}
