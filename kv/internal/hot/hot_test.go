package hot

import (
	"strconv"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/cell"
	"github.com/pogokv/pogokv/kv/internal/clock"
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
		if _, ok := table.Read("k"); !ok {
			t.Fatal("an entry under a lease is not served")
		}
		spoil(c, e)
		if _, ok := table.Read("k"); ok {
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

func TestReadsAreHarvestedOnce(t *testing.T) {
	c, lease := clock.New(0), new(Lease)
	table := New(c, 0)
	lease.Extend(c.Now().Add(time.Hour))
	table.Put(&Entry{Key: "k", Lease: lease})
	for _, want := range []int{3, 0, 1} {
		for range want {
			table.Read("k")
		}
		got := 0
		table.Harvest(func(entries []*Entry) { got += entries[0].TakeReads() })
		if got != want {
			t.Errorf("harvested %d reads, want %d", got, want)
		}
	}
}
