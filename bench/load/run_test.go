package load

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A slowMap is a store whose calls take a known time on the test's clock.
type slowMap struct {
	mu    sync.Mutex
	cells map[string][]byte
	delay func(write bool) time.Duration
}

func filledMap(t *testing.T, o Options) *slowMap {
	m := &slowMap{cells: map[string][]byte{}, delay: func(write bool) time.Duration {
		if write {
			return 3 * time.Millisecond
		}
		return time.Millisecond
	}}
	if err := Fill(t.Context(), []Store{m}, o); err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *slowMap) Get(_ context.Context, key string) ([]byte, error) {
	time.Sleep(m.delay(false))
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, ok := m.cells[key]; ok {
		return value, nil
	}
	return nil, errors.New("no such key")
}

func (m *slowMap) Put(_ context.Context, key string, value []byte) error {
	time.Sleep(m.delay(true))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cells[key] = value
	return nil
}

func (m *slowMap) Scan(ctx context.Context, _, start string, _ int) error {
	_, err := m.Get(ctx, start)
	return err
}

func mustRun(t *testing.T, s Store, o Options) Result {
	t.Helper()
	r, err := Run(t.Context(), []Store{s}, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func near(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

func TestEachWorkloadMakesItsMixOfCalls(t *testing.T) {
	for workload, want := range map[string][kinds]float64{
		"A": {get: 0.5, put: 0.5}, "B": {get: 0.95, put: 0.05}, "C": {get: 1}, "D": {get: 0.95, put: 0.05},
		"E": {scan: 0.95, put: 0.05}, "F": {get: 0.5, modify: 0.5}, "W": {put: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := Options{Workload: workload, Keys: 100, Clients: 8, Duration: time.Second, ValueSize: 10, ValueSizeMax: 20}
			m := filledMap(t, o)
			r := mustRun(t, m, o)
			for k, got := range []Latency{get: r.Get, put: r.Put, scan: r.Scan, modify: r.Modify} {
				took := []float64{get: 1000, put: 3000, scan: 1000, modify: 4000}[k]
				if math.Abs(float64(got.Ops)/float64(r.Ops)-want[k]) > 0.03 || got.Ops > 0 && (got.Mean != took || !near(got.P50, took, 0.01)) {
					t.Errorf("%s: of %d calls, those of kind %d are %+v", workload, r.Ops, k, got)
				}
			}
			inserted := int64(0)
			if strings.Contains("DE", workload) {
				inserted = r.Put.Ops
			}
			if r.Errors > 0 || int64(len(m.cells)) != 100+inserted {
				t.Errorf("%s: %d keys after %d inserts, and %d errors", workload, len(m.cells), inserted, r.Errors)
			}
			for _, value := range m.cells {
				if len(value) < 10 || len(value) > 20 {
					t.Fatalf("%s: a value has %d bytes", workload, len(value))
				}
			}
		})
	}
}

func TestTheWarmUpIsInTheTimelineButNotInTheResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := Options{Workload: "C", Keys: 10, Clients: 2, WarmUp: time.Second, Duration: 2 * time.Second, Timeline: true}
		m, start := filledMap(t, o), time.Now()
		m.delay = func(bool) time.Duration {
			if time.Since(start) < time.Second/2 {
				return 50 * time.Millisecond
			}
			return time.Millisecond
		}
		o.Counters = func(context.Context) (Counters, error) {
			ms := uint64(time.Since(start).Milliseconds())
			return Counters{Reads: 4 * ms, LocalReads: max(ms, 1000), Moves: ms}, nil
		}
		r := mustRun(t, m, o)
		if !near(r.OpsPerSecond, 2000, 0.001) || r.Mean != 1000 || r.LocalReads != 0.25 || r.Moves != 2000 {
			t.Errorf("the result is %+v", r)
		}
		if first := r.Timeline[0]; len(r.Timeline) != 12 || first.Reads.Mean != 50_000 || first.LocalReads != 0 {
			t.Errorf("the timeline is %+v", r.Timeline)
		}
	})
}

func TestAtAFixedRateAStallShowsInEveryCallThatItHeldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := Options{Workload: "C", Keys: 10, Clients: 1, Rate: 100, Duration: 10 * time.Second}
		m, calls := filledMap(t, o), 0
		m.delay = func(bool) time.Duration {
			if calls++; calls == 100 {
				return 2 * time.Second
			}
			return time.Millisecond
		}
		if r := mustRun(t, m, o); r.Ops != 1000 || r.P99 < 1.8e6 || r.P50 > 1100 || r.Unsent != 0 {
			t.Errorf("the result is %+v", r)
		}
		m.delay = func(bool) time.Duration { return 20 * time.Millisecond }
		if r := mustRun(t, m, o); r.Ops != 500 || r.Unsent != 500 {
			t.Errorf("with a store too slow for the rate, the result is %+v", r)
		}
	})
}

func TestFailedCallsAreCountedAndNotTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := mustRun(t, filledMap(t, Options{Keys: 1, Prefix: "other"}), Options{Workload: "C", Duration: 10 * time.Millisecond})
		if r.Ops != 0 || r.Errors == 0 || r.FirstError != "no such key" {
			t.Errorf("the result is %+v", r)
		}
	})
}

type instant struct{}

func (instant) Get(context.Context, string) ([]byte, error) { return instantValue[:], nil }
func (instant) Put(context.Context, string, []byte) error   { return nil }

var instantValue [DefaultValueSize]byte

func TestAClientDoesNotAllocate(t *testing.T) {
	o := Options{Demand: Sun, Keys: 100}
	if err := o.Complete(); err != nil {
		t.Fatal(err)
	}
	m := newMeter(&o)
	m.start = time.Now()
	c := &client{generator: newGenerator(o, 3), probe: &m.probes[0], store: instant{}}
	if n := testing.AllocsPerRun(1000, func() {
		k, err := c.call(t.Context(), 0)
		c.probe.observe(k, 0, err)
	}); n > 0 {
		t.Errorf("a call allocates %v times", n)
	}
}
