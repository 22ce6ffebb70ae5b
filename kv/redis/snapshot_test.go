package redis

import (
	"fmt"
	"sync"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

// Database 0 lies on both sides of the other databases' keys, and the renames cross them.
func TestDBSizeAndKeysSeeNoHalfOfARename(t *testing.T) {
	t.Parallel()
	p := start(t, openDB(t, kv.Config{Nests: 4}), Options{})
	const size = 1500 // More than the first page of a scan.
	var ops []kv.Op
	for i := range size {
		ops = append(ops, kv.PutOp(fmt.Sprint("A", i), nil), kv.PutOp(fmt.Sprint(database(1).prefix(), i), nil))
	}
	_, err := p.db.Batch(t.Context(), ops)
	must(t, err)

	client, ctx, done := p.patient(t), t.Context(), make(chan struct{})
	var renamer sync.WaitGroup
	defer renamer.Wait()
	renamer.Go(func() {
		defer close(done)
		for i := range 100 {
			if err := client.Rename(ctx, fmt.Sprint("A", i), fmt.Sprint("z", i)).Err(); err != nil {
				t.Error(err)
			}
		}
	})
	for last := false; !last; {
		select {
		case <-done:
			last = true
		default:
		}
		if n, keys := client.DBSize(ctx).Val(), client.Keys(ctx, "*").Val(); n != size || len(keys) != size {
			t.Fatalf("DBSIZE is %d, and KEYS has %d", n, len(keys))
		}
	}
}
