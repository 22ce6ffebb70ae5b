package placement

import (
	"math"
	"slices"
)

const (
	// maxRestless and maxRestlessBytes bound the keys listed between two swarms.
	// A cell that misses the list gets on it with its next write after a swarm.
	maxRestless      = 1 << 13
	maxRestlessBytes = 1 << 19
	// minGain is the least gain for which a cell moves; each recent move doubles it.
	minGain = 2
	// minShare is the least share of a cell's writes that a move must save.
	minShare = 0.4
	// minLoyalty is the loyalty below which a writer's lead over the keeper is
	// taken for chance, unless it passes a sign test: sureLead × √(their writes).
	minLoyalty = 0.25
	sureLead   = 2.7
)

// An Ant is the cells that swarm to one destination, and travel together.
type Ant struct {
	To    Node
	Cells []Passenger
}

// A Passenger is a swarming cell.
type Passenger struct {
	Key  string
	Gain float32 // The round trips that the move would have saved lately.
}

// stir lists a cell for the next swarm, if it has writes enough to move.
func (l *Ledger) stir(a *account, key string) {
	if a.restless || a.writes < minGain || len(l.restless) >= maxRestless || l.keyBytes+len(key) > maxRestlessBytes {
		return
	}
	a.restless = true
	l.restless = append(l.restless, key)
	l.keyBytes += len(key)
}

// judge scores, against the write that has now come, the move that the cell's
// counters suggested. So the ledger learns what moves are worth without making any.
func (l *Ledger) judge(a *account, member, keeper Node) {
	var leader tally
	var kept float32
	for i := range a.tallies {
		if t := &a.tallies[i]; t.node == keeper {
			kept = t.pull
		} else if t.pull > leader.pull {
			leader = *t
		}
	}
	// A hot cell has few votes a round, lest one burst of writes speak for the nest.
	if leader.node == 0 || leader.burst > 1 || leader.pull-kept < minShare*a.writes {
		return
	}
	var saved float32
	switch member {
	case leader.node:
		saved = 1
	case keeper:
		saved = -1
	}
	l.loyalty += (saved - l.loyalty) * sampleWeight
}

// Swarm returns the cells that should be offered to another node, out of those
// that other nodes wrote since the last call. holders names the nodes that have
// a copy of a cell; it must not call the ledger.
func (l *Ledger) Swarm(now Clock, keeper Node, holders func(key string) []Node) []Ant {
	var ants []Ant
	for _, key := range l.restless {
		a := l.accounts.find(fingerprintOf(key))
		if a == nil || !a.restless {
			continue
		}
		a.age(now.tick())
		if to, gain := l.destination(a, keeper, key, holders); to != 0 {
			i := slices.IndexFunc(ants, func(ant Ant) bool { return ant.To == to })
			if i < 0 {
				i, ants = len(ants), append(ants, Ant{To: to})
			}
			ants[i].Cells = append(ants[i].Cells, Passenger{Key: key, Gain: gain})
		}
		a.restless = false
		for i := range a.tallies {
			a.tallies[i].burst = 0
		}
	}
	clear(l.restless)
	l.restless, l.keyBytes = l.restless[:0], 0
	return ants
}

// destination returns the node that gains most from keeping a cell, or zero if
// none gains enough.
func (l *Ledger) destination(a *account, keeper Node, key string, holders func(string) []Node) (to Node, gain float32) {
	var writes, burst float32
	for _, t := range a.tallies {
		writes += t.pull
		burst += float32(t.burst)
	}
	need := max(minGain*float32(math.Exp2(float64(a.moves))), minShare*writes)
	k := a.peek(keeper)
	if writes-k.pull < need {
		return 0, 0
	}
	held := holders(key)
	for _, t := range a.tallies {
		if t.node == keeper || t.pull == 0 {
			continue
		}
		// The counters of a very hot cell span milliseconds, in which any node can
		// lead by luck. It must have led for the whole round as well.
		if burst > 1/(1-writeFade) && float32(t.burst)-float32(k.burst) < minShare*burst {
			continue
		}
		g := t.pull - k.pull
		if l.loyalty < minLoyalty && g < sureLead*float32(math.Sqrt(float64(t.pull+k.pull))) {
			continue
		}
		// Beside its writes, a keeper saves either its reads or the cost of a copy
		// to other writers. If others hold copies, that cost is paid anyway.
		switch {
		case len(held) == 0:
			g += min(t.reads, writes-t.pull) - min(k.reads, writes-k.pull)
		case len(held) == 1 && held[0] == t.node:
			g += writes - t.pull - min(k.reads, writes-k.pull)
		}
		if g >= need && g > gain {
			to, gain = t.node, g
		}
	}
	return to, gain
}

// changingHands reports whether a writer is new to a cell that mostly one other node wrote.
func (a *account) changingHands(writer Node) bool {
	const newcomerWrites, ownerShare = 3, 0.75
	var others, owner float32
	for i := range a.tallies {
		if t := &a.tallies[i]; t.node != writer {
			others, owner = others+t.pull, max(owner, t.pull)
		} else if t.pull >= newcomerWrites {
			return false
		}
	}
	return owner >= ownerShare*others
}
