package replica

import "time"

const (
	// maxHoldSyncs is the longest that a hold is worth, in syncs.
	maxHoldSyncs = 2
	// After maxMisses holds in a row that did not pay, unheldBatches go out with none.
	maxMisses, unheldBatches = 3, 16
)

// A commitHold decides whether a batch should wait for the writers that the last batch
// has just answered. Goroutines that write in a loop otherwise fall into two groups that
// take turns at the log, and each write waits for two syncs.
//
// A hold sets no timer. The driver only lets runnable goroutines go first, and checks
// again for as long as that brings more writes. Writes are counted by the running total
// of proposals.
type commitHold struct {
	syncTime time.Duration // A moving average of what a batch takes to write.
	misses   int           // Holds in a row that did not pay.
	skip     int           // Batches still to go out with no hold.

	total     uint64 // The running total when the last batch left.
	lastBatch uint64 // The number of writes in that batch.

	// The hold under way.
	expected           uint64 // Writers that may come back; 0 between holds.
	since              time.Time
	checks, idleChecks int    // The idle ones found nothing new.
	atFirst, atLatest  uint64 // The running total at the first check and at the latest.
}

// release ends any hold, because the driver is taking the proposals.
func (h *commitHold) release(total uint64) {
	if h.expected = 0; total > h.total {
		h.total, h.lastBatch = total, total-h.total
	}
}

// synced takes note of a batch, and begins a hold if one may pay. Only local writers are
// back in time, and only if no other voter's answer is awaited.
func (h *commitHold) synced(now time.Time, took time.Duration, shared bool) {
	h.syncTime += (took - h.syncTime) / 8
	h.since, h.checks, h.idleChecks, h.expected = now, 0, 0, 0
	if h.skip > 0 {
		h.skip--
	} else if !shared {
		h.expected = h.lastBatch
	}
	h.lastBatch = 0
}

func (h *commitHold) active() bool { return h.expected > 0 }

// maxChecks ends a hold even if no time passes, as under a simulated clock.
const maxChecks = 1000

// check reports whether the hold goes on. While the last batch is still being applied,
// its writers have no answers yet, and a check that finds nothing new does not count.
func (h *commitHold) check(now time.Time, total uint64, applying bool) bool {
	if h.checks++; h.checks == 1 {
		h.atFirst = total
	} else if total == h.atLatest && !applying {
		h.idleChecks++
	}
	back, inTime := total-h.atFirst, now.Sub(h.since) < maxHoldSyncs*h.syncTime && h.checks < maxChecks
	// The driver may be running again before any writer is, so one idle check is forgiven.
	if inTime && back < h.expected-h.expected/8 && h.idleChecks <= 1 {
		h.atLatest = total
		return true
	}
	if inTime && back > 0 && back >= h.expected/2 {
		h.misses = 0
	} else if h.misses++; h.misses >= maxMisses {
		h.skip = unheldBatches
	}
	h.expected = 0
	return false
}
