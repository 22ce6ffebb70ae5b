// Package latency counts how long things take, without a lock or an allocation.
package latency

import (
	"sync/atomic"
	"time"
)

const us, ms = time.Microsecond, time.Millisecond

var bounds = [...]time.Duration{
	100 * us, 250 * us, 500 * us, ms, 2500 * us, 5 * ms, 10 * ms, 25 * ms, 50 * ms,
	100 * ms, 250 * ms, 500 * ms, 1000 * ms, 2500 * ms, 5000 * ms, 10000 * ms,
}

// A Histogram counts durations in fixed buckets. The zero value is empty, and safe for
// concurrent use.
type Histogram struct {
	counts [len(bounds) + 1]atomic.Uint64 // The last is for durations past every bound.
	sum    atomic.Int64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.sum.Add(int64(d))
}

// Read calls bucket with each bound, in rising order, and the count of durations up to
// it. It returns the count and the sum of all durations.
func (h *Histogram) Read(bucket func(upTo time.Duration, count uint64)) (count uint64, sum time.Duration) {
	for i, bound := range bounds {
		count += h.counts[i].Load()
		bucket(bound, count)
	}
	return count + h.counts[len(bounds)].Load(), time.Duration(h.sum.Load())
}
