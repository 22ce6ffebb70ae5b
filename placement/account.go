package placement

import (
	"math"
	"slices"
)

// A usage is one node's recent use of one cell.
type usage struct {
	node   Node
	reads  float32
	writes float32 // Its own.
	pull   float32 // The writes that would be local if it were the keeper: its own and its visitors', or as a delegate its site's.
	burst  uint16  // Its pull since the cell was listed, not faded.
	streak uint8   // Its reads since another node wrote, up to sureStreak.
	run    uint8   // Its pull since another node wrote or the keeper read, up to 255.
}

// An account is the keeper's counters for one cell.
type account struct {
	usages     []usage
	writes     float32 // By all nodes.
	moves      float32
	at         tick
	copy, move advice // The latest that a quick or eager ant has given.
	control    bool
	round      uint16 // Of the last write.
	inRound    uint8  // The writes in that round, up to 255.
	listed     bool   // For the next swarm.
}

// countWrite fades the counters and adds a write to the writer's. It ends any advice to move.
func (a *account) countWrite(writer Node, round uint16, atKeeper bool) {
	a.fade(writeFade)
	if atKeeper {
		a.moves *= repayFade
	} else {
		a.moves *= moveFade
	}
	if a.round != round {
		a.round, a.inRound = round, 0
	}
	a.inRound, a.move = oneMore(a.inRound), advice{}
	a.writes++
	a.usage(writer).writes++
}

func oneMore(n uint8) uint8 { return min(n, math.MaxUint8-1) + 1 }

// endRuns resets the streaks and runs that a write interrupts.
func (a *account) endRuns(writer, member Node, keeperRead bool) {
	for i := range a.usages {
		u := &a.usages[i]
		if u.node != writer {
			u.streak = 0
		}
		if u.node != member || keeperRead {
			u.run = 0
		}
	}
}

// fadeOthers scales the counters of every node but one.
func (a *account) fadeOthers(node Node, left float32) {
	for i := range a.usages {
		if u := &a.usages[i]; u.node != node {
			u.reads, u.writes, u.pull = u.reads*left, u.writes*left, u.pull*left
		}
	}
}

func (a *account) forgetAllBut(node Node) {
	a.usages = slices.DeleteFunc(a.usages, func(u usage) bool { return u.node != node })
	a.writes = a.peek(node).writes
}

// burst counts the writes since the cell was listed.
func (a *account) burst() (writes float32) {
	for i := range a.usages {
		writes += float32(a.usages[i].burst)
	}
	return writes
}

// worth ranks the accounts of a full table: the least is forgotten first.
func (a *account) worth(now tick) float32 {
	a.age(now)
	worth := a.writes + a.moves
	for i := range a.usages {
		worth += a.usages[i].reads
	}
	return worth
}

// age applies the decay since the account was last used. Moves decay four times
// slower. A caller whose clock is a little behind another's changes nothing.
func (a *account) age(now tick) {
	if behind := a.at - now; behind <= maxStep*ticksPerHalfLife {
		return
	}
	a.fade(decay(now - a.at))
	a.moves *= decay((now - a.at&^3) / 4)
	if a.moves < forgotten {
		a.moves = 0
	}
	a.at = now
}

// fade scales the reads and writes, and forgets the nodes that have too few left.
func (a *account) fade(left float32) {
	a.writes = 0
	n := 0
	for _, u := range a.usages {
		u.reads, u.writes, u.pull = faded(u.reads, left), faded(u.writes, left), faded(u.pull, left)
		if u.reads+u.writes+u.pull > 0 || u.burst > 0 {
			a.writes += u.writes
			a.usages[n] = u
			n++
		}
	}
	a.usages = a.usages[:n]
}

func faded(count, left float32) float32 {
	if count *= left; count >= forgotten {
		return count
	}
	return 0
}

// peek returns a node's usage, which is zero if it has none.
func (a *account) peek(node Node) usage {
	for i := range a.usages {
		if a.usages[i].node == node {
			return a.usages[i]
		}
	}
	return usage{}
}

// usage returns a node's usage, making it if need be, at worst in place of the weakest.
func (a *account) usage(node Node) *usage {
	for i := range a.usages {
		if a.usages[i].node == node {
			return &a.usages[i]
		}
	}
	if len(a.usages) < maxUsages {
		a.usages = append(a.usages, usage{node: node})
		return &a.usages[len(a.usages)-1]
	}
	weakest := &a.usages[0]
	for i := range a.usages {
		if u := &a.usages[i]; u.reads+u.writes+u.pull < weakest.reads+weakest.writes+weakest.pull {
			weakest = u
		}
	}
	*weakest = usage{node: node}
	return weakest
}
