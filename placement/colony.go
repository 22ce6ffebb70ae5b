package placement

import "time"

// Defaults for the zero fields of [Params].
const (
	DefaultMaxCells     = 250_000
	defaultMaxCopyBytes = 256 << 20
	DefaultHalfLife     = 30 * time.Minute
)

// maxCounters bounds the access counters of cells that have no slot. They take
// 16 bytes each.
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
	copies   brood                // Ants of demand copies.
	settlers brood                // Ants of cells kept away from home.
	homeward queue
	kept     int
	bytes    int64

	// The least heat that a new copy needs; negative when it must be worked out again.
	copyBar float32
	margin  margin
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
		c.looseCounter(key).add(c.now, float32(n))
		return
	}
	s.counter.add(c.now, float32(n))
	if s.untried {
		s.untried = false
		c.margin.observe(1, 0)
	}
}

// A Bid goes with a read to the keeper, and says whether the reader wants a copy.
type Bid struct {
	Accept bool    // The reader has a slot for the cell.
	Margin float32 // By how much its reads must outweigh the cost of a copy to writers.
}

// Ask counts a read that crosses the network, and returns the bid to send with it.
func (c *Colony) Ask(key string) Bid {
	c.events++
	if s := c.slots[key]; s != nil {
		s.counter.add(c.now, 1)
		return Bid{Accept: true, Margin: c.margin.value()}
	}
	heat := c.looseCounter(key).add(c.now, 1)
	if c.copyBar < 0 {
		c.copyBar = c.bar(c.copyLoad())
	}
	return Bid{Accept: heat >= c.copyBar, Margin: c.margin.value()}
}

// Events counts n other events: requests served for other nodes, and writes sent to them.
func (c *Colony) Events(n int) { c.events += max(n, 0) }

// AddCopy takes a slot for a copy whose key and value have the given size. It
// reports false if that would pass MaxCells or MaxCopyBytes, and the node must
// then not hold the copy. For a copy that is already held it only updates the size.
func (c *Colony) AddCopy(key string, bytes int) bool {
	s := c.slots[key]
	if s == nil {
		if len(c.slots) >= c.params.MaxCells || int64(bytes) > c.params.MaxCopyBytes-c.bytes {
			return false
		}
		s = c.occupy(key)
		s.untried = true
		c.join(s)
	}
	return c.resize(s, bytes)
}

// Refresh charges a copy for another node's write, which had to reach the given
// number of holders. It reports false, and frees the slot, if the copy has cost
// more than it saved or its new size does not fit.
func (c *Colony) Refresh(key string, bytes, holders int) (keep bool) {
	s := c.slots[key]
	if s == nil || !s.copied {
		return false
	}
	if s.kept {
		return c.resize(s, bytes)
	}
	cost := price(holders)
	if s.untried {
		s.untried = false
		c.margin.observe(0, cost)
	}
	if s.counter.add(c.now, -cost) == 0 {
		c.dropCopy(s)
		return false
	}
	c.join(s)
	return c.resize(s, bytes)
}

// DropCopy frees the slot of a copy, if there is one. The cell's heat is remembered.
func (c *Colony) DropCopy(key string) {
	if s := c.slots[key]; s != nil {
		c.dropCopy(s)
	}
}

// Offer asks whether this node will become the keeper of a swarming cell. If it
// will, and is not the cell's home, the cell has a slot from now until Release.
// A copy's slot serves for both, and is the copy's again if the move fails.
func (c *Colony) Offer(key string, gain float32, home bool) bool {
	s := c.slots[key]
	if s == nil {
		if home {
			c.looseCounter(key).add(c.now, gain)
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

// looseCounter returns the access counter of a cell without a slot, making it if need be.
func (c *Colony) looseCounter(key string) *accessCounter {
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
	if s.counter.heat(c.now) > 0 {
		*c.looseCounter(s.key) = s.counter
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
		ants = &c.settlers
	}
	ants.join(s, c.band(s))
}

func (c *Colony) band(s *cell) int {
	return bandOf(s.counter.heat(c.now), c.clock)
}

// resize records that s has a copy of the given size, or drops the copy if it does not fit.
func (c *Colony) resize(s *cell, bytes int) bool {
	growth := int64(max(bytes, 0) - s.bytes)
	if growth > c.params.MaxCopyBytes-c.bytes {
		c.dropCopy(s)
		return false
	}
	s.copied = true
	if growth != 0 {
		s.bytes += int(growth)
		c.bytes += growth
		c.copyBar = -1
	}
	return true
}

func (c *Colony) dropCopy(s *cell) {
	c.bytes -= int64(s.bytes)
	s.copied, s.untried, s.bytes = false, false, 0
	c.copyBar = -1
	if !s.kept {
		c.vacate(s)
	}
}
