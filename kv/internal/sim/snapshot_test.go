package sim

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

const scanRoundTrip, scanLease = 10 * time.Millisecond, time.Second

// inStillCluster tells a story of three members and three nests, in which no cell moves.
func inStillCluster(t *testing.T, o story.Options, tell func(*testing.T, *story.Cluster)) {
	story.FakeTime(t, func(t *testing.T) {
		o.Nodes, o.Nests, o.Network = 3, 3, kvtest.NewMemoryNetwork(scanRoundTrip)
		o.Config = func(_ int, c *kv.Config) { c.DisablePlacement, c.Lease = true, scanLease }
		c := story.New(t, o)
		tell(t, c)
		c.WantSound()
	})
}

func tinyPages(_ int, h *kvtest.Hooks) { h.PageRows = 4 }

// rowIn returns the first row that is at home in one of three nests.
func rowIn(nest int) string {
	for i := int64(0); ; i++ {
		if kvtest.Home(row(i), 3) == nest {
			return row(i)
		}
	}
}

func scanRows(ctx context.Context, db *kv.DB) (map[string]int, error) {
	rows := map[string]int{}
	for c, err := range db.Scan(ctx, kv.Prefix("row/")) {
		if err != nil {
			return nil, err
		}
		rows[c.Key], _ = strconv.Atoi(string(c.Value))
	}
	return rows, nil
}

// adders add to one key each without pause, and note how long the adds take.
type adders struct {
	*workload.Group
	mu    sync.Mutex
	times []time.Duration
}

func startAdders(c *story.Cluster, db *kv.DB, keys ...string) *adders {
	a := &adders{Group: workload.NewGroup(c.T.Context())}
	for _, key := range keys {
		a.Go(func() {
			for a.Ctx.Err() == nil {
				start := time.Now()
				if _, err := db.Add(c.T.Context(), key, 1); err != nil {
					c.T.Error(err)
					return
				}
				a.mu.Lock()
				a.times = append(a.times, time.Since(start))
				a.mu.Unlock()
			}
		})
	}
	return a
}

// slowerThan counts the adds that took longer than d, since it was last called.
func (a *adders) slowerThan(d time.Duration) (n int, slowest time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, took := range a.times {
		if slowest = max(slowest, took); took > d {
			n++
		}
	}
	a.times = nil
	return n, slowest
}

func TestAShortScanTakesOneRoundTripAndLogsNothing(t *testing.T) {
	var logged atomic.Int64
	var o story.Options
	o.Point = func(_ int, step string) error {
		if step == "log/before-write" {
			logged.Add(1)
		}
		return nil
	}
	inStillCluster(t, o, func(t *testing.T, c *story.Cluster) {
		startSteadyLoad(c, 500).clients.Stop()
		visitor := c.Visitor("reader")
		c.Advance(5 * time.Second)
		before := logged.Load()
		for name, q := range map[string]cell.Query{
			"scan":    {Step: cell.ScanFirst, Limit: 1024},
			"newest":  {Step: cell.ScanFirst, Limit: 10, Last: true, Reverse: true},
			"count":   {Step: cell.ScanCount},
			"no time": {Step: cell.ScanFirst, Limit: 1024, Quorum: true},
		} {
			start := time.Now()
			page, err := front.ScannerOf(visitor).Scan(c.Context(), q)
			c.Must(err)
			// Without clocks, the holds and their confirmations each wait for a quorum.
			trips := map[bool]time.Duration{false: 1, true: 4}[q.Quorum]
			if took := time.Since(start); took/scanRoundTrip != trips || page.Next != "" {
				t.Errorf("%s took %v, and has %q left", name, took, page.Next)
			}
		}
		if c.Advance(time.Second); logged.Load() != before {
			t.Errorf("the logs were written %d times", logged.Load()-before)
		}
	})
}

func TestHoldsThatDidNotOverlapGiveNoSnapshot(t *testing.T) {
	inStillCluster(t, story.Options{}, func(t *testing.T, c *story.Cluster) {
		c.Advance(5 * time.Second)
		first, second := rowIn(0), rowIn(1)
		c.Put(c.DB(0), first, "0")
		c.Put(c.DB(0), second, "0")
		reader, far := c.Visitor("reader"), c.Name(c.KeeperOf(second))
		if c.KeeperOf(first) == c.KeeperOf(second) {
			t.Fatal("the two nests have one keeper")
		}
		// The first nest's hold has lapsed by the time that the second's begins.
		c.Network.Impair(func(r memnet.Route) bool { return r.From == "reader" && r.To == far }, memnet.Condition{Delay: scanLease * 9 / 10})
		writer := workload.NewGroup(t.Context())
		defer writer.Stop()
		writer.Go(func() {
			for range 20 {
				for _, key := range []string{first, second} {
					if _, err := c.DB(0).Add(t.Context(), key, 1); err != nil {
						t.Error(err)
					}
				}
			}
		})
		rows, err := scanRows(c.Context(), reader)
		if c.Must(err); rows[second] > rows[first] {
			t.Errorf("the scan has later writes without earlier ones: %v", rows)
		}
	})
}

