package sim

import (
	"context"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func init() { register(networkFaults, "step a clock", (*lane).stepClock) }

const (
	// maxDrift is the most by which a clock may run fast or slow.
	maxDrift = 0.05
	maxStep  = 500 * time.Millisecond
)

// clocks gives each start of a node a clock, and knows how far wall clocks strayed.
type clocks struct {
	bad   bool
	began time.Time

	mu      sync.Mutex
	dice    workload.Dice
	latest  map[int]*clock.Clock
	stepped time.Duration // All steps together.
}

func newClocks(s shape) *clocks {
	return &clocks{bad: s.BadClocks, began: time.Now(), dice: workload.NewDice(s.Seed, clockStream), latest: map[int]*clock.Clock{}}
}

func (c *clocks) start(node int) *clock.Clock {
	c.mu.Lock()
	defer c.mu.Unlock()
	drift := 0.0
	if c.bad {
		drift = workload.Pick(c.dice, []float64{-maxDrift, maxDrift})
	}
	c.latest[node] = clock.New(drift)
	return c.latest[node]
}

// skew bounds how far any wall clock has been from the true time.
func (c *clocks) skew() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.bad {
		return c.stepped
	}
	return c.stepped + time.Duration(maxDrift*float64(time.Since(c.began)))
}

// stepClock sets the wall clock of a member or of the visitor forward or back.
func (l *lane) stepClock(context.Context) error {
	node, step := l.IntN(l.shape.Nodes+1)-1, l.Between(-maxStep, maxStep).Round(time.Millisecond)
	name := "visitor"
	if node >= 0 {
		name = l.Name(node)
	}
	l.journal.Tell("stepping the wall clock of %s by %v", name, step)
	l.clocks.mu.Lock()
	defer l.clocks.mu.Unlock()
	l.clocks.latest[node].StepWall(step)
	l.clocks.stepped += step.Abs()
	return nil
}
