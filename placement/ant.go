package placement

import (
	"cmp"
	"math"
	"slices"
)

// maxHeat caps an access counter, so that a cell that was once very hot does
// not outstay the demand for it.
const maxHeat = 4

// An accessCounter is a node's recent use of one cell. Its value is the cell's
// heat there, and the cell's hunger is 1/heat.
type accessCounter struct {
	value   float32
	at      tick
	used    stamp // When the cell was last used.
	starved bool  // Since then it was refused a slot, or lost one, for lack of food.
	wary    uint8 // The reads for which the node will not ask for a copy, as its last one was useless.
}

func (a *accessCounter) heat(now tick) float32 {
	if h := a.value * decay(now-a.at); h >= forgotten {
		return h
	}
	return 0
}

// add changes the heat, within its bounds, and returns the result.
func (a *accessCounter) add(now tick, delta float32) float32 {
	h := a.heat(now) + delta
	switch {
	case h > maxHeat:
		h = maxHeat
	case !(h >= forgotten): // Also catches a NaN from a peer.
		h = 0
	}
	a.value, a.at = h, now
	return h
}

// A cell occupies one slot of a colony: as a demand copy, as a cell kept away
// from home or, while it moves here, as both. It is always in one queue.
type cell struct {
	key        string
	prev, next *cell
	queue      *queue
	counter    accessCounter
	bytes      int    // Of the copy.
	named      uint32 // The round that last named it as bound for home.
	unread     uint8  // Writes since the copy last served a read.
	missed     bool   // Since then, a read has found the copy invalid.
	copied     bool
	kept       bool
	untried    bool // A copy that has been neither read nor refreshed yet.
}

// A queue is a list of cells, oldest first.
type queue struct {
	first, last *cell
	size        int
}

func (q *queue) push(c *cell) {
	c.queue, c.prev, c.next = q, q.last, nil
	if q.last != nil {
		q.last.next = c
	} else {
		q.first = c
	}
	q.last = c
	q.size++
}

func (c *cell) unlink() {
	q := c.queue
	if q == nil {
		return
	}
	if c.prev != nil {
		c.prev.next = c.next
	} else {
		q.first = c.next
	}
	if c.next != nil {
		c.next.prev = c.prev
	} else {
		q.last = c.prev
	}
	q.size--
	c.queue, c.prev, c.next = nil, nil, nil
}

// An ant carries cells that had similar heat when they joined it. Its band
// counts half-octaves of heat plus the clock, so decay changes neither a cell's
// band nor the order of the ants, and a round need not visit the fed ones.
type ant struct {
	band  int
	cells queue
}

func bandOf(heat float32, now Clock) int {
	// A cell without heat goes below anything that the most food could feed.
	return int(math.Floor(2 * (math.Log2(float64(max(heat, forgotten/2))) + float64(now))))
}

func hungerOf(band int, now Clock) float64 {
	return math.Exp2(min(float64(now)-(float64(band)+0.5)/2, 32))
}

// An antSet is a set of ants, hungriest first.
type antSet []*ant

// join takes a cell from its queue and gives it to the ant of a band.
func (s *antSet) join(c *cell, band int) {
	c.unlink()
	i, found := slices.BinarySearchFunc(*s, band, func(a *ant, band int) int { return cmp.Compare(a.band, band) })
	if !found {
		*s = slices.Insert(*s, i, &ant{band: band})
	}
	(*s)[i].cells.push(c)
}

// hungriest returns the least well fed ant, or nil. Emptied ants before it cease to exist.
func (s *antSet) hungriest() *ant {
	for len(*s) > 0 {
		if a := (*s)[0]; a.cells.size > 0 {
			return a
		}
		*s = slices.Delete(*s, 0, 1)
	}
	return nil
}
