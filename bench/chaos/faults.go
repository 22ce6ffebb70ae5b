package chaos

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// A fault does its harm, and returns when it has stopped doing it.
type fault struct {
	name string
	do   func(*nemesis, context.Context) error
}

// A nemesis deals one deck of faults, one at a time.
type nemesis struct {
	*cluster
	workload.Dice
	nodes int // The number of members to keep near.
	// fair is held by a network fault while it lasts, and by a fault that needs
	// the network to be good for a moment.
	fair *sync.Mutex
}

// inflict deals faults of processes and of the network side by side, until the
// time is up and the last has ended. It returns how many there were of each kind.
func inflict(ctx context.Context, o Options, c *cluster, j *workload.Journal) (map[string]int, error) {
	dealers := workload.NewGroup(ctx)
	defer dealers.Cancel()
	timed, cancel := context.WithTimeout(dealers.Ctx, o.Duration)
	defer cancel()
	// A fault that is due in time is dealt, even if the machine pauses until the time is up.
	end, _ := timed.Deadline()
	await := func(gap time.Duration) bool {
		if gap < time.Until(end) {
			return workload.Sleep(dealers.Ctx, gap)
		}
		<-timed.Done()
		return false
	}
	var (
		fair, mu sync.Mutex
		counts   = map[string]int{}
		failure  error
	)
	for i, deck := range [][]fault{processFaults(), networkFaults()} {
		n := &nemesis{cluster: c, Dice: workload.NewDice(o.Seed, -1-i), nodes: o.Nodes, fair: &fair}
		dealers.Go(func() {
			gap := n.Between(500*time.Millisecond, 2*time.Second)
			for next := 0; await(gap); next = (next + 1) % len(deck) {
				gap = n.Between(500*time.Millisecond, 7*time.Second)
				if next == 0 {
					n.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
				}
				err := deck[next].do(n, dealers.Ctx)
				mu.Lock()
				counts[deck[next].name]++
				if err != nil && failure == nil {
					j.Tell("%s: %v", deck[next].name, err)
					failure = err
					dealers.Cancel()
				}
				mu.Unlock()
			}
		})
	}
	dealers.Wait()
	return counts, errors.Join(failure, ctx.Err())
}

// pastLease is a time that outlasts a lease, and sometimes replaceAfter too.
func (n *nemesis) pastLease() time.Duration {
	return n.Between(n.lease*5/4, n.lease+replaceAfter).Round(time.Millisecond)
}
