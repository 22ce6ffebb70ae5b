package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func init() { register("stock", startStock) }

// stockLimit is how far from zero a stock may be. All begin at zero, and so add up to it.
const stockLimit = 3

var stockKeys = []string{"stock/a", "stock/b", "stock/c"}

// startStock has clients move units between counters with Tx.Add, within bounds.
func startStock(_ context.Context, l *Load) (func(context.Context) error, error) {
	l.spawn(2, func(c *client, ctx context.Context) {
		c.repeat(ctx, 80*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) {
			if c.IntN(4) == 0 {
				_ = c.countStock(ctx) // The journal has the error.
				return
			}
			order, units := c.Perm(len(stockKeys)), 1+c.Int64N(stockLimit)
			c.journal.writeOutcome(ctx, c.endpoint.DB.Update(ctx, func(tx *kv.Tx) error {
				return errors.Join(tx.Add(stockKeys[order[0]], -units, kv.Min(-stockLimit)), tx.Add(stockKeys[order[1]], units, kv.Max(stockLimit)))
			}))
		})
	})
	return l.atEveryEndpoint((*client).countStock), nil
}

func (c *client) countStock(ctx context.Context) error {
	var stocks []int64
	err := c.endpoint.DB.View(ctx, func(tx *kv.Tx) (err error) {
		stocks, err = readNumbers(tx, stockKeys)
		return err
	})
	if c.journal.outcome(1, err) != history.Done {
		return err
	}
	var sum, farthest int64
	for _, n := range stocks {
		sum, farthest = sum+n, max(farthest, n, -n)
	}
	if sum != 0 || farthest > stockLimit {
		c.journal.Violate(history.Violation{Check: "stock", Detail: fmt.Sprintf("at %v via %s the stocks were %v", c.journal.now(), c.endpoint.Name, stocks)})
	}
	return nil
}