func TestAReaderThatIsCutOffAtAnyStepHoldsWritersUpForALeaseAtMost(t *testing.T) {
	inStillCluster(t, story.Options{Hooks: tinyPages}, func(t *testing.T, c *story.Cluster) {
		startSteadyLoad(c, 20).clients.Stop()
		c.Advance(3 * time.Second)
		adders, readers, worst := startAdders(c, c.DB(0), rowIn(0), rowIn(1), rowIn(2)), workload.NewGroup(t.Context()), time.Duration(0)
		for step := range 16 {
			host := fmt.Sprint("reader", step)
			reader := c.Visitor(host)
			readers.Go(func() { _, _ = scanRows(readers.Ctx, reader) })
			c.Advance(time.Duration(step)*scanRoundTrip/2 + time.Millisecond)
			c.Network.Impair(memnet.Across(host), memnet.Condition{Cut: true})
			c.Advance(scanLease + 200*time.Millisecond)
			n, slowest := adders.slowerThan(scanLease)
			if worst = max(worst, slowest); n > 0 {
				t.Errorf("at step %d, an add took %v", step, slowest)
			}
			c.Must(reader.Close())
		}
		readers.Stop()
		if adders.Stop(); worst < scanLease/2 {
			t.Errorf("no reader was cut off while it held: the slowest add took %v", worst)
		}
		if historyRows(c, 0) == 0 {
			t.Error("no reader was cut off with a pin")
		}
		c.Advance(msg.PinPatience + 10*time.Second)
		if rows := historyRows(c, 0); rows > 0 {
			t.Errorf("%d rows of history are left", rows)
		}
	})
}

// historyRows stops a member, counts the pins and saved records in its file, and starts it again.
func historyRows(c *story.Cluster, member int) (rows int) {
	c.Must(c.Stop(member))
	s, err := store.Open(store.Options{Dir: c.Dir(member), ReadOnly: true})
	c.Must(err)
	for _, table := range s.Tables() {
		for _, space := range []store.Space{state.Pins, state.Saved} {
			c.Must(table.Range(space, "", "", func(string, []byte) bool { rows++; return true }))
		}
	}
	s.Abort()
	c.Revive(member)
	return rows
}

func TestAScanThatWaitsForOneNestDoesNotKeepHoldingTheOthers(t *testing.T) {
	inStillCluster(t, story.Options{}, func(t *testing.T, c *story.Cluster) {
		c.Advance(5 * time.Second)
		c.Put(c.DB(0), rowIn(0), "0")
		c.Put(c.DB(0), rowIn(1), "0")
		reader, adders := c.Visitor("reader"), startAdders(c, c.DB(c.KeeperOf(rowIn(0))), rowIn(0))
		defer adders.Stop()
		c.Advance(time.Second)
		_, usual := adders.slowerThan(0)
		c.Crash(c.KeeperOf(rowIn(1))) // The next keeper refuses all until it has waited out a lease.
		_, err := scanRows(c.Context(), reader)
		c.Must(err)
		if n, slowest := adders.slowerThan(usual + scanRoundTrip/4); n > 3 {
			t.Errorf("%d adds were held up, for up to %v", n, slowest)
		}
	})
}

func TestReadersAndWritersInTightLoopsAllGetTheirTurns(t *testing.T) {
	inStillCluster(t, story.Options{}, func(t *testing.T, c *story.Cluster) {
		c.Advance(3 * time.Second)
		a, b, other := rowIn(0), rowIn(2), rowIn(1)
		calls := []func(context.Context) error{
			updating(c.DB(1), a, b),
			func(ctx context.Context) error { _, err := c.DB(2).Add(ctx, other, 1); return err },
		}
		for _, db := range []*kv.DB{c.DB(0), c.DB(1), c.DB(2), c.Visitor("reader")} {
			calls = append(calls, func(ctx context.Context) error {
				rows, err := scanRows(ctx, db)
				if err == nil && rows[a] != rows[b] {
					err = fmt.Errorf("a scan has half a transaction: %v", rows)
				}
				return err
			})
		}
		counts, total := race(c, 600, calls...)
		for i, n := range counts {
			if n < total/50 {
				t.Errorf("loop %d starves: %v", i, counts)
			}
		}
	})
}

func TestAScanSurvivesNewNestsHandoversAndAnIdleReader(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Nests: 1, Hooks: func(_ int, h *kvtest.Hooks) { h.BatchRows, h.PageRows = 64, 50 }}, func(c *story.Cluster) {
		load, n, total := startSteadyLoad(c, 300), int64(0), 0
		c.Advance(time.Second)
		for cell, err := range c.Client("reader", kv.DialConfig{}).Scan(c.T.Context(), kv.Prefix("row/")) {
			if c.Must(err); n == 0 {
				load.growTo(5)
				c.Advance(msg.PinPatience + 5*time.Second)
			}
			amount, err := strconv.Atoi(string(cell.Value))
			if c.Must(err); cell.Key != row(n) {
				c.T.Fatalf("row %d is %s", n, cell.Key)
			}
			n, total = n+1, total+amount
		}
		if n != load.rows || total != 0 {
			t.Errorf("%d rows add up to %d", n, total)
		}
	})
}
