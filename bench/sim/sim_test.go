package sim

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestPlacementWinsWhereThereIsAPatternAndLosesLittleElsewhere(t *testing.T) {
	t.Parallel()
	report, err := Run(t.Context(), Options{Nodes: 5, Keys: 1000, MaxCells: 150, Ops: 15_000, Trials: 2000})
	if err != nil || len(report.Rows) != len(Workloads()) {
		t.Fatalf("%d rows, error %v", len(report.Rows), err)
	}
	// The contested keys need more slots than the others.
	turns, err := Run(t.Context(), Options{Keys: contested, Ops: 15_000, Trials: 1, Workloads: []string{"turns"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range append(report.Rows[:len(report.Rows)-1], turns.Rows...) {
		if strings.HasPrefix(row.Workload, "uniform") || row.Workload == "global-50/50" {
			if row.Placement > 1.03*row.FixedHash || row.Moves > 2 {
				t.Errorf("with nothing to learn: %+v", row)
			}
		} else if row.Placement > 0.9*row.FixedHash || !strings.HasPrefix(row.Workload, "sun") && row.Placement > row.LRU {
			t.Errorf("with a pattern to learn: %+v", row)
		}
	}
	for _, row := range report.Access {
		if math.Abs(row.Simulated-row.Gain) > 0.15 {
			t.Errorf("formula and trials disagree: %+v", row)
		}
	}
	if got := report.Repair[2]; got.Emptiest != 27 || got.Partition != 3 || got.Random <= 3 || got.Random > 8 {
		t.Errorf("repair: %+v", got)
	}
	var text strings.Builder
	report.WriteText(&text)
	if _, err := json.Marshal(report); err != nil || !strings.Contains(text.String(), "\nsun-95/5  ") {
		t.Errorf("JSON error %v, text:\n%s", err, &text)
	}
}

func TestEqualOptionsGiveEqualReports(t *testing.T) {
	t.Parallel()
	o := Options{Nodes: MaxNodes, Keys: 500, MaxCells: 20, Ops: 15_000, Trials: 1, Seed: 7, Workloads: []string{"sun-50/50"}}
	first, err := Run(t.Context(), o)
	if second, _ := Run(t.Context(), o); err != nil || !reflect.DeepEqual(first, second) {
		t.Errorf("error %v\n%+v\n%+v", err, first, second)
	}
}

func traceFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTraceIsReplayedAsOneMoreRow(t *testing.T) {
	// One of the two nodes is the key's home, and the other misses once.
	path := traceFile(t, "client,op,key\n"+strings.Repeat("0,get,k\n1,get,k\n", 5))
	report, err := Run(t.Context(), Options{Nodes: 2, Ops: 1, Trials: 1, Workloads: []string{"turns"}, Trace: path})
	if err != nil || len(report.Rows) != 2 {
		t.Fatalf("rows %+v, error %v", report.Rows, err)
	}
	costs := Costs{FixedHash: 0.5, LRU: 0.1, S3FIFO: 0.1, Placement: 0.1}
	want := Row{Workload: "trace", Costs: costs, Charged: costs, LocalReads: 0.9, Copies: 100}
	want.Charged.Oracle = upkeepCharge / 10
	if report.Rows[1] != want {
		t.Errorf("got %+v, want %+v", report.Rows[1], want)
	}
}

func TestMovesAndCopiesAreCharged(t *testing.T) {
	c := newCluster([]int{0}, 4)
	for _, step := range []struct {
		name    string
		do      func()
		trips   int
		charges float64
	}{
		{"a move from home", func() { c.move(0, 1) }, 0, 4},
		{"a move between two other nodes", func() { c.move(0, 2) }, 0, 6},
		{"three copies", func() { c.addCopy(0, 0); c.addCopy(1, 0); c.addCopy(3, 0) }, 0, 0},
		{"a holder's write", func() { c.serve(op{node: 3, write: true}) }, 3, 0.5},
		{"a returned copy", func() { c.returnCopy(3, 0) }, 0, 0.25},
		{"a round of two leases", c.renewLeases, 0, 0.5 * float64(roundEvery) / float64(renewEvery)},
		{"a move home that ends two copies", func() { c.move(0, 0) }, 0, 4.5},
		{"a round of no leases", c.renewLeases, 0, 0},
	} {
		c.totals = totals{}
		if step.do(); c.trips != step.trips || c.charges != step.charges {
			t.Errorf("%s: %d round trips and %v in charges, want %d and %v", step.name, c.trips, c.charges, step.trips, step.charges)
		}
	}
}

func TestScanFlushesTheLRUCacheButNotS3FIFO(t *testing.T) {
	for name, test := range map[string]struct {
		cache cache
		keeps bool
	}{"LRU": {newLRU(20), false}, "S3-FIFO": {newS3FIFO(20), true}} {
		c := newCaches(newCluster(make([]int, 100), 2), func() cache { return test.cache })
		c.served(op{node: 1})
		for key := range 100 {
			c.served(op{node: 1, key: key})
		}
		if held := c.copies[c.nodes]; held != 20 || c.holds(1, 0) != test.keeps {
			t.Errorf("%s holds %d keys; the one that was read twice: %v", name, held, c.holds(1, 0))
		}
	}
}

func TestOracleFillsItsSlotsWithWhatSavesMost(t *testing.T) {
	rates := [][]rate{
		{{}, {writes: 50}, {}},             // Worth moving.
		{{writes: 1}, {reads: 40}, {}},     // Worth a copy.
		{{}, {reads: 5}, {reads: 5}},       // Node 1 has no slot left for it.
		{{writes: 30}, {}, {reads: 20}},    // A copy would cost more than it saves.
		{{}, {}, {writes: moveCharge / 2}}, // Worth only a free move.
	}
	for charged, last := range map[bool]int{false: 2, true: 0} {
		o := &oracle{cluster: newCluster(make([]int, len(rates)), 3), slots: 2, charged: charged}
		o.plan(func(key int, into []rate) { copy(into, rates[key]) })
		if !reflect.DeepEqual(o.keepers, []int{1, 0, 0, 0, last}) || !reflect.DeepEqual(o.holders, [][]int{nil, {1}, {2}, nil, nil}) {
			t.Errorf("charged %v: keepers %v, holders %v", charged, o.keepers, o.holders)
		}
	}
}

func TestBadOptionsAreRefusedWithTheirCause(t *testing.T) {
	for want, o := range map[string]Options{
		"nodes is 101":            {Nodes: 101},
		"keys is 3":               {Keys: 3},
		"operations is -1":        {Ops: -1},
		"half-life":               {HalfLife: -1},
		`unknown workload "moon"`: {Workloads: []string{"moon"}},
		"absent.csv":              {Trace: filepath.Join(t.TempDir(), "absent.csv")},
		"must be client,op,key":   {Trace: traceFile(t, "")},
		"no operations":           {Trace: traceFile(t, "client,op,key\n")},
		`line 2: the op "del"`:    {Trace: traceFile(t, "client,op,key\n1,del,k\n")},
		`line 2: the client "-1"`: {Trace: traceFile(t, "client,op,key\n-1,get,k\n")},
	} {
		if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("error %v", err)
	}
}
