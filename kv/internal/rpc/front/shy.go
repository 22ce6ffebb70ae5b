package front

import (
	"sync/atomic"
	"time"
)

const (
	// slowGlance is longer than a small cell takes from memory, and no longer than
	// most disks take.
	slowGlance = 100 * time.Microsecond
	// shyGets is how many gets a slow glance sends to goroutines.
	shyGets = 64
)

// Shyness keeps gets off the connections' readers while they meet the disk. A reader
// would make them one after another, and hold up every call behind them.
type shyness struct{ left atomic.Int32 }

// dares reports whether the next get may be tried on a reader.
func (s *shyness) dares() bool { return s.left.Load() <= 0 || s.left.Add(-1) < 0 }

// note takes the time that such a get took.
func (s *shyness) note(took time.Duration) {
	if took >= slowGlance {
		s.left.Store(shyGets)
	}
}
