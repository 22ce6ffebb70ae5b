package wire

import (
	"sync"
	"sync/atomic"
)

// maxHeldTurns is how many callers may resume while a call is held back.
const maxHeldTurns = 64

// A Crowd is the goroutines that share some connections. A batch of replies wakes many
// at once, and most call again straight away, so their calls are held back until all
// have resumed, and then share writes. No timer is involved, and a lone caller never
// waits. The zero value is ready.
type Crowd struct {
	stirring atomic.Int32 // Callers that have been woken and not yet run, and readers that are waking them.
	turns    atomic.Uint32
	holding  atomic.Bool // held is not empty.

	mu   sync.Mutex // Taken after a connection's.
	held []*Conn
}

func (cr *Crowd) stir() {
	if cr != nil {
		cr.stirring.Add(1)
	}
}

// settle undoes one stir. The caller holds no connection's lock.
func (cr *Crowd) settle() {
	if cr == nil {
		return
	}
	last := cr.stirring.Add(-1) == 0
	if !cr.holding.Load() || !last && cr.turns.Add(1) < maxHeldTurns {
		return
	}
	var room [8]*Conn
	cr.mu.Lock()
	held := append(room[:0], cr.held...)
	clear(cr.held)
	cr.held = cr.held[:0]
	cr.holding.Store(false)
	cr.turns.Store(0)
	cr.mu.Unlock()
	for _, c := range held {
		c.mu.Lock()
		c.held, c.gathered = false, true
		c.wakeWriterLocked()
		c.mu.Unlock()
	}
}

// holdsLocked reports whether c's writer may be left asleep, for settle to wake.
func (cr *Crowd) holdsLocked(c *Conn) bool {
	if cr == nil || cr.stirring.Load() == 0 {
		return false
	}
	if !c.held {
		c.held = true
		cr.mu.Lock()
		cr.held = append(cr.held, c)
		cr.holding.Store(true)
		cr.mu.Unlock()
	}
	return cr.stirring.Load() > 0 // Otherwise the last settle may have missed it.
}
