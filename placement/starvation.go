package placement

import (
	"slices"
	"time"
)

const (
	// LagInterval is about how often a [Starvation] wants a sample.
	LagInterval = 200 * time.Millisecond
	// lagSamples is how many samples make a member's lag, and for how many in a row
	// the lag must stand out.
	lagSamples = 15
	// A lag stands out if it is starvedLag or more, and starvedFactor times that of most other members.
	starvedLag    = 40 * time.Millisecond
	starvedFactor = 4
	// A starved member keeps no nests for shortestRest. Without them it may seem well,
	// so each relapse within relapseTime doubles the rest.
	shortestRest = time.Minute
	longestRest  = 32 * time.Minute
	relapseTime  = 10 * time.Minute
)

// A Starvation decides whether a member gets too little of a processor to keep nests. It
// goes by how late the member's timers fire, compared with those of the others: where all
// are equally late, no other keeper would do better. The zero value is ready.
type Starvation struct {
	samples   [lagSamples]time.Duration
	next      int
	outlier   int           // For how many samples in a row the lag has stood out.
	rest      time.Duration // Zero until the member is first starved.
	restUntil time.Duration
}

// Observe takes how late a timer fired at the time now, and the lags of the other members
// that are up. It returns this member's lag, which is the median of its latest samples, and
// whether it is starved.
func (s *Starvation) Observe(now, late time.Duration, others []time.Duration) (lag time.Duration, starved bool) {
	s.samples[s.next], s.next = late, (s.next+1)%lagSamples
	lag = medianLag(s.samples[:])
	if s.outlier++; len(others) == 0 || lag < max(starvedLag, starvedFactor*medianLag(others)) {
		s.outlier = 0
	}
	if s.outlier >= lagSamples {
		if s.rest == 0 || now >= s.restUntil+relapseTime {
			s.rest = shortestRest
		} else if now >= s.restUntil {
			s.rest = min(2*s.rest, longestRest)
		}
		s.restUntil = now + s.rest
	}
	return lag, now < s.restUntil
}

func medianLag(lags []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(lags))[len(lags)/2]
}
