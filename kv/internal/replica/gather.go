package replica

import "time"

const (
	// maxHoldSyncs is the longest that a hold is worth, in syncs.
	maxHoldSyncs = 2
	// After maxMisses holds in a row that did not pay, restBatches go out unheld.
	maxMisses, restBatches = 3, 16
)

// A gathering decides whether a batch should wait for the writers that the last one
// has just answered. Goroutines that write in a loop otherwise fall into two groups
// that take turns at the log, and each write waits for two syncs.
//
// A hold sets no timer. The driver only lets runnable goroutines go first, and
// looks again for as long as that brings more writes.
type gathering struct {
	sync         time.Duration // What a batch takes to write, of late.
	misses, rest int

	// The present hold.
	since       time.Time
	looks, vain int // The vain ones found nothing new.
	// The bytes that the last batch had, which are 0 between holds, and those that
	// this one had at the first look and at the latest.
	answered, first, latest int
}

// synced takes note of a batch, and begins a hold if one may pay. Only local
// writers are back in time, and only if no peer's answer is awaited.
func (g *gathering) synced(now time.Time, took time.Duration, bytes int, shared bool) {
	g.sync += (took - g.sync) / 8
	g.since, g.looks, g.vain, g.answered = now, 0, 0, 0
	if g.rest > 0 {
		g.rest--
	} else if !shared {
		g.answered = bytes
	}
}

func (g *gathering) holding() bool { return g.answered > 0 }

// look reports whether the hold goes on, now that so many bytes wait. The first
// look comes before the writers have their answers.
func (g *gathering) look(now time.Time, bytes int) bool {
	if g.looks++; g.looks == 1 {
		g.first = bytes
	} else if bytes == g.latest {
		g.vain++
	}
	back, inTime := bytes-g.first, now.Sub(g.since) < maxHoldSyncs*g.sync
	// The driver may be running again before any writer is, so one vain look is forgiven.
	if inTime && back < g.answered-g.answered/8 && g.vain <= 1 {
		g.latest = bytes
		return true
	}
	if inTime && back > 0 && back >= g.answered/2 {
		g.misses = 0
	} else if g.misses++; g.misses >= maxMisses {
		g.rest = restBatches
	}
	g.answered = 0
	return false
}
