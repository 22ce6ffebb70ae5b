package hot

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
)

func TestEntryIsServedOnlyWhileBothClocksSaySo(t *testing.T) {
	for name, spoil := range map[string]func(*clock.Clock, *Entry){
		"the machine slept": func(c *clock.Clock, _ *Entry) { c.StepWall(2 * time.Hour) },
		"the wall clock went back": func(c *clock.Clock, e *Entry) {
			e.Lease = new(Lease)
			e.Lease.Extend(c.Now())
			c.StepWall(-2 * time.Hour)
		},
		"the lease was ended": func(_ *clock.Clock, e *Entry) { e.Lease.End() },
		"there is no lease":   func(_ *clock.Clock, e *Entry) { e.Lease = new(Lease) },
		"the cell is overdue": func(c *clock.Clock, e *Entry) { e.Cell.Expires = c.Now().Wall },
	} {
		c, e := clock.New(0), &Entry{Key: "k", Cell: cell.Cell{Version: 1}, Lease: new(Lease)}
		table := New(c, 0)
		table.Put(e)
		e.Lease.Extend(c.Now().Add(time.Hour))
		e.Lease.Extend(c.Now()) // An earlier end takes nothing back.
		if table.Read("k") == nil {
			t.Fatal("an entry under a lease is not served")
		}
		spoil(c, e)
		if table.Read("k") != nil {
			t.Errorf("served although %s", name)
		}
	}
}

func TestFullTableStaysNearItsLimitAndKeepsNoReplacedValue(t *testing.T) {
	const limit = 64 << 10
	table := New(clock.New(0), limit)
	for i := range 5000 {
		key := strconv.Itoa(i % 700)
		table.Put(&Entry{Key: key, Cell: cell.Cell{Version: uint64(i), Value: make([]byte, i*i%20_000)}})
		if e := table.Find(key); e != nil && e.Cell.Version != uint64(i) || table.bytes.Load() > limit+limit/8 {
			t.Fatalf("after put %d the table has %d bytes", i, table.bytes.Load())
		}
	}
}

func TestReadsAreCollectedOnce(t *testing.T) {
	c, lease := clock.New(0), new(Lease)
	table := New(c, 0)
	lease.Extend(c.Now().Add(time.Hour))
	table.Put(&Entry{Key: "k", Lease: lease})
	for _, want := range []int{3, 0, 1} {
		for range want {
			table.Read("k")
		}
		got := 0
		table.CollectRead(func(entries []*Entry) { got += entries[0].TakeReads() })
		if got != want {
			t.Errorf("collected %d reads, want %d", got, want)
		}
	}
}

// leased returns an empty table, and a lease that outlasts any test.
func leased() (*Table, *Lease) {
	c, lease := clock.New(0), new(Lease)
	lease.Extend(c.Now().Add(time.Hour))
	return New(c, 0), lease
}

func TestRepeatedReadTakesNoLock(t *testing.T) {
	for _, present := range []bool{true, false} {
		table, lease := leased()
		if present {
			table.Put(&Entry{Key: "k", Lease: lease})
		}
		table.Read("k")
		s, _ := table.stripe("k")
		s.mu.Lock()
		found := make(chan bool, 1)
		go func() { ok := table.Read("k") != nil; found <- ok }()
		select {
		case ok := <-found:
			if ok != present {
				t.Errorf("found: %v, want %v", ok, present)
			}
		case <-time.After(30 * time.Second):
			t.Errorf("it waits for the lock (present: %v)", present)
		}
		s.mu.Unlock()
	}
}

func TestReadsAgreeWithAMap(t *testing.T) {
	table, lease := leased()
	random, want := rand.New(rand.NewPCG(1, 2)), map[string]uint64{}
	for version := range uint64(300_000) {
		key := strconv.Itoa(random.IntN(1 + random.IntN(10_000))) // Enough to share memos.
		switch random.IntN(6) {
		case 0:
			table.Put(&Entry{Key: key, Cell: cell.Cell{Version: version + 1}, Lease: lease})
			want[key] = version + 1
		case 1:
			table.Remove(key)
			delete(want, key)
		default:
			if c := cmp.Or(table.Read(key), new(cell.Cell)); c.Version != want[key] {
				t.Fatalf("%s has version %d, want %d", key, c.Version, want[key])
			}
		}
	}
}

func TestEvictedEntryIsNotServed(t *testing.T) {
	table, lease := leased()
	table.limit = 64 << 10
	const keys = 2000
	for i := range keys {
		table.Put(&Entry{Key: strconv.Itoa(i), Lease: lease})
		table.Read(strconv.Itoa(i))
	}
	for i := range keys {
		key := strconv.Itoa(i)
		if served := table.Read(key) != nil; served != (table.Find(key) != nil) {
			t.Fatalf("%s is served: %v, but the table says otherwise", key, served)
		}
	}
}

func TestRacingReadersSeeNothingRemovedAndAreAllCounted(t *testing.T) {
	table, lease := leased()
	var removed, served atomic.Uint64
	var readers sync.WaitGroup
	const last = 100_000
	for range 4 {
		readers.Go(func() {
			for gone := uint64(0); gone < last; gone = removed.Load() {
				runtime.Gosched() // Or the writer would wait out a time slice for each turn.
				if c := table.Read("k"); c != nil {
					if served.Add(1); c.Version <= gone {
						t.Errorf("version %d was read after %d was removed", c.Version, gone)
						return
					}
				}
			}
		})
	}
	for version := uint64(1); version <= last; version++ {
		table.Put(&Entry{Key: "k", Cell: cell.Cell{Version: version}, Lease: lease})
		if table.Read("k") == nil {
			t.Errorf("version %d is missing", version)
		}
		table.Remove("k")
		removed.Store(version)
	}
	readers.Wait()
	if got, want := table.Hits(), served.Load()+last; got != want {
		t.Errorf("it counted %d reads, want %d", got, want)
	}
}

func BenchmarkRead(b *testing.B) {
	for _, n := range []int{1, 20_000} {
		b.Run(strconv.Itoa(n)+" keys", func(b *testing.B) {
			table, lease := leased()
			keys := make([]string, n)
			for i := range keys {
				keys[i] = strconv.Itoa(i)
				table.Put(&Entry{Key: keys[i], Lease: lease})
			}
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					table.Read(keys[rand.IntN(n)])
				}
			})
		})
	}
}
