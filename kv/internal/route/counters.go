package route

import (
	"sync/atomic"
	"time"
)

// Counters count users' calls, except the reads that Peek answers: the hot
// tables count those.
type Counters struct {
	Reads, LocalReads       atomic.Uint64
	Writes                  atomic.Uint64
	Transactions, Conflicts atomic.Uint64
	Errors                  atomic.Uint64
	ReadTime, WriteTime     atomic.Int64 // Nanoseconds, summed over keys.

	CommittedWrites atomic.Uint64 // The keys that transactions have changed.
	RemoteWrites    atomic.Uint64 // Those of Writes and CommittedWrites that another keeper applied.
	Visitors        atomic.Uint64 // The keys that visitors have asked this node to read or write.
}

// CountReads counts a call that read so many keys, of which some crossed no network.
func (c *Counters) CountReads(keys, local int, took time.Duration) {
	c.Reads.Add(uint64(keys))
	c.LocalReads.Add(uint64(local))
	c.ReadTime.Add(int64(took) * int64(keys))
}
