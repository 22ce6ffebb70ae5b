package placement

import "math"

// MaxLedgerCells is the most cells that a ledger counts, whatever its limit. A
// cell that one node uses takes 72 bytes, and 24 more for each further node.
const MaxLedgerCells = 1 << 14

const (
	// maxTallies bounds the nodes counted for one cell.
	maxTallies = 128
	// maxReads caps a node's reads. It outweighs any number of writes, yet fades
	// soon after the node stops reading.
	maxReads = 32
	// writeFade is what each write leaves of a cell's counters, so that they
	// describe about its last 16 writes however slowly the clock runs.
	writeFade = 15.0 / 16
	// takeoverFade × loyalty is what a new writer's write takes from the other
	// nodes' counters besides. Where cells have one writer each, a new one means
	// that demand has shifted, and the old counts would only delay the move.
	takeoverFade = 2.0 / 3
	// moveFade is what each write leaves of a cell's recent moves: use pays them off.
	moveFade = 63.0 / 64
	// quietMargin caps the margin for a cell with no remembered write, which is
	// then copied on its second read at the latest.
	quietMargin = 1.5
	// sureStreak reads with no other node's write between them earn a copy whatever
	// came before: the cell's writers have probably stopped.
	sureStreak = 7
)

// A tally is one node's recent use of one cell.
type tally struct {
	node   Node
	reads  float32
	writes float32 // Its own.
	pull   float32 // The writes that would be local if it were the keeper: its own and its visitors'.
	burst  uint16  // Its pull since the last swarm, not faded.
	streak uint16  // Its reads since another node wrote, up to sureStreak.
}

// An account is the keeper's counters for one cell.
type account struct {
	tallies  []tally
	writes   float32 // By all nodes.
	moves    float32
	at       tick
	restless bool // Listed for the next swarm.
}

// A Ledger is the counters that the keeper of one nest has for its cells.
type Ledger struct {
	accounts table[account]
	restless []string
	keyBytes int // In restless.
	// loyalty is a running mean of what moving a cell to its leading writer would
	// have saved on the cell's next write. It is near 0 when writers come at
	// random, and near 1 when each cell has its own.
	loyalty float32
}

// NewLedger returns a ledger for about limit cells, at most [MaxLedgerCells];
// past that it forgets the least used. It takes memory only as cells are used.
func NewLedger(limit int) *Ledger {
	if limit <= 0 || limit > MaxLedgerCells {
		limit = MaxLedgerCells
	}
	return &Ledger{accounts: table[account]{limit: limit}, loyalty: 0.5}
}

// Read counts a read that the keeper serves, and reports whether a copy should
// ride on the reply. The cell has the given number of copies so far. The
// keeper's own reads come with a zero Bid.
func (l *Ledger) Read(now Clock, key string, reader Node, copies int, bid Bid) (grant bool) {
	a := l.open(now.tick(), key)
	t := a.tally(reader)
	t.reads = min(t.reads+1, maxReads)
	t.streak = min(t.streak+1, sureStreak)
	if !bid.Accept {
		return false
	}
	if a.writes == 0 {
		return t.reads >= min(bid.Margin, quietMargin)
	}
	return t.streak == sureStreak || t.reads >= price(copies+1)*(a.writes-t.writes)+bid.Margin
}

// Write counts a write. The member is the writer itself or, for a visitor, the
// member nearest to it: the node to which this write draws the cell.
func (l *Ledger) Write(now Clock, key string, writer, member, keeper Node) {
	a := l.open(now.tick(), key)
	l.judge(a, member, keeper)
	othersLeft := float32(1)
	if l.loyalty >= minLoyalty && writer != keeper && writer == member && a.changingHands(writer) {
		othersLeft -= takeoverFade * l.loyalty
	}
	for i := range a.tallies {
		if t := &a.tallies[i]; t.node != writer {
			t.streak = 0
			t.reads, t.writes, t.pull = t.reads*othersLeft, t.writes*othersLeft, t.pull*othersLeft
		}
	}
	a.fade(writeFade)
	a.moves *= moveFade
	a.writes++
	t := a.tally(writer)
	t.writes++
	if member == 0 {
		return
	}
	if member != writer {
		t = a.tally(member)
	}
	t.pull++
	if member != keeper {
		l.stir(a, key)
	}
	if a.restless && t.burst < math.MaxUint16 {
		t.burst++
	}
}

