package cluster

// Announce tells the other members how many calls a second this one has, and whether
// it is the patron. They hear of a new pace only once it has doubled or halved.
func (c *Cluster) Announce(pace uint32, patron bool) {
	if c.opts.Visitor {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if now, told := uint64(pace), uint64(c.pace); now > 2*told || 2*now < told {
		c.pace = pace
		nudge(c.wakeGossip)
	}
	if patron == c.patron {
		return
	}
	if c.patron = patron; patron {
		c.log.Info("nearly all writes come through this member, so it takes over the nests that it can")
	} else {
		c.log.Info("other members have users too, so the nests are shared out again")
	}
	nudge(c.wakeGossip)
	c.notify()
}

// OthersPace returns about how many calls a second the other members have.
func (c *Cluster) OthersPace() (sum float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		if p.conn != nil {
			sum += float64(p.said.Pace)
		}
	}
	return sum
}
