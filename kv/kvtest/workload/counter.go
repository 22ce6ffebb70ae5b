package workload

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func init() { register("counter", startCounter) }

// A counter is one key to which clients add one at a time. Unlike a put, an add
// that is applied twice always shows.
type counter struct {
	mu       sync.Mutex
	sums     map[int64]bool // What the acknowledged adds returned.
	highest  int64
	possible int64 // Adds that have begun, less those that were refused.
}

func startCounter(_ context.Context, l *Load) (func(context.Context) error, error) {
	n := &counter{sums: map[int64]bool{}}
	l.spawn(2, func(c *client, ctx context.Context) {
		c.repeat(ctx, 100*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) {
			_ = n.add(c, ctx) // The journal has the error.
		})
	})
	return l.atEveryEndpoint(n.add), nil
}

func (n *counter) add(c *client, ctx context.Context) error {
	n.mu.Lock()
	n.possible++
	before := n.highest
	n.mu.Unlock()

	sum, err := c.endpoint.DB.Add(ctx, "counter", 1)

	n.mu.Lock()
	defer n.mu.Unlock()
	violate := func(check, format string, limit int64) {
		detail := fmt.Sprintf("at %v an add via %s gave %d, ", c.journal.now(), c.endpoint.Name, sum) + fmt.Sprintf(format, limit)
		c.journal.Violate(history.Violation{Check: check, Key: "counter", Detail: detail})
	}
	switch outcome := c.journal.writeOutcome(ctx, err); {
	case outcome == history.Refused:
		n.possible--
	case outcome != history.Done:
	case sum <= before || n.sums[sum]:
		violate("lost write", "though others had been given that or as much as %d", n.highest)
	case sum > n.possible:
		violate("doubled write", "though at most %d can have happened", n.possible)
	default:
		n.sums[sum], n.highest = true, max(n.highest, sum)
	}
	return err
}
