package cluster

import (
	"sync"
	"time"
)

// A load is what this member last published of its users' demand, and of its processors.
type load struct {
	mu       sync.Mutex
	callRate uint32
	patron   bool
	lag      time.Duration
	starved  bool
}

func (l *load) get() (callRate uint32, patron bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.callRate, l.patron
}

// set reports what has changed. A call rate counts only once it has doubled or halved.
func (l *load) set(callRate uint32, patron bool) (rateChanged, patronChanged bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, before := uint64(callRate), uint64(l.callRate)
	rateChanged, patronChanged = now > 2*before || 2*now < before, patron != l.patron
	if rateChanged {
		l.callRate = callRate
	}
	l.patron = patron
	return rateChanged, patronChanged
}

func (l *load) getLag() (lag time.Duration, starved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lag, l.starved
}

// setLag reports whether starved has changed.
func (l *load) setLag(lag time.Duration, starved bool) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed, l.lag, l.starved = starved != l.starved, lag, starved
	return changed
}

// PublishLoad tells the other members how many calls a second this one has, and
// whether it is the patron: the member through which nearly all writes come.
func (c *Cluster) PublishLoad(callRate uint32, patron bool) {
	if c.self.visitor {
		return
	}
	rateChanged, patronChanged := c.load.set(callRate, patron)
	switch {
	case patronChanged && patron:
		c.opts.Logger.Info("nearly all writes come through this member, so it takes over the homes that it can")
		c.spreadChange()
	case patronChanged:
		c.opts.Logger.Info("other members have users too, so the nests are shared out again")
		c.spreadChange()
	case rateChanged:
		c.wakeGossip.wake()
	}
}

// OthersCallRate returns about how many calls a second the other members have.
func (c *Cluster) OthersCallRate() (sum float64) {
	for _, p := range c.peers.snapshot() {
		if p.up() {
			sum += float64(p.state.CallRate)
		}
	}
	return sum
}
