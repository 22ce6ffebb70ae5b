package placement

import "math"

const (
	// Events count steadyPace times for steady ants, and up to quickPace times for quick ones.
	steadyPace = 0.5
	quickPace  = 8
	// spanShare × MaxCells fresh uses make one span.
	spanShare = 0.5
	// scoreMemory is the half-life of the two scores, in spans.
	scoreMemory = 0.125
	// paceDoubt is added to the points scored, so that a few do not decide.
	paceDoubt = 8
	// crowdedShare of the slots must be in use for quick ants to be of any help.
	crowdedShare = 0.85
)

// A pace chooses how fast a colony's ants forget. Quick ants would hold the cells
// used in the last span, and steady ants those used most over a longer time. Each
// side scores a point for a use that only it would have served locally. When demand
// shifts, the steady side stops scoring, and the old cells' heat fades quickly.
type pace struct {
	span          int    // The fresh uses in one span.
	fresh         uint64 // Uses of cells that were not used in the span before.
	faded         uint64 // The value of fresh when the scores last faded.
	quick, steady float64
}

// A stamp is a time in 256ths of a span. Stamps wrap around.
type stamp uint16

const stampsPerSpan = 256

func newPace(slots int) pace { return pace{span: max(int(float64(slots)*spanShare), 1)} }

// observe scores one use of a cell, before the cell's counter has counted it.
func (p *pace) observe(a *accessCounter, local bool) {
	now := stamp(p.fresh * stampsPerSpan / uint64(p.span))
	recent := a.value > 0 && now-a.used < stampsPerSpan
	switch {
	case !recent:
		p.fresh++
		if local {
			p.steady++
		}
	case a.starved && !local:
		p.quick++
	}
	a.used, a.starved = now, false
}

// next ends a round, and returns the factor by which its events count. The factor
// is 1 while neither side scores, as when there are slots for every cell.
func (p *pace) next(crowded bool) float64 {
	lead := (p.quick - p.steady) / (p.quick + p.steady + paceDoubt)
	if !crowded {
		// With slots to spare, a cell starves only because its heat fades too soon.
		lead = -(p.quick + p.steady) / (p.quick + p.steady + paceDoubt)
	}
	left := math.Exp2(-float64(p.fresh-p.faded) / (scoreMemory * float64(p.span)))
	p.quick, p.steady, p.faded = p.quick*left, p.steady*left, p.fresh
	return max(math.Pow(quickPace, lead), steadyPace)
}
