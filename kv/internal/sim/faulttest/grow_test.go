package faulttest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// sizeFrom returns the number in an environment variable, or else usual.
func sizeFrom(t *testing.T, variable string, usual int) int {
	text, set := os.LookupEnv(variable)
	if !set {
		return usual
	}
	size, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return size
}

// growing describes a cluster whose number of nests is left to itself.
func growing(nodes int) story.Options {
	return story.Options{Nodes: nodes, Config: func(_ int, c *kv.Config) { c.Nests = 0 }}
}

func statusOf(c *story.Cluster) kv.Status {
	c.T.Helper()
	status, err := c.Running()[0].Status(c.Context())
	c.Must(err)
	return status
}

// evenness returns nil once the cluster has grown, every member keeps a nest, and none stores
// more than 1.5 times the mean.
func evenness(status kv.Status) error {
	var sum uint64
	for _, n := range status.Nodes {
		sum += n.LiveBytes
	}
	for _, n := range status.Nodes {
		if mean := float64(sum) / float64(len(status.Nodes)); n.Keeps == 0 || float64(n.LiveBytes) > 1.5*mean {
			return fmt.Errorf("%s keeps %d nests and stores %d bytes, where the mean is %.0f", n.Name, n.Keeps, n.LiveBytes, mean)
		}
	}
	if len(status.Problems) > 0 && len(status.Nodes) >= status.Floor {
		return errors.New(status.Problems[0])
	}
	return workload.Grown(status)
}

func seededKey(i int) string { return fmt.Sprintf("seeded/%08d", i) }

func seedKeys(c *story.Cluster, keys int) {
	for start := 0; start < keys; start += 2000 {
		var ops []kv.Op
		for i := start; i < min(start+2000, keys); i++ {
			ops = append(ops, kv.PutOp(seededKey(i), []byte(seededKey(i))))
		}
		_, err := c.DB(0).Batch(c.Context(), ops)
		c.Must(err)
	}
}

// wantKeys requires a scan of r to give exactly key(from) to key(to-1), each as its own value.
func wantKeys(ctx context.Context, db *kv.DB, r kv.Range, key func(int) string, from, to int) error {
	for cell, err := range db.Scan(ctx, r) {
		if err != nil {
			return err
		}
		if cell.Key != key(from) || string(cell.Value) != cell.Key {
			return fmt.Errorf("a scan gave %q = %q in place of %q", cell.Key, cell.Value, key(from))
		}
		from++
	}
	if from != to {
		return fmt.Errorf("a scan ended before %q, and should end before %q", key(from), key(to))
	}
	return nil
}

func incrementAll(ctx context.Context, db *kv.DB, keys []string, from int) error {
	return db.Update(ctx, func(tx *kv.Tx) error {
		for _, key := range keys {
			if got, err := tx.Get(key); err != nil && (from > 0 || !errors.Is(err, kv.ErrNotFound)) {
				return err
			} else if from > 0 && string(got.Value) != strconv.Itoa(from) {
				return fmt.Errorf("%s is %s, not %d", key, got.Value, from)
			}
			if err := tx.Put(key, []byte(strconv.Itoa(from+1))); err != nil {
				return err
			}
		}
		return nil
	})
}

// KV_GROW_KEYS and KV_GROW_MEMBERS make it larger.
func TestALoneNodeGrowsEvenlyWithNoCallFailing(t *testing.T) {
	keys, members := sizeFrom(t, "KV_GROW_KEYS", 12_000), sizeFrom(t, "KV_GROW_MEMBERS", 6)
	story.Run(t, growing(1), func(c *story.Cluster) {
		seedKeys(c, keys)
		if status := statusOf(c); status.Nests != 1 {
			c.T.Fatalf("a lone node has %d nests", status.Nests)
		}
		clients := workload.NewGroup(context.Background())
		defer clients.Stop()
		repeat := func(call func(ctx context.Context, db *kv.DB, n int) error) *atomic.Int64 {
			done := new(atomic.Int64)
			clients.Go(func() {
				for n := 0; workload.Sleep(clients.Ctx, 40*time.Millisecond); n++ {
					ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
					dbs := c.Running()
					err := call(ctx, dbs[n%len(dbs)], n)
					if cancel(); err != nil {
						c.T.Error(err)
						return
					}
					done.Add(1)
				}
			})
			return done
		}
		writtenKey := func(n int) string { return fmt.Sprintf("written/%08d", n) }
		written := repeat(func(ctx context.Context, db *kv.DB, n int) error {
			_, err := db.Put(ctx, writtenKey(n), []byte(writtenKey(n)))
			return err
		})
		repeat(func(ctx context.Context, db *kv.DB, n int) error {
			return incrementAll(ctx, db, []string{"a", "m", "seeded-", "z"}, n)
		})
		repeat(func(ctx context.Context, db *kv.DB, n int) error {
			from := n * 7919 % (keys - 20)
			return wantKeys(ctx, db, kv.Range{Start: seededKey(from), End: seededKey(from + 20)}, seededKey, from, from+20)
		})

		sawProgress := false
		for c.Len() < members && !c.T.Failed() {
			_, err := c.Add(c.Context())
			c.Must(err)
			for began, pause := time.Now(), 5*time.Millisecond; ; pause = min(pause+pause/4, time.Second) {
				c.Advance(pause)
				status := statusOf(c)
				if g := status.Growth; len(g.Handovers) > 0 {
					sawProgress = sawProgress || g.ToHandOver > 0 && g.Handovers[0].Reached != ""
					if c.Len() <= status.Floor {
						c.T.Fatalf("%d members hand over %+v", c.Len(), g)
					}
				}
				if err = evenness(status); err == nil || time.Since(began) > 5*time.Minute {
					break
				}
			}
			c.Must(err)
		}
		clients.Stop()
		if !sawProgress {
			c.T.Error("status never showed how far a handover had come")
		}
		last := c.DB(members - 1)
		c.Must(wantKeys(c.Context(), last, kv.Prefix("seeded/"), seededKey, 0, keys))
		c.Must(wantKeys(c.Context(), last, kv.Prefix("written/"), writtenKey, 0, int(written.Load())))
	})
}

