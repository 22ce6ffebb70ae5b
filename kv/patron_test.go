package kv_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func sixteenHomes(_ int, c *kv.Config) { c.Nests = 16 }

func TestTheOnlyHomeFollowsASoleWriterAndEveryMemberKeepsANest(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := memoryCluster(t, kvtest.Options{Nodes: 3})
		put(t, c.DB(0), "k", "v")
		for range 2 {
			writer := (c.Index(where(t, c.DB(0), "k").Keeper) + 1) % 3
			stop := flood(t, c.DB(writer))
			eventually(t, func() error {
				time.Sleep(100 * time.Millisecond)
				at, counts := where(t, c.DB(0), "k"), keeps(t, c.DB(0))
				return unless(at.Keeper == c.Name(writer) && slices.Equal(counts, []int{1, 1, 1}), fmt.Sprint(at, counts))
			})
			stop()
		}
	})
}

// keeps returns how many nests each member keeps.
func keeps(t *testing.T, db *kv.DB) (counts []int) {
	t.Helper()
	status, err := db.Status(t.Context())
	must(t, err)
	for _, n := range status.Nodes {
		counts = append(counts, n.Keeps)
	}
	return counts
}

// awaitPatron waits until the first of three members keeps all that it may.
func awaitPatron(t *testing.T, db *kv.DB) {
	t.Helper()
	eventually(t, func() error {
		got := keeps(t, db)
		return unless(slices.Equal(got, []int{14, 1, 1}), got)
	})
}

func awaitEvenKeeps(t *testing.T, db *kv.DB) (counts []int) {
	t.Helper()
	eventually(t, func() error {
		counts = keeps(t, db)
		return unless(slices.Equal(slices.Sorted(slices.Values(counts)), []int{5, 5, 6}), counts)
	})
	return counts
}

// flood deletes absent keys through db: writes that no move can bring nearer.
func flood(t *testing.T, db *kv.DB) (stop func()) { return countedFlood(t, db, new(atomic.Int64)) }

// countedFlood is flood, and adds the deletes that it has sent to sent.
func countedFlood(t *testing.T, db *kv.DB, sent *atomic.Int64) (stop func()) {
	ops := make([]kv.Op, 200)
	for i := range ops {
		ops[i] = kv.DeleteOp(fmt.Sprint("absent/", i))
	}
	return background(t, func(ctx context.Context, _ int) error {
		_, err := db.Batch(ctx, ops)
		sent.Add(int64(len(ops)))
		time.Sleep(5 * time.Millisecond)
		return err
	})
}

// crown makes the first member the patron.
func crown(t *testing.T, c *kvtest.Cluster) {
	t.Helper()
	defer flood(t, c.DB(0))()
	awaitPatron(t, c.DB(0))
}

func TestNestsGoToASoleWriterAndBackWithNoCallFailing(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 3, func(c *kv.Config) { sixteenHomes(0, c) })
		must(t, c.Stop(0)) // So its own nests too have been another's.
		must(t, c.Restart(t.Context(), 0))
		awaitEvenKeeps(t, c.DB(0))
		watcher := newMirror(t, c.DB(1), kv.Prefix("count/"))
		watcher.reach(nil)
		counts := map[string]string{}
		stopCounting := background(t, func(ctx context.Context, n int) error {
			key := fmt.Sprint("count/", n%64)
			counts[key] = fmt.Sprint(n/64 + 1)
			sum, err := c.DB(0).Add(ctx, key, 1)
			time.Sleep(2 * time.Millisecond)
			if err == nil && sum != int64(n/64+1) {
				return fmt.Errorf("%s is %d, want %s", key, sum, counts[key])
			}
			return err
		})

		crown(t, c)
		defer flood(t, c.DB(1))()
		defer flood(t, c.DB(2))()
		awaitEvenKeeps(t, c.DB(0))

		stopCounting()
		if watcher.reach(counts); watcher.resets > 0 {
			t.Errorf("planned handovers reset a watch %d times", watcher.resets)
		}
	})
}

func TestAPatronGivesWayToOtherKindsOfUser(t *testing.T) {
	for name, open := range map[string]func(*testing.T, *kvtest.Cluster) *kv.DB{
		"a member's readers": func(_ *testing.T, c *kvtest.Cluster) *kv.DB { return c.DB(1) },
		"a direct client": func(t *testing.T, c *kvtest.Cluster) *kv.DB {
			return dialCluster(t, c, kv.DialConfig{Addrs: c.Addrs(), Direct: true})
		},
		"a visitor": func(t *testing.T, c *kvtest.Cluster) *kv.DB {
			db, err := c.Visit(t.Context(), 0)
			must(t, err)
			return db
		},
	} {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				c := memoryCluster(t, kvtest.Options{Nodes: 3, Config: sixteenHomes})
				crown(t, c)
				// They call only the patron, so no other member can speak for them.
				key := "k"
				for put(t, c.DB(0), key, "v"); where(t, c.DB(0), key).Keeper != c.Name(0); put(t, c.DB(0), key, "v") {
					key += "k"
				}
				db := open(t, c)
				defer background(t, func(ctx context.Context, _ int) error {
					_, err := db.Get(ctx, key, kv.Quorum())
					return err
				})()
				awaitEvenKeeps(t, c.DB(0))
			})
		})
	}
}

func TestOneMemberWithPlacementOffPreventsAPatron(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		var off atomic.Bool
		off.Store(true)
		c := memoryCluster(t, kvtest.Options{Nodes: 3, Config: func(i int, c *kv.Config) { c.Nests, c.DisablePlacement = 16, i == 2 && off.Load() }})
		before := awaitEvenKeeps(t, c.DB(0))
		var sent atomic.Int64
		stop, start := countedFlood(t, c.DB(0), &sent), time.Now()
		eventually(t, func() error {
			return unless(sent.Load() > 5000 && time.Since(start) > 3*time.Second, sent.Load())
		})
		if now := keeps(t, c.DB(0)); !slices.Equal(now, before) {
			t.Fatalf("the members kept %v nests, and now %v", before, now)
		}
		stop()
		off.Store(false)
		must(t, c.Stop(2))
		must(t, c.Restart(t.Context(), 2))
		crown(t, c)
	})
}

func TestATransactionCountsForTheKeysThatItChanges(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := memoryCluster(t, kvtest.Options{Nodes: 3, Config: sixteenHomes})
		before := awaitEvenKeeps(t, c.DB(0))
		touch := func(n int, tx *kv.Tx, write bool) error {
			for i := range 100 {
				var err error
				if key := fmt.Sprint(n, "/", i); write {
					err = tx.Delete(key)
				} else {
					_, err = tx.Get(key)
				}
				if err != nil && !errors.Is(err, kv.ErrNotFound) {
					return err
				}
			}
			return nil
		}
		for n, start := 0, time.Now(); n < 30 || time.Since(start) < 2*time.Second; n++ {
			must(t, c.DB(0).View(t.Context(), func(tx *kv.Tx) error { return touch(n, tx, false) }))
		}
		if now := keeps(t, c.DB(0)); !slices.Equal(now, before) {
			t.Fatalf("views took the members from %v nests to %v", before, now)
		}
		defer background(t, func(ctx context.Context, n int) error {
			time.Sleep(5 * time.Millisecond)
			return c.DB(0).Update(ctx, func(tx *kv.Tx) error { return touch(n, tx, true) })
		})()
		awaitPatron(t, c.DB(0))
	})
}
