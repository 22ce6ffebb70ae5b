package kv_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// A tally has the sums that adds have returned, by counter.
type tally struct {
	t       *testing.T
	mu      sync.Mutex
	sums    map[string]map[int64]bool
	slowest time.Duration
}

func (y *tally) note(key string, sum int64) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.sums[key] == nil {
		y.sums[key] = map[int64]bool{}
	}
	if y.sums[key][sum] {
		y.t.Errorf("two adds to %s returned %d", key, sum)
	}
	y.sums[key][sum] = true
}

// add adds to counters, singly, in a batch or in a transaction.
func (y *tally) add(db *kv.DB, caller int) {
	ctx, cancel := context.WithTimeout(y.t.Context(), 15*time.Second)
	defer cancel()
	shared := func() string { return fmt.Sprint("shared/", rand.IntN(8)) }
	var keys []string
	var sums []int64
	var err error
	start := time.Now()
	switch rand.IntN(4) {
	case 0:
		keys = []string{shared(), shared(), shared()}
		var results []kv.Result
		results, err = db.Batch(ctx, adds(keys...))
		for _, res := range results {
			sums = append(sums, res.Sum)
		}
	case 1:
		keys = []string{fmt.Sprint("left/", caller), fmt.Sprint("right/", caller)}
		err = db.Update(ctx, func(tx *kv.Tx) error {
			cells, err := tx.GetMany(keys)
			sums = nil
			for i := 0; i < len(keys) && err == nil; i++ {
				n, _ := strconv.ParseInt(string(cells[i].Value), 10, 64) // Absent counts as zero.
				sums, err = append(sums, n+1), tx.Put(keys[i], strconv.AppendInt(nil, n+1, 10))
			}
			return err
		})
	default:
		keys, sums = []string{shared()}, []int64{0}
		sums[0], err = db.Add(ctx, keys[0], 1)
	}
	if err != nil {
		y.t.Errorf("caller %d, adding to %v: %v", caller, keys, err)
		return
	}
	for i, key := range keys {
		y.note(key, sums[i])
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	y.slowest = max(y.slowest, time.Since(start))
}

// addAround has 48 callers add through dbs, and calls fail while they are at it.
func (y *tally) addAround(dbs []*kv.DB, fail func()) {
	var callers sync.WaitGroup
	for caller := range 48 {
		callers.Go(func() {
			for range 3 {
				y.add(dbs[caller%len(dbs)], caller)
			}
		})
	}
	time.Sleep(rand.N(8 * time.Millisecond))
	fail()
	callers.Wait()
}

func (y *tally) wantExact(c *story.Cluster) {
	for key, sums := range y.sums {
		c.WantValue(c.DB(0), key, strconv.Itoa(len(sums)))
	}
}

// everyKindOfClient returns the first member, a visitor, and clients of the other two members.
func everyKindOfClient(c *story.Cluster) []*kv.DB {
	return []*kv.DB{
		c.DB(0), c.Visitor("visitor"),
		c.Client("thin1", kv.DialConfig{Addrs: []string{c.Addr(1), c.Addr(2)}}),
		c.Client("thin2", kv.DialConfig{Addrs: []string{c.Addr(2), c.Addr(1)}}),
		c.Client("direct1", kv.DialConfig{Direct: true}),
		c.Client("direct2", kv.DialConfig{Direct: true, Addrs: []string{c.Addr(2), c.Addr(1), c.Addr(0)}}),
	}
}

// freeze stops a member's disk and network for a while. What it has sent arrives afterwards.
func freeze(c *story.Cluster, i int, lasts time.Duration) {
	defer c.Disk(i).Hang()()
	defer c.Network.Impair(memnet.Across(c.Name(i)), memnet.Condition{Cut: true})()
	c.Advance(lasts)
}

func TestEveryCallGetsItsResultThroughKillsAndFreezes(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		y, dbs := &tally{t: c.T, sums: map[string]map[int64]bool{}}, everyKindOfClient(c)
		for round := 0; round < 40 && !c.T.Failed(); round++ {
			c.Advance(1500 * time.Millisecond) // The last victim gets nests again.
			victim := 1 + round/2%2
			if round%2 == 0 {
				y.addAround(dbs, func() { c.Crash(victim) })
				c.Revive(victim)
			} else {
				y.addAround(dbs, func() { freeze(c, victim, time.Second+rand.N(3*time.Second)) })
			}
		}
		y.wantExact(c)
	})
}