func TestANestIsMadeThroughACrashAtEachStep(t *testing.T) {
	for _, step := range slices.Concat(growthPoints, []string{"floor/enlisted", "floor/swapped"}) {
		t.Run(step, func(t *testing.T) {
			var once sync.Once
			o, crashed := growing(3), atomic.Int32{}
			o.Point = func(i int, name string) (err error) {
				if name == step && (i == 3 || strings.HasPrefix(step, "grow/")) {
					once.Do(func() { crashed.Store(int32(i + 1)); err = story.ErrPowerCut })
				}
				return err
			}
			story.Run(t, o, func(c *story.Cluster) {
				seedKeys(c, 400)
				_, _ = c.Add(c.Context()) // It may be the one that crashes.
				c.Eventually(func() error {
					if crashed.Load() == 0 {
						return errors.New("no member has reached the step")
					}
					return nil
				})
				victim := int(crashed.Load() - 1)
				c.Kill(victim)
				c.Advance(2 * time.Second)
				c.Must(c.Restart(c.Context(), victim))
				c.Eventually(func() error { return evenness(statusOf(c)) })
				if status := statusOf(c); status.Nests != 4 {
					c.T.Errorf("four members have %d nests", status.Nests)
				}
				c.Must(wantKeys(c.Context(), c.DB(3), kv.Prefix(""), seededKey, 0, 400))
			})
		})
	}
}

// stuckFounder joins a fourth member, whose nest gets no second voter until the test ends.
func stuckFounder(t *testing.T, tell func(c *story.Cluster, release func())) {
	o := growing(3)
	var stuck atomic.Bool
	stuck.Store(true)
	o.Point = func(i int, name string) error {
		for i == 3 && name == "floor/enlisted" && stuck.Load() {
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	}
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, o)
		defer stuck.Store(false)
		seedKeys(c, 400)
		_, err := c.Add(c.Context())
		c.Must(err)
		c.Advance(2 * time.Second)
		tell(c, func() { stuck.Store(false) })
		c.Must(wantKeys(c.Context(), c.DB(0), kv.Prefix("seeded/"), seededKey, 0, 400))
		c.Must(workload.AwaitCleanCheck(c.Context(), c.DB(0)))
	})
}

func TestANestTakesNoCellsBelowItsFloor(t *testing.T) {
	stuckFounder(t, func(c *story.Cluster, release func()) {
		// The founder's own writes would draw their cells to a nest that it keeps.
		for n := range 200 {
			c.Put(c.DB(3), fmt.Sprint("own/", n%4), "v")
			c.Advance(20 * time.Millisecond)
		}
		if status := statusOf(c); status.Nests != 3 || status.Growth.NewNests != 1 || len(status.Problems) > 0 {
			c.T.Fatalf("%d nests are open, with %+v and the problems %q", status.Nests, status.Growth, status.Problems)
		}
		for n := range 4 {
			if at := c.Where(fmt.Sprint("own/", n)); len(at.Floor) < 3 || at.Nest == 3 {
				c.T.Errorf("a cell is at %+v", at)
			}
		}
		release()
		c.Eventually(func() error { return evenness(statusOf(c)) })
	})
}

func TestANestWhoseFounderIsLostIsAbandonedAndItsNumberIsNotReused(t *testing.T) {
	stuckFounder(t, func(c *story.Cluster, release func()) {
		c.CutPower(3)
		release()
		c.Kill(3)
		c.Must(c.DB(0).RemoveNode(c.Context(), c.Name(3)))
		c.Eventually(func() error { return evenness(statusOf(c)) })
		if !strings.Contains(c.Logs(), "abandoned a nest") {
			c.T.Error("no nest was abandoned")
		}
		_, err := c.Add(c.Context())
		c.Must(err)
		c.Eventually(func() error { return evenness(statusOf(c)) })
		var homes []int
		for i := range 40 {
			homes = append(homes, c.Where(seededKey(i)).Home)
		}
		if homes = slices.Compact(slices.Sorted(slices.Values(homes))); !slices.Equal(homes, []int{0, 1, 2, 4}) {
			c.T.Errorf("the homes are %v", homes)
		}
	})
}
