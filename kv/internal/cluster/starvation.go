package cluster

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/pogokv/pogokv/placement"
)

// lagStep rounds the lag that is gossiped, so that a sound member has nothing new to say.
const lagStep = 5 * time.Millisecond

// watchLag measures how late this member's timers fire, and has it give its nests away
// while placement finds it starved.
func (c *Cluster) watchLag(ctx context.Context) {
	var starvation placement.Starvation
	for start := time.Now(); ; {
		// A CPU quota has a fixed period, with which the samples must not fall into step.
		sleep := placement.LagInterval/2 + rand.N(placement.LagInterval)
		due := time.Now().Add(sleep)
		select {
		case <-time.After(sleep + c.opts.Hooks.Lateness()):
		case <-ctx.Done():
			return
		}
		late := time.Since(due)
		var others []time.Duration
		for _, p := range c.peers.snapshot() {
			if p.up() && p.stateConn == p.conn {
				others = append(others, p.state.Lag)
			}
		}
		lag, starved := starvation.Observe(time.Since(start), late, others)
		if !c.load.setLag(lag.Round(lagStep), starved) {
			continue
		}
		if starved {
			c.opts.Logger.Warn("this member gets much less CPU time than the others, so it gives its nests away", "lag", lag)
		} else {
			c.opts.Logger.Info("this member has had enough CPU time for a while, so it takes nests again")
		}
		c.spreadChange()
	}
}
