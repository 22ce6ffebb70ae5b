package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// increment adds one to each key by reading and writing it.
func increment(keys ...string) func(*kv.Tx) error {
	return func(tx *kv.Tx) error {
		cells, err := tx.GetMany(keys)
		for i := 0; i < len(cells) && err == nil; i++ {
			n, _ := strconv.Atoi(string(cells[i].Value))
			err = tx.Put(keys[i], []byte(strconv.Itoa(n+1)))
		}
		return err
	}
}

func updating(db *kv.DB, keys ...string) func(context.Context) error {
	return func(ctx context.Context) error { return db.Update(ctx, increment(keys...)) }
}

// race calls each of calls in a loop of its own, until total have succeeded in all. It returns
// how often each has.
func race(c *story.Cluster, total int, calls ...func(context.Context) error) (counts []int, sum int) {
	counts = make([]int, len(calls))
	var done atomic.Int64
	var loops sync.WaitGroup
	for i, call := range calls {
		loops.Go(func() {
			for done.Load() < int64(total) {
				ctx, cancel := context.WithTimeout(c.T.Context(), 5*time.Second)
				err := call(ctx)
				if cancel(); err != nil {
					c.T.Errorf("loop %d: %v", i, err)
					return
				}
				counts[i]++
				done.Add(1)
			}
		})
	}
	loops.Wait()
	return counts, int(done.Load())
}

func wantFair(t *testing.T, counts []int) {
	t.Helper()
	t.Log("commits:", counts)
	if 3*slices.Min(counts) < slices.Max(counts) {
		t.Errorf("the slowest loop made less than a third of the commits of the fastest: %v", counts)
	}
}

// keysIn returns a key with its home in each of the first n of a story's four nests.
func keysIn(n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := fmt.Sprint("key/", i); kvtest.Home(key, 4) == len(keys) {
			keys = append(keys, key)
		}
	}
	return keys
}

// runApart is story.Run for nodes with a round trip of rtt between them.
func runApart(t *testing.T, nodes int, rtt time.Duration, tell func(*story.Cluster)) {
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, story.Options{Nodes: nodes, Network: kvtest.NewMemoryNetwork(rtt)})
		tell(c)
		c.WantSound()
	})
}

func withoutPlacement(_ int, c *kv.Config) { c.DisablePlacement = true }

func TestEveryNodeGetsItsTurnAtAHotKey(t *testing.T) {
	for _, rtt := range []time.Duration{0, 2 * time.Millisecond, 50 * time.Millisecond} {
		t.Run(rtt.String(), func(t *testing.T) {
			runApart(t, 5, rtt, func(c *story.Cluster) {
				var loops []func(context.Context) error
				for _, db := range c.Running() {
					loops = append(loops, updating(db, "hot"))
				}
				counts, alone := race(c, 150, loops...)
				wantFair(t, counts)

				keeper := c.DB(c.KeeperOf("hot"))
				counts, withAdds := race(c, 150, append(loops, func(ctx context.Context) error {
					_, err := keeper.Add(ctx, "hot", 1)
					return err
				})...)
				wantFair(t, counts)
				c.WantValue(keeper, "hot", strconv.Itoa(alone+withAdds))
			})
		})
	}
}

func TestEveryKindOfClientGetsItsTurnAtKeysInSeveralNests(t *testing.T) {
	runApart(t, 3, 4*time.Millisecond, func(c *story.Cluster) {
		k := keysIn(3)
		counts, sum := race(c, 120,
			updating(c.DB(0), k[0], k[1], k[2]),
			updating(c.DB(1), k[2], k[1], k[0]),
			updating(c.Visitor("visitor"), k[1], k[0]),
			updating(c.Client("thin", kv.DialConfig{}), k[2], k[0]),
			updating(c.Client("direct", kv.DialConfig{Direct: true}), k[0]),
			func(ctx context.Context) error {
				return c.DB(2).Update(ctx, func(tx *kv.Tx) error { return errors.Join(tx.Add(k[0], 1), tx.Add(k[1], 1)) })
			},
		)
		wantFair(t, counts)
		c.WantValue(c.DB(0), k[0], strconv.Itoa(sum))
	})
}

// takeTurn starts a transaction on key that meets a conflict, and calls inTurn in its next run.
func takeTurn(c *story.Cluster, all *sync.WaitGroup, db *kv.DB, key string, inTurn func()) {
	all.Go(func() {
		runs := 0
		err := db.Update(c.Context(), func(tx *kv.Tx) error {
			err := increment(key)(tx)
			if runs++; runs == 1 && err == nil {
				_, err = db.Add(c.Context(), key, 0)
			} else if runs == 2 {
				inTurn()
			}
			return err
		})
		if err != nil {
			c.T.Error(err)
		}
	})
}

func TestFrozenCallerDelaysTheOthersByALeaseAtMost(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Config: withoutPlacement}, func(c *story.Cluster) {
		c.Put(c.DB(0), "hot", "0")
		client := c.Client("frozen", kv.DialConfig{Addrs: c.Addrs()[:1]})
		var all sync.WaitGroup
		var frozen sync.Once
		hasTurn, thaw := make(chan struct{}), make(chan struct{})
		const stuck = 8 // Transactions of the frozen client, each of which would take a turn.
		for range stuck {
			takeTurn(c, &all, client, "hot", func() {
				frozen.Do(func() { close(hasTurn) })
				<-thaw
			})
		}
		<-hasTurn
		start := time.Now()
		c.Advance(20 * time.Millisecond)
		mend := c.Network.Impair(func(r memnet.Route) bool { return r.From == "frozen" }, memnet.Condition{Cut: true})
		var others sync.WaitGroup
		others.Go(func() { c.Must(updating(c.DB(1), "hot")(c.Context())) })
		_, err := c.DB(2).Add(c.Context(), "hot", 1)
		c.Must(err)
		if waited := time.Since(start); waited < 100*time.Millisecond {
			t.Errorf("a plain write passed the reservation, after %v", waited)
		}
		if others.Wait(); time.Since(start) > time.Second {
			t.Errorf("the others waited for %v", time.Since(start))
		}
		mend()
		close(thaw)
		all.Wait()
		c.WantValue(c.DB(0), "hot", strconv.Itoa(stuck+2)) // The turn that lapsed has overwritten nothing.
	})
}

