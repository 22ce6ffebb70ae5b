package kv_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestWatchesPastTheMemoryLimitAreRefusedUntilOthersEnd(t *testing.T) {
	story.Run(t, story.Options{Nests: 1, Config: func(_ int, c *kv.Config) { c.MaxMemory = 256 << 20 }}, func(c *story.Cluster) {
		const watches = 4000 // Their long keys make them a few too many.
		keys := kv.Prefix(strings.Repeat("k", 4000))
		ctx, cancel := context.WithCancel(c.Context())
		var refused atomic.Int64
		var all sync.WaitGroup
		for range watches {
			all.Go(func() {
				for _, err := range c.DB(0).Watch(ctx, keys) {
					if errors.Is(err, kv.ErrUnavailable) && ctx.Err() == nil {
						refused.Add(1)
					}
				}
			})
		}
		c.Advance(time.Second)
		cancel()
		if all.Wait(); refused.Load() == 0 || refused.Load() > watches/10 {
			c.T.Errorf("%d watches were refused", refused.Load())
		}
		for _, err := range c.DB(0).Watch(c.Context(), keys) {
			c.Must(err)
			break
		}
	})
}
