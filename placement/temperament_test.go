package placement

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

// A population gives a ledger batches of cells that it has never seen.
type population struct {
	*Ledger
	cells int
}

// run applies each step to a thousand new cells, with a pause after each step. It
// returns how many were offered after the first step.
func (p *population) run(steps ...func(key string)) (offered int) {
	const cells = 1000
	for i, step := range steps {
		for n := range cells {
			step(strconv.Itoa(p.cells + n))
		}
		for _, ant := range p.Swarm(0, keeper, noHolders) {
			if i == 0 {
				offered += len(ant.Cells)
			}
		}
		p.Swarm(0, keeper, noHolders)
	}
	p.cells += cells
	return offered
}

func (p *population) writeBy(node Node, times int) func(string) {
	return func(key string) {
		for range times {
			p.Write(0, key, node, node, keeper)
		}
	}
}

func TestQuickAntsMoveCellsOnlyWhileThatPaysOff(t *testing.T) {
	for name, then := range map[string]func(*population) func(string){
		"never written again":   func(*population) func(string) { return func(string) {} },
		"written by the keeper": func(p *population) func(string) { return p.writeBy(keeper, 1) },
		"written by a third":    func(p *population) func(string) { return p.writeBy(3, 1) },
	} {
		p := &population{Ledger: NewLedger(0)}
		if got := p.run(p.writeBy(2, 2), p.writeBy(2, 1)); got > 0 {
			t.Errorf("%d cells moved on two writes before that had paid off", got)
		}
		p.run(p.writeBy(2, 2), p.writeBy(2, 1))
		if got := p.run(p.writeBy(2, 2), p.writeBy(2, 1)); got < 900 || got > 980 {
			t.Errorf("%d of 1000 cells moved on two writes, want all but the controls", got)
		}
		for range 3 {
			p.run(p.writeBy(2, 2), then(p))
		}
		if got := p.run(p.writeBy(2, 2)); got > 0 {
			t.Errorf("%d cells still move on two writes, though such cells are %s", got, name)
		}
	}
}

func TestEagerAntsCopyCellsOnlyWhileThatPaysOff(t *testing.T) {
	p, granted := &population{Ledger: NewLedger(0)}, 0
	read := func(key string) {
		if p.Read(0, key, 2, 0, Bid{Accept: true, Margin: maxMargin}) {
			granted++
		}
	}
	firstReads := func(then func(string)) (copies int) {
		p.run(p.writeBy(keeper, 5), func(string) { granted = 0 }, read, func(string) { copies = granted }, then)
		return copies
	}
	if got := firstReads(read); got > 0 {
		t.Errorf("%d copies on a first read before that had paid off", got)
	}
	if got := firstReads(p.writeBy(keeper, 1)); got < 900 {
		t.Errorf("%d of 1000 copies on a first read, after second reads followed", got)
	}
	if got := firstReads(read); got > 0 {
		t.Errorf("%d copies on a first read, after writes followed", got)
	}
}

func TestColonyForgetsQuicklyOnlyAfterDemandShifts(t *testing.T) {
	const slots, readsPerRound = 500, 50
	c, held := NewColony(Params{MaxCells: slots}), map[string]bool{}
	ranks := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 20, 3*slots)
	// run returns the mean pace of some rounds.
	run := func(prefix string, rounds int) float64 {
		start, events := c.Clock(), 0
		for range rounds {
			for range readsPerRound {
				if key := prefix + strconv.FormatUint(ranks.Uint64(), 10); held[key] {
					c.Use(key, 1)
				} else {
					held[key] = fetch(c, key, 1)
					events++
				}
			}
			for _, key := range c.Learn(0).Superfluous {
				held[key] = false
			}
		}
		return float64(c.Clock()-start) * eventsPerSlot * slots / float64(events)
	}
	run("east", 300)
	before, during := run("east", 100), run("west", 20)
	run("west", 200)
	if after := run("west", 100); before > 0.7 || during < 1.5 || after > 0.7 {
		t.Errorf("the pace is %.2f before the shift, %.2f just after it, and %.2f later", before, during, after)
	}
}
