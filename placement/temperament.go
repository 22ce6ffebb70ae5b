package placement

// A temperament is how far an ant trusts the latest uses of a cell over its past.
// A steady ant goes by the cell's counters. The others go by the uses that one node
// has made since any other node wrote the cell. A ledger keeps score of what their
// advice would have saved lately, and follows those that have paid off. (A colony
// chooses between steady and quick ants too: see [pace].)
type temperament uint8

const (
	steady temperament = iota
	quick              // It copies a cell on a node's second use, and moves it on its second write.
	eager              // It copies a cell on a node's first read, and moves it on a write after a read.
	temperaments
)

const (
	// One cell in controlShare is a control. It always has a steady ant, so that the
	// ledger sees what follows when the other ants' advice is not taken.
	controlShare = 16
	// trialFade is what each trial leaves of the earlier ones of its kind.
	trialFade = 127.0 / 128
	// trialDoubt trials that saved nothing are added to every score, so that a few
	// lucky ones do not decide.
	trialDoubt = 4
	// Advice is followed while, on average, it saves this many round trips on a cell's
	// next use. A move must save more, as it is more work than a copy.
	movePayoff = 0.4
	copyPayoff = 0.15
	// maxQuickMoves recent moves leave a cell to a steady ant, so that it cannot bounce.
	maxQuickMoves = 3
)

func (p fingerprint) isControl() bool { return p>>32%controlShare == 0 }

// An advice is a copy or a move for which a steady ant may not yet see cause.
type advice struct {
	to Node // Zero if there is none.
	by temperament
}

// trials keep score of each temperament's advice about control cells. A cell that
// is never used again saves nothing, so a bulk load does not make ants eager.
type trials [temperaments]struct{ count, saved float32 }

func (t *trials) begin(a advice) {
	if s := &t[a.by]; a.to != 0 {
		s.count, s.saved = s.count*trialFade+1, s.saved*trialFade
	}
}

// end scores advice by what it would have saved, and clears it.
func (t *trials) end(a *advice, saved float32) {
	if a.to != 0 {
		t[a.by].saved += saved
	}
	*a = advice{}
}

// cancel takes back a trial whose outcome will not be seen.
func (t *trials) cancel(a *advice) {
	if a.to != 0 {
		t[a.by].count = max(t[a.by].count-1, 0)
	}
	*a = advice{}
}

func (t *trials) paidOff(a advice, least float32) bool {
	return a.to != 0 && t[a.by].saved >= least*(t[a.by].count+trialDoubt)
}

// quickCopy reports whether to grant a copy that a steady ant has refused.
func (l *Ledger) quickCopy(a *account, reader *usage) bool {
	adv := advice{reader.node, eager}
	if reader.streak > 1 || reader.run > 0 {
		adv.by = quick
	}
	if !a.control {
		return l.copyTrials.paidOff(adv, copyPayoff)
	}
	if a.copy.to == 0 {
		a.copy = adv
		l.copyTrials.begin(adv)
	}
	return false
}

// adviseMove returns what a quick or eager ant makes of a write through a node
// other than the keeper.
func (a *account) adviseMove(writer *usage) advice {
	switch {
	case a.moves >= maxQuickMoves:
		return advice{}
	case a.control && writer.run > 2: // Its trial came at the second write of the run.
		return advice{}
	case writer.run > 1:
		return advice{writer.node, quick}
	case writer.streak > 0:
		return advice{writer.node, eager}
	}
	return advice{}
}

// quickMove reports whether to follow the advice to move a cell.
func (l *Ledger) quickMove(a *account) bool {
	return !a.control && l.moveTrials.paidOff(a.move, movePayoff)
}

// scoreWrite ends the trials of a control cell that has been written.
func (l *Ledger) scoreWrite(a *account, writer, member, keeper Node) {
	if writer != a.copy.to {
		l.copyTrials.end(&a.copy, -1)
	}
	var saved float32
	switch {
	case member == keeper || l.round-a.round <= 1: // So soon, the write would have waited for the move.
		saved = -1
	case member == a.move.to:
		saved = 1
	}
	l.moveTrials.end(&a.move, saved)
}