// Raft's timers are random, and each split vote costs another election, so no bound holds for
// every freeze. Split votes are too rare to come in six freezes of eleven.
func TestMostFreezesOfAMemberCostItsCallersUnderTwoAndAHalfSeconds(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		y, dbs := &tally{t: c.T, sums: map[string]map[int64]bool{}}, everyKindOfClient(c)
		var within, outside []time.Duration
		for round := 0; len(within) < 6 && len(outside) < 6; round++ {
			c.Advance(3 * time.Second)
			y.slowest = 0
			y.addAround(dbs, func() { freeze(c, 1+round%2, 4*time.Second) })
			// A freeze that no caller has noticed shows nothing.
			if y.slowest >= time.Second && y.slowest <= 2500*time.Millisecond {
				within = append(within, y.slowest)
			} else {
				outside = append(outside, y.slowest)
			}
		}
		if len(within) < len(outside) {
			c.T.Errorf("the slowest calls of the freezes took %v and %v", within, outside)
		}
		y.wantExact(c)
	})
}

func TestNewClientLeavesAFrozenAddressInTime(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		defer c.Network.Impair(memnet.Across(c.Name(0)), memnet.Condition{Cut: true})()
		start := time.Now()
		if c.Put(c.Client("new", kv.DialConfig{}), "k", "v"); time.Since(start) > 2500*time.Millisecond {
			c.T.Errorf("dialling and writing took %v", time.Since(start))
		}
	})
}

func TestClientThatWasForgottenOrHasASlowClockStillWrites(t *testing.T) {
	slow := func(i int, h *kvtest.Hooks) {
		if i < 0 {
			h.Clock = kvtest.NewClock(0)
			h.Clock.StepWall(-24 * time.Hour)
		}
	}
	story.Run(t, story.Options{Nests: 1, Hooks: slow}, func(c *story.Cluster) {
		add := func(db *kv.DB, want int64) {
			c.T.Helper()
			if sum, err := db.Add(c.Context(), "n", 1); err != nil || sum != want {
				c.T.Fatalf("got %d, %v; want %d", sum, err, want)
			}
		}
		idle := c.Client("idle", kv.DialConfig{})
		add(idle, 1)
		for range 700 {
			c.Advance(time.Second)
			c.Put(c.DB(0), "other", "v")
		}
		add(idle, 2)
		add(c.Visitor("writer"), 3)
		c.Must(c.Visitor("committer").Update(c.Context(), func(tx *kv.Tx) error { return tx.Put("n", []byte("9")) }))
		add(idle, 10)
	})
}

func TestThinClientLeavesANodeThatIsCutOffFromTheCluster(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		calls := map[string]func(*kv.DB) error{
			"get":   func(db *kv.DB) error { _, err := db.Get(c.Context(), "k", kv.Quorum()); return err },
			"add":   func(db *kv.DB) error { _, err := db.Add(c.Context(), "n", 1); return err },
			"batch": func(db *kv.DB) error { _, err := db.Batch(c.Context(), adds("n", "m")); return err },
			"update": func(db *kv.DB) error {
				return db.Update(c.Context(), func(tx *kv.Tx) error { return tx.Add("n", 1) })
			},
		}
		c.Put(c.DB(0), "k", "v")
		var callers sync.WaitGroup
		for name, call := range calls {
			for _, after := range []time.Duration{0, 4 * time.Second} { // Before and after the node has noticed.
				db := c.Client(fmt.Sprint(name, after), kv.DialConfig{})
				callers.Go(func() {
					c.Advance(time.Second + after)
					start := time.Now()
					if err := call(db); err != nil || time.Since(start) > 10*time.Second {
						c.T.Errorf("%s, %v after the cut: %v, after %v", name, after, err, time.Since(start))
					}
				})
			}
		}
		only := c.Client("only", kv.DialConfig{Addrs: c.Addrs()[:1]})
		callers.Go(func() { // With nowhere to go, it waits.
			c.Advance(5 * time.Second)
			if err := calls["add"](only); err != nil {
				c.T.Error(err)
			}
		})
		c.Advance(900 * time.Millisecond)
		mend := c.Network.Impair(func(r memnet.Route) bool {
			between := func(a, b string) bool { return a == c.Name(0) && (b == c.Name(1) || b == c.Name(2)) }
			return between(r.From, r.To) || between(r.To, r.From)
		}, memnet.Condition{Cut: true})
		c.Advance(16 * time.Second)
		mend()
		callers.Wait()
		c.WantValue(c.DB(1), "n", "7")
	})
}
