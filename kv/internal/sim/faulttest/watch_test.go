package faulttest

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// A crowd is many watches, which count their events.
type crowd struct {
	*workload.Group
	c                    *story.Cluster
	synced, resets, puts atomic.Int64
}

func newCrowd(c *story.Cluster) *crowd {
	return &crowd{Group: workload.NewGroup(context.Background()), c: c}
}

// watch counts the puts of values that are not empty, each version once.
func (w *crowd) watch(db *kv.DB, r kv.Range) {
	w.Go(func() {
		latest := map[string]kv.Version{}
		for e, err := range db.Watch(w.Ctx, r) {
			switch {
			case err != nil && w.Ctx.Err() == nil:
				w.c.T.Errorf("the watch of %q ended: %v", r, err)
			case e.Kind == kv.EventSynced:
				w.synced.Add(1)
			case e.Kind == kv.EventReset:
				w.resets.Add(1)
			case e.Cell.Version > latest[e.Cell.Key] && len(e.Cell.Value) > 0:
				latest[e.Cell.Key] = e.Cell.Version
				w.puts.Add(1)
			}
		}
	})
}

func (w *crowd) await(what string, counter *atomic.Int64, want int) {
	w.c.T.Helper()
	w.c.Eventually(func() error {
		if got := counter.Load(); got != int64(want) {
			return fmt.Errorf("%d %s, want %d", got, what, want)
		}
		return nil
	})
}

func elections(c *story.Cluster) (n uint64) {
	for _, db := range c.Running() {
		n += db.Stats().Elections
	}
	return n
}

// openingCost returns the time and the allocations that it takes to open one watch more, and to close it.
func openingCost(c *story.Cluster, db *kv.DB) (time.Duration, uint64) {
	const watches = 50
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	for i := range watches {
		for _, err := range db.Watch(c.Context(), kv.Prefix(seededKey(i)+"/more")) {
			c.Must(err)
			break
		}
	}
	runtime.ReadMemStats(&after)
	return time.Since(start) / watches, (after.Mallocs - before.Mallocs) / watches
}

func TestACrowdOfWatchesIsCheapAndOutlivesAKill(t *testing.T) {
	watches := sizeFrom(t, "KV_WATCHES", 1500)
	story.Run(t, story.Options{Nodes: 3, Nests: 3}, func(c *story.Cluster) {
		var clients []*kv.DB
		for i := range 3 {
			clients = append(clients, c.Client(fmt.Sprint("client", i), kv.DialConfig{Addrs: []string{c.Addr(i), c.Addr((i + 1) % 3)}}))
		}
		c.Advance(10 * time.Second) // For the keepers to spread.
		w := newCrowd(c)
		defer w.Stop()
		w.watch(clients[0], kv.Prefix("other"))
		w.await("synced", &w.synced, 1)
		fewTime, fewAllocations := openingCost(c, clients[0])
		electionsBefore := elections(c)

		for i := range watches {
			w.watch(clients[i%3], kv.Prefix(seededKey(i)))
		}
		w.await("synced", &w.synced, 1+watches)
		manyTime, manyAllocations := openingCost(c, clients[0])
		costs := fmt.Sprintf("opening a watch takes %v and %d allocations beside one, and %v and %d beside %d", fewTime, fewAllocations, manyTime, manyAllocations, watches)
		if t.Log(costs); manyTime > fewTime*3/2 || manyAllocations > fewAllocations*3/2 {
			c.T.Error("opening a watch has become dearer")
		}
		if n := elections(c) - electionsBefore; n > 0 || w.resets.Load() > 0 {
			c.T.Errorf("%d elections and %d resets on a healthy cluster", n, w.resets.Load())
		}

		c.Crash(2)
		seedKeys(c, watches)
		w.await("puts", &w.puts, watches)
		w.await("resets, which only the dead node's client may have", &w.resets, watches/3)
		w.await("synced", &w.synced, 1+watches+watches/3)
	})
}

