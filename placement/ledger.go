package placement

import "math"

// MaxLedgerCells is the most cells that a ledger counts, whatever its limit. A
// cell that one node uses takes 88 bytes, and 24 more for each further node.
const MaxLedgerCells = 1 << 14

const (
	// maxUsages bounds the nodes counted for one cell.
	maxUsages = 128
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
	// moveFade is what each write leaves of a cell's recent moves. A write at the keeper
	// shows that the last move was good, and leaves only repayFade.
	moveFade  = 63.0 / 64
	repayFade = 15.0 / 16
	// quietMargin caps the margin for a cell with no remembered write, which is
	// then copied on its second read at the latest.
	quietMargin = 1.5
	// sureStreak reads with no other node's write between them earn a copy whatever
	// came before: the cell's writers have probably stopped.
	sureStreak = 7
	// With sharedReads reads for each write, a cell's readers share the price of copies.
	sharedReads = 4
)

// A Ledger is the counters that the keeper of one nest has for its cells.
type Ledger struct {
	// Sites are those of the keeper. They may be replaced between any two calls.
	Sites Sites

	accounts table[account]
	listed   []string
	keyBytes int // In listed.
	// loyalty is a running mean of what moving a cell to its leading writer would
	// have saved on the cell's next write. It is near 0 when writers come at
	// random, and near 1 when each cell has its own.
	loyalty                float32
	copyTrials, moveTrials trials
	round                  uint16 // Counts the swarms, and wraps around.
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
// ride on the reply. The cell has the given number of copies so far: see
// [Sites.Sharers]. The keeper's own reads come with a zero Bid.
func (l *Ledger) Read(now Clock, key string, reader Node, copies int, bid Bid) (grant bool) {
	a := l.open(now.tick(), key)
	u := a.usage(reader)
	u.reads = min(u.reads+1, maxReads)
	u.streak = min(u.streak+1, sureStreak)
	if a.copy.to == reader {
		l.copyTrials.end(&a.copy, 1)
	}
	if !bid.Accept {
		return false
	}
	if a.earnsCopy(u, copies, bid, l.Sites) {
		return true
	}
	// Trials of readers beside the keeper would speak for distant ones, whose copies cost far more.
	return bid.Margin <= maxMargin && !l.Sites.besideKeeper(reader) && l.quickCopy(a, u)
}

// earnsCopy is a steady ant's answer to a bid.
func (a *account) earnsCopy(u *usage, copies int, bid Bid, sites Sites) bool {
	if a.writes == 0 {
		return u.reads >= min(bid.Margin, quietMargin)
	}
	return u.streak == sureStreak || u.reads >= a.copyPrice(copies+1, sites)*(a.writes-u.writes)+bid.Margin
}

// copyPrice is the price of one of the given number of copies. Where the readers
// together far outweigh the writers, it is the price that they would share. Otherwise
// none of many light readers could afford to be the first. Readers at the keeper's
// site are left out, since their copies save little.
func (a *account) copyPrice(copies int, sites Sites) float32 {
	var reads, most float32
	readers := 0
	for i := range a.usages {
		if r := a.usages[i].reads; r > 0 && !sites.besideKeeper(a.usages[i].node) {
			reads, most, readers = reads+r, max(most, r), readers+1
		}
	}
	// The heaviest reader is left out, since it may be the keeper.
	if readers > 1 && reads-most >= sharedReads*a.writes {
		copies = max(copies, min(readers-1, cheapestCopies))
	}
	return price(copies)
}

// Write counts a write. The member is the writer itself or, for a visitor, the
// member nearest to it: the node to which this write draws the cell.
func (l *Ledger) Write(now Clock, key string, writer, member, keeper Node) {
	a := l.open(now.tick(), key)
	byMember := writer == member
	member = l.Sites.delegate(a, member)
	l.scoreLoyalty(a, member, keeper)
	if a.control {
		l.scoreWrite(a, writer, member, keeper)
	}
	if l.loyalty >= minLoyalty && member != keeper && byMember && a.changingHands(member) {
		a.fadeOthers(member, 1-takeoverFade*l.loyalty)
	}
	keeperRead := a.peek(keeper).streak > 0
	a.endRuns(writer, member, keeperRead)
	a.countWrite(writer, l.round, member == keeper)
	if member == 0 {
		return
	}
	u := a.usage(member)
	u.pull++
	u.run = oneMore(u.run)
	if member != keeper && !keeperRead {
		if a.move = a.adviseMove(u); a.control {
			l.moveTrials.begin(a.move)
		}
	}
	if member != keeper && (a.writes >= minGain || l.quickMove(a)) {
		l.list(a, key)
	}
	if a.listed && u.burst < math.MaxUint16 {
		u.burst++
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
	for _, u := range a.usages {
		if u.reads+u.pull >= forgotten {
			d.Nodes = append(d.Nodes, Counter{Node: u.node, Reads: u.reads, Writes: u.pull})
		}
	}
	return d
}

// Arrive replaces a cell's counters with those that came with it, and counts the move.
func (l *Ledger) Arrive(now Clock, key string, d Demand) {
	a := l.open(now.tick(), key)
	a.usages, a.writes, a.moves = a.usages[:0], 0, within(d.Moves, 8)+1
	a.copy, a.move = advice{}, advice{}
	for _, c := range d.Nodes[:min(len(d.Nodes), maxUsages)] {
		if c.Node == 0 {
			continue
		}
		writes := within(c.Writes, 1/(1-writeFade))
		a.usages = append(a.usages, usage{node: c.Node, reads: within(c.Reads, maxReads), writes: writes, pull: writes})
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
	*a = account{usages: a.usages[:0], at: now, control: p.isControl()}
	return a
}
