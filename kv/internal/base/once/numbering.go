package once

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	// horizonMargin is how far past a horizon the numbers of a client with a slow clock jump.
	horizonMargin = uint64(5 * time.Minute / time.Microsecond)
	// century is how far ahead of a node's numbers those of its thin clients may be.
	century = uint64(100 * 365 * 24 * time.Hour / time.Microsecond)
)

// A Numbering numbers the calls of one client, and knows which are under way. The zero
// value is ready, and is safe for concurrent use.
//
// Clocks need not agree. A nest refuses a number below its horizon and names the
// horizon, and the numbers then continue from there.
type Numbering struct {
	horizon, seen atomic.Uint64

	mu             sync.Mutex
	client, latest uint64
	ahead          uint64 // By how much the numbers are ahead of the clock.
	oldest, newest *Ticket
}

// A Ticket is a call that is under way.
type Ticket struct {
	Call
	older, newer *Ticket
}

// Begin gives t the next number, at the wall time now in nanoseconds. The caller must
// call End.
func (n *Numbering) Begin(t *Ticket, now int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.client == 0 {
		n.client = ident.Random()
	}
	if horizon := n.Horizon(); micros(now)+n.ahead < horizon {
		n.ahead = horizon + horizonMargin - micros(now)
	}
	n.latest = max(n.latest+1, micros(now)+n.ahead)
	*t = Ticket{Call: Call{Client: n.client, Number: n.latest, Seen: n.Seen()}, older: n.newest}
	if n.newest == nil {
		n.oldest = t
	} else {
		n.newest.newer = t
	}
	n.newest, t.Acked = t, n.oldest.Number
}

// End says that the call of t has returned, so that nobody will ask for its outcome.
func (n *Numbering) End(t *Ticket) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t.older == nil {
		n.oldest = t.newer
	} else {
		t.older.newer = t.newer
	}
	if t.newer == nil {
		n.newest = t.older
	} else {
		t.newer.older = t.older
	}
	t.older, t.newer = nil, nil
}

// Horizon returns the highest horizon that RaiseHorizon has been given.
func (n *Numbering) Horizon() uint64 { return n.horizon.Load() }

// RaiseHorizon keeps later numbers above the horizon of a nest.
func (n *Numbering) RaiseHorizon(horizon uint64) { raise(&n.horizon, horizon) }

// Seen returns the highest version that Saw has been given.
func (n *Numbering) Seen() uint64 { return n.seen.Load() }

// Saw has the changes of later calls get versions above this one.
func (n *Numbering) Saw(version uint64) { raise(&n.seen, version) }

func raise(n *atomic.Uint64, to uint64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}

// NumberIsInRange reports whether a clock could have given another client's call its number,
// at the wall time now. A number far in the future would use up the numbers of every client.
func (n *Numbering) NumberIsInRange(c Call, now int64) bool {
	return c.Number <= max(micros(now), n.Horizon())+century
}

func micros(nanos int64) uint64 { return uint64(max(nanos, 0) / 1000) }
