package workload

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// Patience is how long anything may take that must happen once nothing is in its
// way: a start, a repair, the search for one key's linearization.
const Patience = time.Minute

// A BrokenPromise is an error that is the cluster's fault, not the test's.
type BrokenPromise struct {
	Check string
	error
}

// Blame makes err, if there is one, a violation of the named check.
func Blame(check string, err error) error {
	if err == nil {
		return nil
	}
	return &BrokenPromise{check, err}
}

// Eventually calls try until it succeeds. If Patience runs out first, that is a
// violation of the named check.
func Eventually(ctx context.Context, check string, try func(context.Context) error) error {
	for end := time.Now().Add(Patience); ; {
		once, cancel := context.WithTimeout(ctx, Patience/4)
		err := try(once)
		cancel()
		if err == nil || time.Now().After(end) || !Sleep(ctx, 100*time.Millisecond) {
			return Blame(check, err)
		}
	}
}

// Sleep waits for d, and reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Dice are one goroutine's stream of random choices.
type Dice struct{ *rand.Rand }

// NewDice returns one of the streams of a seed.
func NewDice(seed uint64, stream int) Dice { return Dice{rand.New(rand.NewPCG(seed, uint64(stream)))} }

// Between draws a time from least up to most.
func (d Dice) Between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Float64()*float64(most-least))
}

// Pick draws an element. It takes one number from the stream however many there
// are to choose from, so that later choices do not depend on that.
func Pick[T any](d Dice, from []T) T { return from[int(d.Float64()*float64(len(from)))] }

// A Group is goroutines that are stopped together.
type Group struct {
	sync.WaitGroup
	Ctx    context.Context // Ends when the goroutines are to return.
	Cancel func()
}

// NewGroup returns an empty group, whose Ctx ends with ctx at the latest.
func NewGroup(ctx context.Context) *Group {
	g := new(Group)
	g.Ctx, g.Cancel = context.WithCancel(ctx)
	return g
}

// Stop ends Ctx, and waits for the goroutines.
func (g *Group) Stop() {
	g.Cancel()
	g.Wait()
}
