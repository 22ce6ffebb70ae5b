package cli

import (
	"context"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
)

type query struct {
	kv.Range
	limit             int // Zero means none.
	keysOnly, reverse bool
}

func (q query) options() []kv.ScanOption {
	opts := []kv.ScanOption{kv.Limit(q.limit)}
	if q.keysOnly {
		opts = append(opts, kv.KeysOnly())
	}
	if q.reverse {
		opts = append(opts, kv.Reverse())
	}
	return opts
}

// eachPage scans with one call for each page, and runs fn between the calls, so
// that a slow reader of the output neither causes a timeout nor keeps the
// directory's owner from ending.
func (c *call) eachPage(q query, fn func([]kv.Cell) error) error {
	pager := kv.NewPager(q.Range, q.options()...)
	defer c.closePager(pager)
	for !pager.Done() {
		var page []kv.Cell
		err := c.use(readAsEmpty, func(ctx context.Context, db *kv.DB) (err error) {
			page, err = pager.Next(ctx, db)
			return err
		})
		if err != nil || c.database == nil {
			return err
		}
		if len(page) == 0 {
			continue
		}
		stop := func() {}
		if !pager.Done() {
			stop = c.keepRenewing(pager)
		}
		err = fn(page)
		if stop(); err != nil {
			return err
		}
	}
	return nil
}

// keepRenewing uses the database, to keep the pager's snapshot, until stop is called.
func (c *call) keepRenewing(pager *kv.Pager) (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(kv.PagerRenewal):
			}
			// If the snapshot is lost, the next page says so.
			_ = c.database.Use(ctx, func(db *kv.DB) error {
				pager.Renew(ctx, db)
				return nil
			})
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}
}

// closePager spares the keepers from waiting for a reader that has gone.
func (c *call) closePager(pager *kv.Pager) {
	if c.database == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), time.Second)
	defer cancel()
	_ = c.database.Use(ctx, func(db *kv.DB) error {
		pager.Close(ctx, db)
		return nil
	})
}
