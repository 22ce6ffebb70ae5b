package workload

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func init() { register("quota", startQuota) }

// At most quota keys may be under quotaPrefix. Only transactions that scan it see to that.
const quota, quotaPrefix = 3, "quota/"

func startQuota(_ context.Context, l *Load) (func(context.Context) error, error) {
	l.spawn(3, func(c *client, ctx context.Context) {
		c.repeat(ctx, 200*time.Millisecond, 600*time.Millisecond, func(ctx context.Context) {
			_ = c.useQuota(ctx) // The journal has the error.
		})
	})
	return l.atEveryEndpoint((*client).useQuota), nil
}

func collect(scan iter.Seq2[kv.Cell, error]) (cells []kv.Cell, err error) {
	for cell, err := range scan {
		if err != nil {
			return nil, err
		}
		cells = append(cells, cell)
	}
	return cells, nil
}

// useQuota adds a key if there is room, and otherwise deletes one. It takes a while to
// decide, so that others often do the same meanwhile.
func (c *client) useQuota(ctx context.Context) error {
	opts := Pick(c.Dice, [][]kv.ScanOption{nil, {kv.Reverse()}, {kv.Limit(quota + 1), kv.KeysOnly()}})
	key, pause := fmt.Sprint(quotaPrefix, c.IntN(20)), c.Between(0, 100*time.Millisecond)
	var found []kv.Cell
	err := c.endpoint.DB.Update(ctx, func(tx *kv.Tx) (err error) {
		if found, err = collect(tx.Scan(kv.Prefix(quotaPrefix), opts...)); err != nil {
			return err
		}
		if Sleep(ctx, pause); len(found) < quota {
			return tx.Put(key, nil)
		}
		return tx.Delete(found[0].Key)
	})
	if c.journal.writeOutcome(ctx, err) == history.Done && len(found) > quota {
		c.violate("phantom", quotaPrefix, "a transaction found %d keys, where at most %d are admitted", len(found), quota)
	}
	return err
}
