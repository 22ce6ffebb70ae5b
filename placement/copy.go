package placement

const (
	// maxUnread writes with no read between them end a copy, however hot it was.
	maxUnread = 12
	// A copy can be invalid whenever it is wanted, while the keeper counts enough reads
	// to grant it again. After such a copy, the node's next waryReads bids for the cell
	// carry waryMargin, which no count of reads can meet: only a pause in the writes
	// earns a copy.
	waryReads  = 128
	waryMargin = 2 * maxReads
)

// A Bid goes with a read to the keeper, and says whether the reader wants a copy.
type Bid struct {
	Accept bool    // The reader has a slot for the cell.
	Margin float32 // By how much its reads must outweigh the cost of a copy to writers.
}

// Ask counts a read that crosses the network, and returns the bid to send with it.
func (c *Colony) Ask(key string) Bid {
	c.events++
	bid := Bid{Accept: true, Margin: c.margin.value()}
	if s := c.slots[key]; s != nil {
		if s.kept {
			s.counter.add(c.now, 1)
		} else {
			s.missed = true // A copy earns heat only by the reads that it serves.
		}
		return bid
	}
	a := c.counterWithoutSlot(key)
	c.pace.observe(a, false)
	if c.copyBar < 0 {
		c.copyBar = c.bar(c.copyLoad())
	}
	bid.Accept = a.add(c.now, 1) >= c.copyBar
	a.starved = !bid.Accept
	if a.wary > 0 {
		a.wary--
		bid.Margin = waryMargin
	}
	return bid
}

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

// Refresh charges a copy for the given number of writes, which had to reach the
// given number of holders. Holders is zero if this node made the write itself.
// Refresh reports false, and frees the slot, if the copy has cost more than it
// saved, has gone unread for too many writes, or no longer fits.
func (c *Colony) Refresh(key string, bytes, writes, holders int) (keep bool) {
	s := c.slots[key]
	if s == nil || !s.copied {
		return false
	}
	if s.kept {
		return c.resize(s, bytes)
	}
	s.unread += uint8(min(max(writes, 1), maxUnread))
	useless := s.unread >= maxUnread
	if holders > 0 {
		cost := price(holders)
		if s.untried {
			s.untried = false
			c.margin.observe(0, cost)
		}
		useless = s.counter.add(c.now, -cost) == 0 || useless
		c.join(s)
	}
	if !useless {
		return c.resize(s, bytes)
	}
	if s.missed {
		s.counter.wary = waryReads
	}
	c.dropCopy(s)
	return false
}

// DropCopy frees the slot of a copy, if there is one. The cell's heat is remembered.
func (c *Colony) DropCopy(key string) {
	if s := c.slots[key]; s != nil {
		c.dropCopy(s)
	}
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
	s.copied, s.untried, s.missed, s.unread, s.bytes = false, false, false, 0, 0
	c.copyBar = -1
	if !s.kept {
		c.vacate(s)
	}
}