func TestWriteThatCannotWaitForATurnIsRefusedAndNotInDoubt(t *testing.T) {
	story.Run(t, story.Options{Nodes: 1, Config: func(_ int, c *kv.Config) { c.Lease = 5 * time.Second }}, func(c *story.Cluster) {
		var all sync.WaitGroup
		takeTurn(c, &all, c.DB(0), "hot", func() {
			ctx, cancel := context.WithTimeout(c.Context(), 2*time.Second)
			defer cancel()
			if _, err := c.DB(0).Add(ctx, "hot", 100); !errors.Is(err, kv.ErrUnavailable) {
				t.Errorf("the write gave %v", err)
			}
		})
		all.Wait()
		c.WantValue(c.DB(0), "hot", "1")
	})
}

func TestTurnEndsAsSoonAsItsFunctionGivesUp(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		client, runs, errEnough := c.Client("thin", kv.DialConfig{}), 0, errors.New("enough")
		err := client.Update(c.Context(), func(tx *kv.Tx) error {
			if runs++; runs > 1 {
				return errEnough
			}
			defer c.Put(c.DB(0), "hot", "7")
			return increment("hot")(tx)
		})
		start := time.Now()
		if c.Put(c.DB(0), "hot", "8"); !errors.Is(err, errEnough) || time.Since(start) > 50*time.Millisecond {
			t.Errorf("Update gave %v, and the next write took %v", err, time.Since(start))
		}
	})
}

func TestStockIsSoldExactlyWithNoRerun(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		k := keysIn(2)
		stock, sold := k[0], k[1]
		c.Put(c.DB(0), stock, "60")
		var runs, orders, sales atomic.Int64
		var loops []func(context.Context) error
		for _, db := range append(c.Running(), c.Visitor("visitor"), c.Client("thin", kv.DialConfig{})) {
			sell := func(ctx context.Context) error {
				order := fmt.Sprint("order/", orders.Add(1))
				err := db.Update(ctx, func(tx *kv.Tx) error {
					runs.Add(1)
					return errors.Join(tx.Add(stock, -1, kv.Min(0)), tx.Add(sold, 1), tx.Put(order, nil, kv.IfAbsent()))
				})
				if err == nil {
					sales.Add(1)
				} else if errors.Is(err, kv.ErrConditionFailed) {
					return nil
				}
				return err
			}
			loops = append(loops, sell, sell)
		}
		_, calls := race(c, 90, loops...)
		placed, err := c.DB(0).Count(c.Context(), kv.Prefix("order/"))
		if err != nil || placed != 60 || sales.Load() != 60 || runs.Load() != int64(calls) {
			t.Errorf("%d calls took %d runs, made %d sales and left %d orders (%v)", calls, runs.Load(), sales.Load(), placed, err)
		}
		c.WantValue(c.DB(1), stock, "0")
		c.WantValue(c.DB(1), sold, "60")
	})
}

func TestBoundThatFailsOnAStaleReadIsARerun(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Config: withoutPlacement}, func(c *story.Cluster) {
		k := keysIn(2)
		for _, db := range c.Running() { // Either key's nest is the anchor for some node.
			for _, keys := range [][2]string{{k[0], k[1]}, {k[1], k[0]}} {
				price, balance, runs := keys[0], keys[1], 0
				c.Put(db, price, "20")
				c.Put(db, balance, "10")
				c.Must(db.Update(c.Context(), func(tx *kv.Tx) error {
					read, err := tx.Get(price)
					if runs++; runs == 1 {
						c.Put(db, price, "4")
					}
					n, _ := strconv.ParseInt(string(read.Value), 10, 64)
					return errors.Join(err, tx.Add(balance, -n, kv.Min(0)))
				}))
				c.WantValue(db, balance, "6")
			}
		}
	})
}

func TestBoundThatFailsOnAStaleScanIsARerunAndOtherwiseCommitsNothing(t *testing.T) {
	for _, nests := range []int{1, 4} {
		story.Run(t, story.Options{Nodes: 3, Nests: nests, Config: withoutPlacement}, func(c *story.Cluster) {
			for _, db := range c.Running() {
				for _, balance := range keysIn(4) {
					runs := 0
					c.Put(db, "fee/1", "")
					c.Put(db, balance, "0")
					c.Must(db.Update(c.Context(), func(tx *kv.Tx) error {
						var fees int64
						for _, err := range tx.Scan(kv.Prefix("fee/")) {
							if fees++; err != nil {
								return err
							}
						}
						if runs++; runs == 1 {
							c.Must(db.Delete(c.Context(), "fee/1"))
						}
						return tx.Add(balance, -fees, kv.Min(0))
					}))
					wantError(t, db.Update(c.Context(), func(tx *kv.Tx) error {
						for _, err := range tx.Scan(kv.Prefix("fee/")) {
							return err
						}
						return errors.Join(tx.Add(balance, -1, kv.Min(0)), tx.Put("paid", nil))
					}), kv.ErrConditionFailed)
					c.WantGetError(db, "paid", kv.ErrNotFound)
				}
			}
		})
	}
}
