package placement

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// eventsPerSlot × MaxCells events make one half-life, at a pace of 1.
	eventsPerSlot = 3
	// optimalShare × MaxCells is the paper's optn, the size at which a cell needs
	// heat 1. The rest is room for the cells that arrive between two rounds.
	optimalShare = 0.95
	// maxSplits bounds the cells that one round examines, and so the time for
	// which it keeps the colony from its callers.
	maxSplits = 1 << 12
	// remindAfter is the number of rounds until a cell that is bound for home,
	// and still here, is named again.
	remindAfter = 8
	// maxEventStep bounds what events add to the clock in a round. Without it a busy
	// node with few slots would forget everything between two rounds.
	maxEventStep = 0.25
	// maxStep bounds a round's advance of the clock. No counter outlasts such a step.
	maxStep = 64
)

// A Plan is what a round of learning asks the node to do.
type Plan struct {
	Superfluous []string // Copies to delete. Their slots are already free.
	Homeward    []string // Kept cells to send home. Each has its slot until Release.
}

// Learn runs one round: it advances the clock, feeds the ants, and splits those
// that stay hungry. It is meant to be called about four times a second.
func (c *Colony) Learn(elapsed time.Duration) Plan {
	pace := c.pace.next(c.copyLoad() >= crowdedShare*float64(c.params.MaxCells))
	byEvents := min(pace*float64(c.events)/(eventsPerSlot*float64(c.params.MaxCells)), maxEventStep)
	byTime := float64(elapsed) / float64(c.params.HalfLife)
	c.clock += Clock(min(max(byEvents, byTime), maxStep))
	c.margin.fade(decay(c.clock.tick() - c.now))
	c.now, c.events, c.copyBar = c.clock.tick(), 0, -1
	c.round++

	var plan Plan
	c.remind(&plan)
	for range maxSplits {
		a := c.unfed()
		if a == nil {
			break
		}
		c.split(a, &plan)
	}
	return plan
}

// food is the paper's formula: the greatest hunger that the n-th slot can feed.
func (c *Colony) food(n float64) float64 {
	maxn := float64(c.params.MaxCells)
	if n >= maxn {
		return 0
	}
	optn := optimalShare * maxn
	return max(0, math.Exp2((optn-n)/(optn/4))-(maxn-optn)/16/(maxn-n))
}

// load is the number of slots in use, less those about to be freed.
func (c *Colony) load() float64 { return float64(len(c.slots) - c.homeward.size) }

// copyLoad is the load as copies feel it: running out of bytes starves them as
// running out of slots does.
func (c *Colony) copyLoad() float64 {
	return max(c.load(), float64(c.bytes)/float64(c.params.MaxCopyBytes)*float64(c.params.MaxCells))
}

// bar returns the least heat at which one more cell is accepted: either there is
// food for it, or it is less hungry than the least well fed ant.
func (c *Colony) bar(load float64) float32 {
	if len(c.slots)+1 >= c.params.MaxCells {
		return math.MaxFloat32
	}
	hunger := c.food(load + 1)
	for _, a := range [...]*ant{c.copies.hungriest(), c.keptAnts.hungriest()} {
		if a != nil {
			hunger = max(hunger, hungerOf(a.band, c.clock))
		}
	}
	return float32(1 / hunger)
}

// unfed returns the hungriest ant for which there is not enough food, or nil.
// Between equals a copy goes first, since it is cheaper to delete and to regain.
func (c *Colony) unfed() *ant {
	starving := func(a *ant, load float64) bool { return a != nil && hungerOf(a.band, c.clock) > c.food(load) }
	copies, keptAnts := c.copies.hungriest(), c.keptAnts.hungriest()
	if !starving(copies, c.copyLoad()) {
		copies = nil
	}
	if starving(keptAnts, c.load()) && (copies == nil || keptAnts.band < copies.band) {
		return keptAnts
	}
	return copies
}

// split takes the oldest cell from an unfed ant. A full cell, whose band has
// risen, joins a better fed ant; a hungry one gives up its slot. The cells that
// are left once the ant is fed are just right.
func (c *Colony) split(a *ant, plan *Plan) {
	switch s := a.cells.first; {
	case s.counter.heat(c.now) > 0 && c.band(s) > a.band:
		c.join(s)
	case s.kept:
		c.sendHome(s, plan)
	default:
		plan.Superfluous = append(plan.Superfluous, s.key)
		s.counter.starved = true
		c.dropCopy(s)
	}
}

func (c *Colony) sendHome(s *cell, plan *Plan) {
	s.unlink()
	s.named = c.round
	c.homeward.push(s)
	plan.Homeward = append(plan.Homeward, s.key)
}

// remind names again the cells that have been bound for home too long, unless
// they can now be fed.
func (c *Colony) remind(plan *Plan) {
	for range maxSplits {
		s := c.homeward.first
		if s == nil || c.round-s.named < remindAfter {
			return
		}
		if hungerOf(c.band(s), c.clock) <= c.food(c.load()+1) {
			c.join(s)
		} else {
			c.sendHome(s, plan)
		}
	}
}

// A Census describes a colony.
type Census struct {
	Slots  int       // Copies + Kept.
	Copies int       // Demand copies.
	Kept   int       // Cells kept away from home, with those bound for home.
	Food   float64   // The greatest hunger that the colony can feed at its present size.
	Ants   []AntInfo // Best fed first. Cells bound for home are in no ant.
}

// AntInfo describes the cells of one band.
type AntInfo struct {
	Band, Cells int
	Hunger      float64
	Food        float64 // What the ant requires: Hunger × Cells.
}

// Census counts the colony, in time that grows with its ants and not its cells.
// A cell stays in its ant until that is split, so it may be hotter than its ant shows.
func (c *Colony) Census() Census {
	sizes := make(map[int]int)
	for _, a := range slices.Concat(c.copies, c.keptAnts) {
		if a.cells.size > 0 {
			sizes[a.band] += a.cells.size
		}
	}
	census := Census{Slots: len(c.slots), Copies: len(c.slots) - c.kept, Kept: c.kept, Food: c.food(c.load())}
	for band, cells := range sizes {
		hunger := hungerOf(band, c.clock)
		census.Ants = append(census.Ants, AntInfo{Band: band, Cells: cells, Hunger: hunger, Food: hunger * float64(cells)})
	}
	slices.SortFunc(census.Ants, func(a, b AntInfo) int { return cmp.Compare(b.Band, a.Band) })
	return census
}
