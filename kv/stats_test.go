package kv_test

import (
	"context"
	"errors"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func TestCountersCountWhatTheirNamesSay(t *testing.T) {
	t.Parallel()
	c, ctx := eagerCluster(t, 1, nil), t.Context()
	node := c.DB(0)
	for kind, db := range map[string]*kv.DB{"member": node, "client": dialAddrs(t, c.Addrs()...)} {
		want := func(what string, want kv.Stats, calls func()) {
			t.Helper()
			before := node.Stats()
			calls()
			_, err := db.Count(ctx, kv.Range{}) // All that a thin client sent earlier has then arrived.
			must(t, err)
			now := node.Stats()
			got := kv.Stats{
				Reads: now.Reads - before.Reads, Writes: now.Writes - before.Writes, Errors: now.Errors - before.Errors,
				Transactions: now.Transactions - before.Transactions, Conflicts: now.Conflicts - before.Conflicts,
			}
			if got != want || (now.WriteTime > before.WriteTime) != (want.Writes > 0) {
				t.Errorf("%s, %s: counted %+v and %v of writing, want %+v", kind, what, got, now.WriteTime-before.WriteTime, want)
			}
		}
		want("puts", kv.Stats{Writes: 2}, func() { put(t, db, "a", "text"); put(t, db, "b", "text") })
		want("refused writes", kv.Stats{}, func() {
			_, err := db.Put(ctx, "a", nil, kv.IfAbsent())
			wantErr(t, err, kv.ErrConditionFailed)
			_, err = db.Add(ctx, "a", 1)
			wantErr(t, err, kv.ErrNotInteger)
			must(t, db.Delete(ctx, "absent"))
		})
		want("a batch", kv.Stats{Writes: 1}, func() {
			_, err := db.Batch(ctx, []kv.Op{kv.PutOp("a", nil, kv.IfAbsent()), kv.PutOp("b", nil)})
			wantErr(t, err, kv.ErrConditionFailed)
		})
		want("an update", kv.Stats{Writes: 2, Transactions: 1}, func() {
			must(t, db.Update(ctx, func(tx *kv.Tx) error {
				return errors.Join(tx.Put("a", nil), tx.Put("b", nil), tx.Delete("absent"))
			}))
		})
		for _, keys := range [][]string{{"a"}, {"a", "b"}, {"a", "absent"}} {
			want("a view", kv.Stats{Reads: uint64(len(keys)), Transactions: 1}, func() {
				must(t, db.View(ctx, func(tx *kv.Tx) error { _, err := tx.GetMany(keys); return err }))
			})
		}
		want("a view that runs again", kv.Stats{Reads: 4, Writes: 1, Transactions: 1, Conflicts: 1}, func() {
			runs := 0
			must(t, db.View(ctx, func(tx *kv.Tx) error {
				_, err := tx.GetMany([]string{"a", "b"})
				if runs++; runs == 1 {
					put(t, db, "a", "changed")
				}
				return err
			}))
		})
	}
	before := node.Stats()
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, batchErr := node.Batch(ended, adds("x", "y", "z"))
	_, scanErr := node.Count(ended, kv.Range{})
	if now := node.Stats(); batchErr == nil || scanErr == nil || now.Errors != before.Errors+2 || now.Writes != before.Writes {
		t.Errorf("two failed calls took the counters from %+v to %+v", before, now)
	}
}
