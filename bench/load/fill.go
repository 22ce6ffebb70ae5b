package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

const (
	fillBatch      = 1000
	fillBatchBytes = 1 << 20
	batchWriters   = 8
	plainWriters   = 256
)

// Fill stores every key that [Run] will use with the same options.
func Fill(ctx context.Context, stores []Store, o Options) error {
	if err := o.Complete(); err != nil {
		return err
	}
	return fill(ctx, stores, &o, o.Keys, func(i int) string { return Key(o.Prefix, i) })
}

// fill spreads its writes over the stores, so that they teach placement nothing.
func fill(ctx context.Context, stores []Store, o *Options, keys int, key func(int) string) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	calls, abandon := linger(ctx)
	defer abandon()
	pool := newValuePool(o)
	step, writers := 1, plainWriters
	if _, ok := stores[0].(Batcher); ok {
		step, writers = max(min(fillBatch, fillBatchBytes/o.ValueSizeMax, keys/len(stores)), 1), max(batchWriters, len(stores))
	}
	var next atomic.Int64
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			random := rand.NewPCG(o.Seed, uint64(w))
			for ctx.Err() == nil {
				batch := int(next.Add(1) - 1)
				var names []string
				var values [][]byte
				for i := batch * step; i < min(batch*step+step, keys); i++ {
					names, values = append(names, key(i)), append(values, pool.value(random.Uint64()))
				}
				if len(names) == 0 {
					return
				}
				if o.Progress != nil {
					o.Progress(fmt.Sprintf("storing keys: %d%%", 100*int64(batch*step)/int64(keys)))
				}
				if err := putAll(calls, stores[batch%len(stores)], names, values); err != nil {
					fail(fmt.Errorf("store the keys: %w", err))
				}
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}

func putAll(ctx context.Context, s Store, keys []string, values [][]byte) error {
	if b, ok := s.(Batcher); ok {
		return b.PutAll(ctx, keys, values)
	}
	for i, key := range keys {
		if err := s.Put(ctx, key, values[i]); err != nil {
			return err
		}
	}
	return nil
}
