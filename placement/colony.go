package placement

import "time"

// Defaults for the zero fields of [Params].
const (
	DefaultMaxCells     = 250_000
	defaultMaxCopyBytes = 256 << 20
	DefaultHalfLife     = 30 * time.Minute
)

// maxCounters bounds the access counters of cells that have no slot. They take
// 20 bytes each.
const maxCounters = 1 << 18

// Params sizes a colony. A field that is not positive takes its default.
type Params struct {
	MaxCells     int           // The paper's maxn: the most copies and cells kept away from home.
	MaxCopyBytes int64         // The most bytes in demand copies.
	HalfLife     time.Duration // The longest that a counter takes to halve; events hasten it.
}

// A Colony is the ants of one node, and the access counters that feed them.
type Colony struct {
	params Params
	clock  Clock
	now    tick
	round  uint32
	events int // Since the last round.

	slots    map[string]*cell
	counters table[accessCounter] // Of cells without a slot.
	copies   antSet               // Ants of demand copies.
	keptAnts antSet               // Ants of cells kept away from home.
	homeward queue
	kept     int
	bytes    int64

	// The least heat that a new copy needs; negative when it must be worked out again.
	copyBar float32
	margin  margin
	pace    pace
}

// NewColony returns an empty colony.
func NewColony(p Params) *Colony {
	if p.MaxCells <= 0 {
		p.MaxCells = DefaultMaxCells
	}
	if p.MaxCopyBytes <= 0 {
		p.MaxCopyBytes = defaultMaxCopyBytes
	}
	if p.HalfLife <= 0 {
		p.HalfLife = DefaultHalfLife
	}
	return &Colony{
		params:   p,
		slots:    make(map[string]*cell),
		counters: table[accessCounter]{limit: maxCounters},
		copyBar:  -1,
		pace:     newPace(p.MaxCells),
	}
}

// Clock returns the node's time. Only [Colony.Learn] advances it.
func (c *Colony) Clock() Clock { return c.clock }

// heat returns the node's access counter for a cell, from 0 to 4.
func (c *Colony) heat(key string) float64 {
	if s := c.slots[key]; s != nil {
		return float64(s.counter.heat(c.now))
	}
	if a := c.counters.find(fingerprintOf(key)); a != nil {
		return float64(a.heat(c.now))
	}
	return 0
}

// Use counts n local operations: reads of a copy or of a kept cell, or writes at
// the keeper. They may be reported late and in bulk, but before a Refresh or
// DropCopy of that key.
func (c *Colony) Use(key string, n int) {
	if n <= 0 {
		return
	}
	s := c.slots[key]
	if s == nil {
		c.counterWithoutSlot(key).add(c.now, float32(n))
		return
	}
	c.pace.observe(&s.counter, true)
	s.counter.add(c.now, float32(n))
	s.unread, s.missed, s.counter.wary = 0, false, 0
	if s.untried {
		s.untried = false
		c.margin.observe(1, 0)
	}
}

// Events counts n other events: requests served for other nodes, and writes sent to them.
func (c *Colony) Events(n int) { c.events += max(n, 0) }

// Offer asks whether this node will become the keeper of a swarming cell. If it
// will, and is not the cell's home, the cell has a slot from now until Release.
// A copy's slot serves for both, and is the copy's again if the move fails.
func (c *Colony) Offer(key string, gain float32, home bool) bool {
	s := c.slots[key]
	if s == nil {
		if home {
			c.counterWithoutSlot(key).add(c.now, gain)
			return true
		}
		if heat := min(float32(c.heat(key))+gain, maxHeat); !(heat >= c.bar(c.load())) {
			return false
		}
		s = c.occupy(key)
	}
	s.counter.add(c.now, gain)
	if !home {
		c.keep(s)
	}
	return true
}

// Inherit gives a slot to a cell that a new keeper found away from home. It may
// pass MaxCells; the following rounds then shed the excess.
func (c *Colony) Inherit(key string) {
	s := c.slots[key]
	if s == nil {
		s = c.occupy(key)
	} else if s.kept {
		return
	}
	// Without some heat, a restart would send every cell home.
	s.counter.add(c.now, max(0, 1-s.counter.heat(c.now)))
	c.keep(s)
}

// Release frees the slot of a kept cell that has left, or whose move here failed.
func (c *Colony) Release(key string) {
	s := c.slots[key]
	if s == nil || !s.kept {
		return
	}
	s.kept = false
	c.kept--
	if s.copied {
		c.join(s)
	} else {
		c.vacate(s)
	}
}

// counterWithoutSlot returns the access counter of a cell without a slot, making it if need be.
func (c *Colony) counterWithoutSlot(key string) *accessCounter {
	p := fingerprintOf(key)
	a := c.counters.find(p)
	if a == nil {
		a = c.counters.claim(p, func(a *accessCounter) float32 { return a.heat(c.now) })
		*a = accessCounter{}
	}
	return a
}

func (c *Colony) occupy(key string) *cell {
	s := &cell{key: key}
	p := fingerprintOf(key)
	if a := c.counters.find(p); a != nil {
		s.counter = *a
		c.counters.remove(p)
	}
	c.slots[key] = s
	c.copyBar = -1
	return s
}

func (c *Colony) vacate(s *cell) {
	s.unlink()
	delete(c.slots, s.key)
	if s.counter.heat(c.now) > 0 || s.counter.wary > 0 {
		*c.counterWithoutSlot(s.key) = s.counter
	}
	c.copyBar = -1
}

func (c *Colony) keep(s *cell) {
	if !s.kept {
		s.kept, s.untried = true, false
		c.kept++
	}
	c.join(s)
}

// join puts a cell in the ant of its present band.
func (c *Colony) join(s *cell) {
	ants := &c.copies
	if s.kept {
		ants = &c.keptAnts
	}
	ants.join(s, c.band(s))
}

func (c *Colony) band(s *cell) int {
	return bandOf(s.counter.heat(c.now), c.clock)
}
