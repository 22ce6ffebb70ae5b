package replica

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/latency"
)

// Counters say what a host's replicas have done since it was opened.
type Counters struct {
	Elections atomic.Uint64     // Those that they won.
	Syncs     latency.Histogram // Writing one batch to the log, and syncing it.
	Commits   latency.Histogram // From a leader's proposing an entry to its applying it.
}

// Counters returns the host's counters, which go on counting.
func (h *Host) Counters() *Counters { return &h.counters }

// A commitTimer times the entries that a leader has in flight, oldest first.
type commitTimer []timedEntry

type timedEntry struct {
	index    uint64
	proposed time.Time
}

func (t *commitTimer) start(index uint64) { *t = append(*t, timedEntry{index, time.Now()}) }

// finish counts the entries up to applied in commits.
func (t *commitTimer) finish(applied uint64, commits *latency.Histogram) {
	n := 0
	for ; n < len(*t) && (*t)[n].index <= applied; n++ {
		commits.Observe(time.Since((*t)[n].proposed))
	}
	*t = slices.Delete(*t, 0, n)
}
