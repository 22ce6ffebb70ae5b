package faulttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func countInTx(tx *kv.Tx, r kv.Range, opts ...kv.ScanOption) (n int, err error) {
	for _, err := range tx.Scan(r, opts...) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

func wantCount(c *story.Cluster, db *kv.DB, r kv.Range, want int) {
	c.T.Helper()
	if got, err := db.Count(c.Context(), r); err != nil || got != want {
		c.T.Fatalf("%q has %d keys, want %d: %v", r, got, want, err)
	}
}

func wantDeleted(c *story.Cluster, db *kv.DB, r kv.Range, want int) {
	c.T.Helper()
	if got, err := db.DeleteRange(c.Context(), r); err != nil || got != want {
		c.T.Fatalf("%d keys of %q were deleted, want %d: %v", got, r, want, err)
	}
}

// makeGuest writes key from another member than its keeper, until the cell moves there.
func makeGuest(c *story.Cluster, key string) (version kv.Version) {
	c.Put(c.DB(0), key, "v")
	writer := (c.KeeperOf(key) + 1) % c.Len()
	c.Eventually(func() error {
		for range 20 {
			version = c.Put(c.DB(writer), key, "v")
		}
		if c.KeeperOf(key) != writer {
			return errors.New("the cell has not moved")
		}
		return nil
	})
	return version
}

func TestARuleOfAtMostThreeAdmitsThreeOfTwelve(t *testing.T) {
	for _, nests := range []int{1, 4} {
		t.Run(fmt.Sprint(nests, " homes"), func(t *testing.T) {
			story.Run(t, story.Options{Nodes: 3, Nests: nests}, func(c *story.Cluster) {
				dbs := append(c.Running(), c.Client("client", kv.DialConfig{}), c.Visitor("visitor"))
				var writers sync.WaitGroup
				for i := range 12 {
					writers.Go(func() {
						err := dbs[i%len(dbs)].Update(c.Context(), func(tx *kv.Tx) error {
							n, err := countInTx(tx, kv.Prefix("seat/"))
							if time.Sleep(50 * time.Millisecond); err != nil || n >= 3 {
								return err
							}
							return tx.Put(fmt.Sprint("seat/", i), nil)
						})
						if err != nil {
							c.T.Error(err)
						}
					})
				}
				writers.Wait()
				wantCount(c, c.DB(0), kv.Prefix("seat/"), 3)
			})
		})
	}
}

// runsWith returns how often a transaction runs that scans "seeded/", if something happens during its first run.
func runsWith(c *story.Cluster, meanwhile func()) (runs int) {
	c.Must(c.DB(0).Update(context.Background(), func(tx *kv.Tx) error {
		if _, err := countInTx(tx, kv.Prefix("seeded/")); err != nil {
			return err
		}
		if runs++; runs == 1 {
			meanwhile()
		}
		return tx.Put("result", nil)
	}))
	return runs
}

func TestAScannedRangeConflictsWithChangesAndNotWithMovesOrGrowth(t *testing.T) {
	story.Run(t, growing(3), func(c *story.Cluster) {
		seedKeys(c, 100)
		grow := func() {
			_, err := c.Add(c.Context())
			c.Must(err)
			c.Eventually(func() error { return workload.Grown(statusOf(c)) })
		}
		makeGuest(c, seededKey(1))
		if runs := runsWith(c, grow); runs != 1 {
			c.T.Errorf("a new nest and its handovers made it run %d times", runs)
		}
		makeGuest(c, seededKey(2))
		if runs := runsWith(c, func() { c.Must(c.DB(1).Delete(c.Context(), seededKey(2))) }); runs != 2 {
			c.T.Errorf("the deletion of a guest made it run %d times", runs)
		}
		runs := runsWith(c, func() {
			before := statusOf(c).Nests
			grow()
			for i := 0; ; i++ { // Only the new nest has the phantom.
				key := fmt.Sprint("seeded/phantom", i)
				if c.Put(c.DB(0), key, "v"); c.Where(key).Nest >= before {
					return
				}
				c.Must(c.DB(0).Delete(c.Context(), key))
			}
		})
		if runs != 2 {
			c.T.Errorf("a key in a new nest made it run %d times", runs)
		}
	})
}

func TestAViewThatScansIsNotStarvedByWriters(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		writers := workload.NewGroup(context.Background())
		defer writers.Stop()
		add := func(ctx context.Context, n int) error {
			return c.DB(1).Update(ctx, func(tx *kv.Tx) error {
				return errors.Join(tx.Put(fmt.Sprint("item/", n), nil), tx.Add("total", 1))
			})
		}
		c.Must(add(c.Context(), 0))
		writers.Go(func() {
			for n := 1; workload.Sleep(writers.Ctx, 10*time.Millisecond); n++ {
				_ = add(writers.Ctx, n) // The last one is cut short.
			}
		})
		var items int
		var cells []kv.Cell
		c.Must(c.Client("client", kv.DialConfig{}).View(c.Context(), func(tx *kv.Tx) (err error) {
			if items, err = countInTx(tx, kv.Prefix("item/")); err != nil {
				return err
			}
			time.Sleep(time.Second)
			cells, err = tx.GetMany([]string{"total", "item/0", "missing"})
			return err
		}))
		if string(cells[0].Value) != fmt.Sprint(items) || cells[1].Version == 0 || cells[2].Version != 0 {
			c.T.Errorf("the view has %d items and %+v", items, cells)
		}
	})
}

