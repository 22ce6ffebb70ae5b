package route

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Counters count users' calls, except the reads that Peek answers: the hot
// tables count those.
type Counters struct {
	// kv.Stats says what these count.
	Reads, LocalReads       atomic.Uint64
	Writes                  atomic.Uint64
	Transactions, Conflicts atomic.Uint64
	Errors                  atomic.Uint64
	ReadTime, WriteTime     atomic.Int64 // Nanoseconds, summed over keys.

	RefusedBusy, RefusedNoKeeper, RefusedNoSpace atomic.Uint64

	// These measure load, for placement.
	TriedWrites  atomic.Uint64 // The keys that users have asked to write, whatever came of it.
	RemoteWrites atomic.Uint64 // Those of them that a keeper on another node answered.
	Visitors     atomic.Uint64 // The keys that visitors have asked this node to read or write.
}

// countRefusal counts an answer that left its request undone, if it is a refusal.
func (c *Counters) countRefusal(a *Answer) {
	switch {
	case wasTurnedAway(a):
		c.RefusedBusy.Add(1)
	case a.Outcome == msg.NotKeeper:
		c.RefusedNoKeeper.Add(1)
	case errors.Is(a.Err, fault.ErrNoSpace):
		c.RefusedNoSpace.Add(1)
	}
}

// countReads counts a call that read so many keys, of which some crossed no network.
func (c *Counters) countReads(keys, local int, took time.Duration) {
	c.Reads.Add(uint64(keys))
	c.LocalReads.Add(uint64(local))
	c.ReadTime.Add(int64(took) * int64(keys))
}

// countWrites counts a call with these ops and results.
func (c *Counters) countWrites(ops []cell.Op, results []cell.Result, remote int, took time.Duration) {
	var tried, written uint64
	failed := false
	for i := range ops {
		if !ops[i].Action.Changes() {
			continue
		}
		tried++
		if results[i].Status == cell.OK {
			written++
		}
		failed = failed || results[i].Err != nil || results[i].Status == cell.Damaged
	}
	if failed {
		c.Errors.Add(1)
	}
	c.Writes.Add(written)
	c.WriteTime.Add(int64(took) * int64(written))
	c.TriedWrites.Add(tried)
	c.RemoteWrites.Add(uint64(remote))
}
