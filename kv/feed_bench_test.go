package kv_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

// BenchmarkPutWithFeed shows what a feed costs the writers of a lone node.
func BenchmarkPutWithFeed(b *testing.B) {
	for _, feed := range []string{"none", "other-keys", "all-keys"} {
		b.Run(feed, func(b *testing.B) {
			db, err := kv.Open(b.Context(), kv.Config{Dir: b.TempDir()})
			if err != nil {
				b.Fatal(err)
			}
			if keys, ok := map[string]kv.Range{"other-keys": kv.Prefix("other"), "all-keys": {}}[feed]; ok {
				err = db.CreateFeed(b.Context(), feed, keys)
			}
			var count atomic.Int64
			value := make([]byte, 100)
			b.SetParallelism(32)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if _, err := db.Put(b.Context(), fmt.Sprint("key/", count.Add(1)%100_000), value); err != nil {
						b.Error(err)
					}
				}
			})
			b.StopTimer()
			if err = errors.Join(err, db.Close()); err != nil {
				b.Fatal(err)
			}
		})
	}
}
