package route

import "sync/atomic"

// Counters count users' calls, except the reads that Peek answers: the hot
// tables count those.
type Counters struct {
	Reads, LocalReads       atomic.Uint64
	Writes                  atomic.Uint64
	Transactions, Conflicts atomic.Uint64
	Errors                  atomic.Uint64
	ReadTime, WriteTime     atomic.Int64 // Nanoseconds, summed over keys.
}
