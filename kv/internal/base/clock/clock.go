// Package clock reads a machine's two clocks together, and lets a test skew them.
package clock

import (
	"sync/atomic"
	"time"
)

// An Instant is one reading of both clocks. The monotonic one stops while a
// machine sleeps and the wall clock can be set back, so a lease trusts neither
// alone.
type Instant struct {
	Mono time.Duration // Since the Clock was made.
	Wall int64         // Nanoseconds since 1970.
}

// Add returns the instant d later on both clocks.
func (i Instant) Add(d time.Duration) Instant { return Instant{i.Mono + d, i.Wall + int64(d)} }

// Until returns the time left to end by whichever clock leaves less.
func (i Instant) Until(end Instant) time.Duration {
	return min(end.Mono-i.Mono, time.Duration(end.Wall-i.Wall))
}

// A Clock is safe for concurrent use.
type Clock struct {
	start time.Time
	drift float64
	step  atomic.Int64
}

// New returns a clock that runs fast by the share drift, or slow if it is
// negative. Outside tests drift is zero.
func New(drift float64) *Clock { return &Clock{start: time.Now(), drift: drift} }

// Now reads both clocks.
func (c *Clock) Now() Instant {
	t := time.Now()
	since := t.Sub(c.start)
	return Instant{since, t.UnixNano() + c.step.Load()}.Add(c.gain(since))
}

// Mono reads the monotonic clock alone, which takes half as long.
func (c *Clock) Mono() time.Duration {
	since := time.Since(c.start)
	return since + c.gain(since)
}

// gain is by how much the clock has run ahead in so long.
func (c *Clock) gain(d time.Duration) time.Duration { return time.Duration(float64(d) * c.drift) }

// StepWall sets the wall clock forward by d, or back.
func (c *Clock) StepWall(d time.Duration) { c.step.Add(int64(d)) }