func TestDeleteRangeTakesGuestsTrailsAndCopiesAndTellsWatches(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		const guest, copied = "gone/guest", "gone/copied"
		last := makeGuest(c, guest)
		for _, key := range []string{copied, "gone", "gone0"} {
			c.Put(c.DB(0), key, "v")
		}
		c.Put(c.DB(0), "gone/expired", "v", kv.TTL(time.Nanosecond))
		c.HolderOf(copied)
		c.WantValue(c.DB(c.KeeperOf(guest)), guest, "v") // Its keeper caches it.
		var told []string
		for e, err := range c.Visitor("visitor").Watch(c.Context(), kv.Prefix("gone/")) {
			switch c.Must(err); e.Kind {
			case kv.EventSynced:
				wantDeleted(c, c.DB(0), kv.Prefix("gone/"), 2)
				for _, db := range c.Running() {
					c.WantGetError(db, guest, kv.ErrNotFound)
					c.WantGetError(db, copied, kv.ErrNotFound)
				}
			case kv.EventDelete:
				told = append(told, e.Cell.Key)
			}
			if slices.Contains(told, guest) && slices.Contains(told, copied) {
				break
			}
		}
		wantCount(c, c.DB(1), kv.Range{}, 2)
		if version := c.Put(c.DB(0), guest, "again"); version <= last {
			c.T.Errorf("the version went from %d to %d", last, version)
		}
	})
}

// smallBatches has a deleted range cleared three keys at a time.
func smallBatches(o story.Options) story.Options {
	o.Hooks = func(_ int, h *kvtest.Hooks) { h.BatchRows = 3 }
	return o
}

func TestNobodySeesPartOfADeletedRange(t *testing.T) {
	for _, o := range []story.Options{{Nodes: 1, Nests: 1}, {Nodes: 3, Nests: 3}} {
		t.Run(fmt.Sprint(o.Nodes, " nodes"), func(t *testing.T) {
			story.Run(t, smallBatches(o), func(c *story.Cluster) {
				const keys = 1200 // More than a scan's first page.
				seedKeys(c, keys)
				readers := workload.NewGroup(context.Background())
				defer readers.Stop()
				repeat := func(read func(db *kv.DB) error) {
					for _, db := range c.Running() {
						readers.Go(func() {
							for workload.Sleep(readers.Ctx, 20*time.Millisecond) {
								if err := read(db); err != nil {
									c.T.Error(err)
								}
							}
						})
					}
				}
				repeat(func(db *kv.DB) error {
					n, err := db.Count(c.Context(), kv.Range{})
					if n%keys != 0 {
						return fmt.Errorf("a count found %d keys", n)
					}
					return err
				})
				repeat(func(db *kv.DB) error {
					_, first := db.Get(c.Context(), seededKey(0))
					if _, last := db.Get(c.Context(), seededKey(keys-1)); first != nil && last == nil {
						return fmt.Errorf("the last key was read after the first gave: %w", first)
					}
					return nil
				})
				c.Advance(200 * time.Millisecond)

				scanned := 0
				for _, err := range c.DB(0).Scan(c.Context(), kv.Range{}) {
					if c.Must(err); scanned == 0 {
						wantDeleted(c, c.DB(0), kv.Range{}, keys)
					}
					scanned++
				}
				if scanned != keys {
					c.T.Errorf("a scan that began earlier gave %d keys", scanned)
				}
				wantCount(c, c.DB(0), kv.Range{}, 0)
			})
		})
	}
}

func TestDeleteRangeHasItsTrueCountThroughACrashAtEachStep(t *testing.T) {
	for _, step := range []string{"ranges/prepared", "ranges/decided", "commit/resolved"} {
		for _, all := range []bool{false, true} {
			t.Run(fmt.Sprint(step, " of all nodes: ", all), func(t *testing.T) {
				var armed atomic.Bool
				var crashed chan int
				o := smallBatches(story.Options{Nodes: 3, Nests: 3})
				o.Point = func(i int, name string) error {
					if name == step && armed.CompareAndSwap(true, false) {
						crashed <- i
						return story.ErrPowerCut
					}
					return nil
				}
				story.Run(t, o, func(c *story.Cluster) {
					const keys = 300
					seedKeys(c, keys)
					c.Put(c.DB(0), "spared", "v")
					client := c.Client("client", kv.DialConfig{})
					crashed = make(chan int, 1) // Under fake time, so that waiting for it lets time pass.
					armed.Store(true)
					var deleter sync.WaitGroup
					deleter.Go(func() {
						if n, err := client.DeleteRange(c.Context(), kv.Prefix("seeded/")); n != keys || err != nil {
							c.T.Errorf("%d keys were deleted: %v", n, err)
						}
					})
					victims := []int{<-crashed}
					if all {
						victims = []int{0, 1, 2}
					}
					c.Crash(victims...)
					c.Advance(time.Second)
					c.Revive(victims...)
					deleter.Wait()
					wantCount(c, client, kv.Range{}, 1)
				})
			})
		}
	}
}

func TestRangesOfManyPagesAreCheckedAndDeleted(t *testing.T) {
	keys := sizeFrom(t, "KV_RANGE_KEYS", 20_000)
	story.Run(t, story.Options{Nests: 1}, func(c *story.Cluster) {
		seedKeys(c, keys)
		if runs := runsWith(c, func() { c.Put(c.DB(0), seededKey(keys-1), "changed") }); runs != 2 {
			c.T.Errorf("a change of the last key made it run %d times", runs)
		}
		wantDeleted(c, c.DB(0), kv.Prefix("seeded/"), keys)
		wantCount(c, c.DB(0), kv.Range{}, 1)
	})
}