// A Demand is a cell's counters in the form in which they travel with it.
type Demand struct {
	Moves float32 // Recent moves.
	Nodes []Counter
}

// A Counter is one node's recent use of a cell. A visitor's writes are counted
// for its nearest member.
type Counter struct {
	Node          Node
	Reads, Writes float32
}

// Demand returns a cell's counters.
func (l *Ledger) Demand(now Clock, key string) Demand {
	a := l.accounts.find(fingerprintOf(key))
	if a == nil {
		return Demand{}
	}
	a.age(now.tick())
	d := Demand{Moves: a.moves}
	for _, t := range a.tallies {
		if t.reads+t.pull >= forgotten {
			d.Nodes = append(d.Nodes, Counter{Node: t.node, Reads: t.reads, Writes: t.pull})
		}
	}
	return d
}

// Arrive replaces a cell's counters with those that came with it, and counts the move.
func (l *Ledger) Arrive(now Clock, key string, d Demand) {
	a := l.open(now.tick(), key)
	a.tallies, a.writes, a.moves = a.tallies[:0], 0, within(d.Moves, 8)+1
	for _, c := range d.Nodes[:min(len(d.Nodes), maxTallies)] {
		if c.Node == 0 {
			continue
		}
		writes := within(c.Writes, 1/(1-writeFade))
		a.tallies = append(a.tallies, tally{node: c.Node, reads: within(c.Reads, maxReads), writes: writes, pull: writes})
		a.writes += writes
	}
}

// within brings a number from a peer, which may be a NaN, into [0, limit].
func within(x, limit float32) float32 {
	if x > 0 {
		return min(x, limit)
	}
	return 0
}

// Forget drops the counters of a cell that has left.
func (l *Ledger) Forget(key string) { l.accounts.remove(fingerprintOf(key)) }

// open returns a cell's account, brought up to date.
func (l *Ledger) open(now tick, key string) *account {
	p := fingerprintOf(key)
	if a := l.accounts.find(p); a != nil {
		a.age(now)
		return a
	}
	a := l.accounts.claim(p, func(a *account) float32 { return a.worth(now) })
	*a = account{tallies: a.tallies[:0], at: now}
	return a
}

func (a *account) worth(now tick) float32 {
	a.age(now)
	worth := a.writes + a.moves
	for i := range a.tallies {
		worth += a.tallies[i].reads
	}
	return worth
}

// age applies the decay since the account was last used. Moves decay four times
// slower. A caller whose clock is a little behind another's changes nothing.
func (a *account) age(now tick) {
	if behind := a.at - now; behind <= maxLeap*ticksPerHalfLife {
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
	for _, t := range a.tallies {
		t.reads, t.writes, t.pull = faded(t.reads, left), faded(t.writes, left), faded(t.pull, left)
		if t.reads+t.writes+t.pull > 0 || t.burst > 0 {
			a.writes += t.writes
			a.tallies[n] = t
			n++
		}
	}
	a.tallies = a.tallies[:n]
}

func faded(count, left float32) float32 {
	if count *= left; count >= forgotten {
		return count
	}
	return 0
}

// peek returns a node's tally, which is zero if it has none.
func (a *account) peek(node Node) tally {
	for i := range a.tallies {
		if a.tallies[i].node == node {
			return a.tallies[i]
		}
	}
	return tally{}
}

// tally returns a node's tally, making it if need be, at worst in place of the weakest.
func (a *account) tally(node Node) *tally {
	for i := range a.tallies {
		if a.tallies[i].node == node {
			return &a.tallies[i]
		}
	}
	if len(a.tallies) < maxTallies {
		a.tallies = append(a.tallies, tally{node: node})
		return &a.tallies[len(a.tallies)-1]
	}
	weakest := &a.tallies[0]
	for i := range a.tallies {
		if t := &a.tallies[i]; t.reads+t.writes+t.pull < weakest.reads+weakest.writes+weakest.pull {
			weakest = t
		}
	}
	*weakest = tally{node: node}
	return weakest
}
