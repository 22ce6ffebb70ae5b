package kv_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestTransactionReadsItsOwnWritesAndCommitsAllOrNone(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		ctx, mistake := t.Context(), errors.New("changed my mind")
		put(t, db, "old", "here", kv.TTL(time.Hour))
		put(t, db, "doomed", "here")
		change := func(tx *kv.Tx) error {
			for i := range 40 {
				must(t, tx.Put(fmt.Sprint("new/", i), []byte("v"), kv.IfAbsent()))
			}
			wantErr(t, tx.Put("new/0", nil, kv.IfAbsent()), kv.ErrConditionFailed)
			must(t, tx.Put("old", []byte("changed"), kv.KeepTTL()))
			must(t, tx.Delete("doomed"))
			cells, err := tx.GetMany([]string{"new/3", "doomed"})
			if must(t, err); string(cells[0].Value) != "v" || cells[0].Version != kv.Uncommitted || cells[1].Version != 0 {
				t.Fatalf("the transaction reads %+v", cells)
			}
			return nil
		}
		wantErr(t, db.Update(ctx, func(tx *kv.Tx) error { return errors.Join(change(tx), mistake) }), mistake)
		wantAbsent(t, db, "new/0")
		wantValue(t, db, "doomed", "here")

		must(t, db.Update(ctx, change))
		wantAbsent(t, db, "doomed")
		if n := len(scan(t, db, kv.Prefix("new/"))); n != 40 || wantValue(t, db, "old", "changed").Expires.IsZero() {
			t.Fatalf("%d new keys, or the expiry is lost", n)
		}
	})
}

func TestTransactionThatBreaksARuleCommitsNothing(t *testing.T) {
	db, ctx := openDir(t, t.TempDir()), t.Context()
	// Each ignores its errors.
	wantErr(t, db.View(ctx, func(tx *kv.Tx) error { _ = tx.Put("k", nil); return nil }), kv.ErrInvalid)
	fill := func(keys, size int) func(*kv.Tx) error {
		return func(tx *kv.Tx) error {
			for i := range keys {
				_ = tx.Put(strconv.Itoa(i), make([]byte, size))
			}
			return nil
		}
	}
	wantErr(t, db.Update(ctx, fill(kv.MaxTxKeys+1, 0)), kv.ErrTooLarge)
	wantErr(t, db.Update(ctx, fill(3, kv.MaxValueBytes)), kv.ErrTooLarge)
	if cells := scan(t, db, kv.Range{}); len(cells) > 0 {
		t.Fatalf("%d cells were stored", len(cells))
	}
	var leaked *kv.Tx
	must(t, db.Update(ctx, func(tx *kv.Tx) error { leaked = tx; return fill(kv.MaxTxKeys, 1600)(tx) }))
	wantErr(t, leaked.Put("late", nil), kv.ErrInvalid)
	wantValue(t, db, "9999", string(make([]byte, 1600)))
}

func TestErrorFromMixedReadsIsNotReturned(t *testing.T) {
	t.Parallel()
	db, runs := openDir(t, t.TempDir()), 0
	put(t, db, "a", "1")
	put(t, db, "b", "1")
	must(t, db.Update(t.Context(), func(tx *kv.Tx) error {
		a, _ := tx.Get("a")
		if runs++; runs == 1 {
			put(t, db, "a", "2")
			put(t, db, "b", "2")
		}
		if b, _ := tx.Get("b"); string(a.Value) != string(b.Value) {
			return errors.New("a and b differ")
		}
		return nil
	}))
	if runs != 2 {
		t.Fatalf("%d runs", runs)
	}
}

func number(tx *kv.Tx, key string) (int, error) {
	c, err := tx.Get(key)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(c.Value))
}

func raise(tx *kv.Tx, key string, by int) error {
	n, err := number(tx, key)
	if err != nil {
		return err
	}
	return tx.Put(key, []byte(strconv.Itoa(n+by)))
}

func TestContendedKeyMakesProgressForEveryone(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 3, nil)
	put(t, c.DB(0), "n", "0")
	var writers sync.WaitGroup
	for i := range 48 {
		writers.Go(func() {
			for range 5 {
				if err := c.DB(i%3).Update(t.Context(), func(tx *kv.Tx) error { return raise(tx, "n", 1) }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	wantValue(t, c.DB(1), "n", "240")
}

func TestTransfersKeepTheirTotalWhileCellsMove(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		const accounts = 18
		// With few slots, demand fades by the count of calls, whatever the machine's speed.
		c := eagerMemoryCluster(t, 5, func(c *kv.Config) { c.MaxCells = 24 })
		account := func(i int) string { return fmt.Sprint("account/", i%accounts) }
		for i := range accounts {
			put(t, c.DB(0), account(i), "100")
		}
		audit := func(ctx context.Context, db *kv.DB) error {
			var total int
			err := db.View(ctx, func(tx *kv.Tx) error {
				total = 0
				for i := range accounts {
					n, err := number(tx, account(i))
					if total += n; err != nil {
						return err
					}
				}
				return nil
			})
			if err == nil && total != 100*accounts {
				return fmt.Errorf("a View saw a total of %d", total)
			}
			return err
		}
		var transfers, audits atomic.Int64
		var stops []func()
		for node := range 3 {
			rnd := rand.New(rand.NewPCG(uint64(node), 0))
			stops = append(stops, background(t, func(ctx context.Context, _ int) error {
				// Each node has its own accounts, and they change hands every so often.
				base := 6 * (node + int(transfers.Add(1)/100))
				from, to := base+rnd.IntN(3), base+3+rnd.IntN(4)
				return c.DB(node).Update(ctx, func(tx *kv.Tx) error {
					return errors.Join(raise(tx, account(from), -7), raise(tx, account(to), 7))
				})
			}))
		}
		stops = append(stops, background(t, func(ctx context.Context, n int) error {
			time.Sleep(10 * time.Millisecond)
			audits.Add(1)
			return audit(ctx, c.DB(n%5))
		}))
		moves := func() uint64 { return c.DB(0).Stats().MovesIn + c.DB(1).Stats().MovesIn + c.DB(2).Stats().MovesIn }
		for n := int64(0); !t.Failed() && (n <= 500 || moves() <= 30 || audits.Load() <= 30); n = transfers.Load() {
			if n > 5000 {
				t.Fatalf("%d transfers left room for only %d moves and %d audits", n, moves(), audits.Load())
			}
			eventually(t, func() error { return unless(t.Failed() || transfers.Load() > n, n) })
		}
		for _, stop := range stops {
			stop()
		}
		must(t, audit(t.Context(), c.DB(4)))
	})
}
