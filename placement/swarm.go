package placement

import (
	"math"
	"slices"
)

const (
	// maxListed and maxListedBytes bound the keys listed between two swarms.
	// A cell that misses the list gets on it with its next write after a swarm.
	maxListed      = 1 << 13
	maxListedBytes = 1 << 19
	// minGain is the least gain for which a cell moves; each recent move doubles it.
	minGain = 2
	// minShare is the least share of a cell's writes that a move must save.
	minShare = 0.4
	// minLoyalty is the loyalty below which a writer's lead over the keeper is
	// taken for chance, unless it passes a sign test: sureLead × √(their writes).
	minLoyalty = 0.25
	sureLead   = 2.7
	// A write that meets a move waits for it, about four round trips. So a cell with
	// busyWrites in a round moves only once its writes pause, or once longBurst of
	// them suggest that they will go on for long enough to repay the wait. That many
	// writes bring the cell's faded count to longHistory.
	busyWrites  = 3
	longBurst   = 16
	longHistory = 10
)

// An Ant is the cells that swarm to one destination, and travel together.
type Ant struct {
	To    Node
	Cells []Candidate
}

// A Candidate is a cell that is offered to another node.
type Candidate struct {
	Key  string
	Gain float32 // The round trips that the move would have saved lately.
}

// list lists a cell for the next swarm, if there is room.
func (l *Ledger) list(a *account, key string) {
	if a.listed || len(l.listed) >= maxListed || l.keyBytes+len(key) > maxListedBytes {
		return
	}
	a.listed = true
	l.listed = append(l.listed, key)
	l.keyBytes += len(key)
}

// scoreLoyalty scores, against the write that has now come, the move that the cell's
// counters suggested. So the ledger learns what moves are worth without making any.
func (l *Ledger) scoreLoyalty(a *account, member, keeper Node) {
	var leader usage
	var kept float32
	for i := range a.usages {
		if u := &a.usages[i]; u.node == keeper {
			kept = u.pull
		} else if u.pull > leader.pull {
			leader = *u
		}
	}
	// A hot cell has few votes a round, so that one burst of writes does not speak for the nest.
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
	waiting, waitingBytes := 0, 0
	for _, key := range l.listed {
		a := l.accounts.find(fingerprintOf(key))
		if a == nil || !a.listed {
			continue
		}
		if a.inShortBurst(l.round) {
			l.listed[waiting] = key
			waiting, waitingBytes = waiting+1, waitingBytes+len(key)
			continue
		}
		a.age(now.tick())
		to, gain := l.destination(a, keeper, key, holders)
		quick := l.quickMove(a) && a.burst() < longBurst
		if quick {
			to, gain = a.move.to, max(gain, 1)
		}
		if to != 0 {
			if to = l.Sites.promote(a, to); quick {
				a.forgetAllBut(to) // Or the old counts would draw the cell back.
			}
			if a.control {
				l.moveTrials.cancel(&a.move)
			}
			i := slices.IndexFunc(ants, func(ant Ant) bool { return ant.To == to })
			if i < 0 {
				i, ants = len(ants), append(ants, Ant{To: to})
			}
			ants[i].Cells = append(ants[i].Cells, Candidate{Key: key, Gain: gain})
		}
		a.listed = false
		for i := range a.usages {
			a.usages[i].burst = 0
		}
	}
	clear(l.listed[waiting:])
	l.listed, l.keyBytes = l.listed[:waiting], waitingBytes
	l.round++
	return ants
}

// inShortBurst reports whether a move now would probably hold up a write, and may not be repaid.
func (a *account) inShortBurst(round uint16) bool {
	return a.round == round && a.inRound >= busyWrites && a.burst() < longBurst && a.writes < longHistory
}

// destination is the steady ants' choice: the node that gains most from keeping a
// cell, or zero if none gains enough.
func (l *Ledger) destination(a *account, keeper Node, key string, holders func(string) []Node) (to Node, gain float32) {
	var writes float32
	for _, u := range a.usages {
		writes += u.pull
	}
	burst := a.burst()
	need := max(minGain*float32(math.Exp2(float64(a.moves))), minShare*writes)
	k := a.peek(keeper)
	if writes-k.pull < need {
		return 0, 0
	}
	held := holders(key)
	k.node = keeper
	k = l.Sites.withSiteReads(a, k)
	for _, u := range a.usages {
		if u.pull == 0 || l.Sites.Together(u.node, keeper) {
			continue
		}
		// The counters of a very hot cell span milliseconds, in which any node can
		// lead by luck. It must have led for the whole round as well.
		if burst > 1/(1-writeFade) && float32(u.burst)-float32(k.burst) < minShare*burst {
			continue
		}
		g := u.pull - k.pull
		if l.loyalty < minLoyalty && g < sureLead*float32(math.Sqrt(float64(u.pull+k.pull))) {
			continue
		}
		g += l.readGain(l.Sites.withSiteReads(a, u), k, writes, held)
		if g >= need && g > gain {
			to, gain = u.node, g
		}
	}
	return to, gain
}

// readGain is what a move from k to u saves besides u's writes. A keeper's site is spared
// either its reads or what its copies would cost the other writers. If third sites
// hold copies, that cost is paid anyway.
func (l *Ledger) readGain(u, k usage, writes float32, holders []Node) float32 {
	saved := min(u.reads, writes-u.pull)
	for _, holder := range holders {
		switch {
		case l.Sites.Together(holder, u.node):
			saved = writes - u.pull
		case !l.Sites.Together(holder, k.node):
			return 0
		}
	}
	return saved - min(k.reads, writes-k.pull)
}

// changingHands reports whether a writer is new to a cell that mostly one other node wrote.
func (a *account) changingHands(writer Node) bool {
	const newcomerWrites, ownerShare = 3, 0.75
	var others, owner float32
	for i := range a.usages {
		if u := &a.usages[i]; u.node != writer {
			others, owner = others+u.pull, max(owner, u.pull)
		} else if u.pull >= newcomerWrites {
			return false
		}
	}
	return owner >= ownerShare*others
}
