package replica

import "time"

const (
	// maxDelaySyncs is the longest that a delay is worth, in syncs.
	maxDelaySyncs = 2
	// After maxMisses delays in a row that did not pay, undelayedBatches go out with none.
	maxMisses, undelayedBatches = 3, 16
)

// A commitDelay decides whether a batch should wait for the writers that the last batch
// has just answered. Goroutines that write in a loop otherwise fall into two groups that
// take turns at the log, and each write waits for two syncs.
//
// A delay sets no timer. The driver only lets runnable goroutines go first, and checks
// again for as long as that brings more writes. Writes are counted by the running total
// of proposals.
type commitDelay struct {
	syncTime time.Duration // A moving average of what a batch takes to write.
	misses   int           // Delays in a row that did not pay.
	skip     int           // Batches still to go out with no delay.

	total     uint64 // The running total when the last batch left.
	lastBatch uint64 // The number of writes in that batch.

	// The delay under way.
	expected           uint64 // Writers that may come back; 0 between delays.
	since              time.Time
	checks, idleChecks int    // The idle ones found nothing new.
	atFirst, atLatest  uint64 // The running total at the first check and at the latest.
}

// release ends any delay, because the driver is taking the proposals.
func (d *commitDelay) release(total uint64) {
	d.expected = 0
	if total > d.total {
		d.total, d.lastBatch = total, total-d.total
	}
}

// synced takes note of a batch, and begins a delay if one may pay. Only local writers are
// back in time, and only if no other voter's answer is awaited.
func (d *commitDelay) synced(now time.Time, took time.Duration, shared bool) {
	d.syncTime += (took - d.syncTime) / 8
	d.since, d.checks, d.idleChecks, d.expected = now, 0, 0, 0
	if d.skip > 0 {
		d.skip--
	} else if !shared {
		d.expected = d.lastBatch
	}
	d.lastBatch = 0
}

func (d *commitDelay) active() bool { return d.expected > 0 }

// maxChecks ends a delay even if no time passes, as under a simulated clock.
const maxChecks = 1000

// check reports whether the delay goes on. While the last batch is still being applied,
// its writers have no answers yet, and a check that finds nothing new does not count.
func (d *commitDelay) check(now time.Time, total uint64, applying bool) bool {
	if d.checks++; d.checks == 1 {
		d.atFirst = total
	} else if total == d.atLatest && !applying {
		d.idleChecks++
	}
	back, inTime := total-d.atFirst, now.Sub(d.since) < maxDelaySyncs*d.syncTime && d.checks < maxChecks
	// The driver may be running again before any writer is, so one idle check is forgiven.
	if inTime && back < d.expected-d.expected/8 && d.idleChecks <= 1 {
		d.atLatest = total
		return true
	}
	if inTime && back > 0 && back >= d.expected/2 {
		d.misses = 0
	} else if d.misses++; d.misses >= maxMisses {
		d.skip = undelayedBatches
	}
	d.expected = 0
	return false
}
