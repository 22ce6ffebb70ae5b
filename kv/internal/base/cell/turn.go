package cell

import (
	"math/rand/v2"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// A TurnID names one wait of one caller at the keepers, and the turn that follows. Zero is none.
type TurnID uint64

// maxAge keeps sums with a Turn's age from overflowing.
const maxAge = 10 * 365 * 24 * time.Hour

// A Turn is a caller's claim to a place in the queue for some keys.
type Turn struct {
	ID TurnID
	// Age is how long the caller has been trying. The oldest goes first, so a caller that has
	// to ask again keeps its place, and no clocks need agree.
	Age time.Duration
}

// NewTurn returns a turn for a caller that began at start.
func NewTurn(start time.Time) Turn { return Turn{TurnID(rand.Uint64() | 1), time.Since(start)} }

// Write appends the turn.
func (t *Turn) Write(w *codec.Writer) {
	w.Uint(uint64(t.ID))
	w.Uint(uint64(t.Age))
}

// Read reads a turn.
func (t *Turn) Read(r *codec.Reader) {
	t.ID, t.Age = TurnID(r.Uint()), time.Duration(min(r.Uint(), uint64(maxAge)))
}