func TestGrowthAndPlannedHandoversResetNoWatch(t *testing.T) {
	story.Run(t, growing(1), func(c *story.Cluster) {
		const keys = 200
		w := newCrowd(c)
		defer w.Stop()
		dbs := []*kv.DB{c.DB(0), c.Client("client", kv.DialConfig{}), c.Visitor("visitor")}
		for _, db := range dbs {
			w.watch(db, kv.Range{})
		}
		w.await("synced", &w.synced, len(dbs))
		written := 0
		writeUntil := func(done func() error) {
			c.Eventually(func() error {
				c.Put(c.DB(0), seededKey(written), "v")
				written++
				c.Advance(50 * time.Millisecond)
				return done()
			})
		}
		for c.Len() < 5 {
			_, err := c.Add(c.Context())
			c.Must(err)
			writeUntil(func() error { return workload.Grown(statusOf(c)) })
		}
		for i := 1; i < c.Len(); i++ {
			c.Must(c.Stop(i))
			for range keys / c.Len() {
				writeUntil(func() error { return nil })
			}
			c.Revive(i)
		}
		if w.await("puts", &w.puts, len(dbs)*written); w.resets.Load() > 0 {
			c.T.Errorf("%d resets", w.resets.Load())
		}
	})
}

func longKey(prefix string, i int) string {
	return fmt.Sprintf("%s%05d%s", prefix, i, strings.Repeat("-", 4000))
}

func putLongKeys(c *story.Cluster, prefix string, from, to int) {
	for ; from < to; from += 100 {
		var ops []kv.Op
		for i := from; i < from+100; i++ {
			ops = append(ops, kv.PutOp(longKey(prefix, i), nil))
		}
		_, err := c.DB(0).Batch(c.Context(), ops)
		c.Must(err)
	}
}

func TestAWatchResetsOnlyWhenItsNodeHasMissedMoreThanTheKeeperRemembers(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Nests: 1}, func(c *story.Cluster) {
		w := newCrowd(c)
		defer w.Stop()
		w.watch(c.Visitor("visitor"), kv.Prefix("watched/"))
		w.await("synced", &w.synced, 1)
		for round, otherKeys := range []int{0, 1200} {
			c.Network.Impair(memnet.Across("visitor"), memnet.Condition{Cut: true})
			c.Network.Reset(memnet.Across("visitor"))
			c.Put(c.DB(0), fmt.Sprint("watched/", round), "v")
			putLongKeys(c, "other/", 0, otherKeys)
			c.Heal()
			w.await("puts", &w.puts, round+1)
			w.await("resets", &w.resets, round)
		}
	})
}

func TestAWatchOfMoreKeysThanItRemembersRepeatsNothing(t *testing.T) {
	story.Run(t, story.Options{Nodes: 1, Nests: 1}, func(c *story.Cluster) {
		const keys = 5400
		db := c.DB(0)
		putLongKeys(c, "k", 0, keys)
		next, stop := iter.Pull2(db.Watch(c.Context(), kv.Range{}))
		defer stop()
		expect := func(kind kv.EventKind, key string) {
			c.T.Helper()
			if e, err, _ := next(); err != nil || e.Kind != kind || e.Cell.Key != key {
				c.T.Fatalf("got %s of %.8q and %v, want %s of %.8q", e.Kind, e.Cell.Key, err, kind, key)
			}
		}
		expect(kv.EventPut, longKey("k", 0))
		// The listing has yet to read these, and shows them as they are afterwards.
		for _, i := range []int{3000, keys - 2} {
			c.Put(db, longKey("k", i), "again")
			c.Must(db.Delete(c.Context(), longKey("k", i+1)))
		}
		for i := 1; i < keys-1; i++ {
			if i != 3001 {
				expect(kv.EventPut, longKey("k", i))
			}
		}
		expect(kv.EventSynced, "")

		// The watch waits for its consumer, and so reads these only when they are absent.
		for _, key := range []string{"brief", longKey("k", 1)} {
			c.Put(db, key, "v")
			c.Must(db.Delete(c.Context(), key))
		}
		c.Put(db, "last", "v")
		expect(kv.EventDelete, longKey("k", 1))
		expect(kv.EventPut, "last")
	})
}

func TestAStalledWatchHoldsUpNoOtherOfItsClient(t *testing.T) {
	story.Run(t, story.Options{}, func(c *story.Cluster) {
		client := c.Client("client", kv.DialConfig{})
		putLongKeys(c, "k", 0, 300)
		next, stop := iter.Pull2(client.Watch(c.Context(), kv.Range{}))
		defer stop()
		_, err, _ := next()
		c.Must(err)
		w := newCrowd(c)
		defer w.Stop()
		w.watch(client, kv.Range{})
		w.await("synced", &w.synced, 1)
		for i := 1; i < 300; i++ {
			if e, err, _ := next(); e.Cell.Key != longKey("k", i) {
				c.T.Fatalf("event %d is %s of %.8q: %v", i, e.Kind, e.Cell.Key, err)
			}
		}
	})
}
