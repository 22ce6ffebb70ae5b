package placement

import (
	"math"
	"time"
)

const (
	// A member becomes the patron while its writes that cross the network outnumber
	// the others' calls claimLead times, and stays until all its writes no longer
	// outnumber them keepLead times.
	claimLead, keepLead = 8, 2
	// turnCalls is the least that must have spoken for a turn either way, which pays
	// for its handovers, and turnTime is the least time in which they did.
	turnCalls = 1000
	turnTime  = time.Second
	// Each claim that has ended doubles the time that the next one takes, up to
	// maxEnded times. One is forgotten in each endedMemory.
	maxEnded    = 10
	endedMemory = 10 * time.Minute
)

// Traffic is what a member has seen of users' calls in one round.
type Traffic struct {
	// Writes counts those of its own users, and Remote the ones among them that went
	// to another keeper.
	Writes, Remote float64
	// Others counts the calls that needed a keeper and came from anywhere else.
	Others float64
}

// A Patronage decides whether its member is the cluster's patron: the one that has
// nearly all the writers, and so should keep every home that it can. Keys are hashed, so
// it has nearly all the writers of each. Handing a nest
// over brings all its cells at once, even those yet to be written, where a move brings
// a few. The zero value is ready.
type Patronage struct {
	claimed bool
	ended   float64
	// The case for a turn: by how many calls it leads, and for how long it has.
	calls float64
	time  time.Duration
}

// Round takes in the traffic of so long, and reports whether the member is the patron.
// An idle one stays so.
func (p *Patronage) Round(t Traffic, elapsed time.Duration) bool {
	p.ended = max(p.ended-float64(elapsed)/float64(endedMemory), 0)
	lead, needed := t.Remote-claimLead*t.Others, time.Duration(float64(turnTime)*math.Exp2(p.ended))
	if p.claimed {
		lead, needed = keepLead*t.Others-t.Writes, turnTime
	}
	// One long round, as after a pause, is no proof that the demand lasts. A burst makes
	// no patron either, but it does count against one until that has outdone it.
	switch elapsed = min(elapsed, turnTime/2); {
	case lead > 0, p.claimed:
		p.time = min(p.time+elapsed, needed)
	case lead < 0:
		p.time -= elapsed
	}
	if p.calls += lead; p.calls <= 0 || p.time <= 0 {
		p.calls, p.time = 0, 0
	}
	if p.calls >= turnCalls && p.time >= needed {
		if p.claimed {
			p.ended = min(p.ended+1, maxEnded)
		}
		p.claimed, p.calls, p.time = !p.claimed, 0, 0
	}
	return p.claimed
}
