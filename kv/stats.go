package kv

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/node"
)

// Stats counts what one node has done since it was opened, its thin clients'
// calls included.
type Stats struct {
	// Reads counts the keys that gets and transactions have read, present or not.
	Reads      uint64 `json:"reads"`
	LocalReads uint64 `json:"local_reads"` // Those that crossed no network.
	// Writes counts the keys that were changed. A delete of an absent key does not count,
	// nor does a write that was refused or is in doubt.
	Writes       uint64 `json:"writes"`
	Transactions uint64 `json:"transactions"` // Updates and Views that succeeded.
	Conflicts    uint64 `json:"conflicts"`    // Runs of a transaction that met another writer.
	// Errors counts the reads, writes, scans and commits that the cluster could not serve.
	// An absent key, a failed condition and bad input are answers, and do not count.
	Errors uint64 `json:"errors"`
	// SlowCalls counts the calls that took [Config.SlowCall] or longer.
	SlowCalls uint64   `json:"slow_calls"`
	Refusals  Refusals `json:"refusals"`
	// Elections counts those that this node's replicas won, handovers included.
	Elections uint64 `json:"elections"`

	CopiesTaken   uint64 `json:"copies_taken"`
	CopiesDropped uint64 `json:"copies_dropped"`
	MovesIn       uint64 `json:"moves_in"` // Cells that came to a nest that this node keeps.
	MovesOut      uint64 `json:"moves_out"`

	// ReadTime and WriteTime are summed over Reads and Writes. A read that is answered
	// from memory counts as zero. In JSON they are nanoseconds.
	ReadTime  time.Duration `json:"read_time"`
	WriteTime time.Duration `json:"write_time"`
}

// Refusals counts the requests of one node that a nest turned away. One call may meet many,
// and still succeed.
type Refusals struct {
	Busy     uint64 `json:"busy"`      // The keeper had more work than it could take.
	NoKeeper uint64 `json:"no_keeper"` // No keeper could be reached, as during an election.
	NoSpace  uint64 `json:"no_space"`  // Disks were full, so the call failed.
}

// Stats returns this node's counters. Those of a thin client are zero.
func (db *DB) Stats() Stats {
	if db.node == nil {
		return Stats{}
	}
	return statsOf(db.node)
}

func statsOf(n *node.Node) Stats {
	c, totals := &n.Counters, n.Ants.Totals()
	served := n.CachedReads()
	local := c.LocalReads.Load() // Before Reads, which it must never exceed.
	var elections uint64
	if host := n.Cluster.Host(); host != nil {
		elections = host.Counters().Elections.Load()
	}
	return Stats{
		Reads: c.Reads.Load() + served, LocalReads: local + served,
		Writes: c.Writes.Load(), Transactions: c.Transactions.Load(),
		Conflicts: c.Conflicts.Load(), Errors: c.Errors.Load(),
		SlowCalls: n.Timings.Slow.Load(), Elections: elections,
		Refusals:    Refusals{Busy: c.RefusedBusy.Load(), NoKeeper: c.RefusedNoKeeper.Load(), NoSpace: c.RefusedNoSpace.Load()},
		CopiesTaken: totals[ants.Copied], CopiesDropped: totals[ants.Dropped],
		MovesIn: totals[ants.MovedIn], MovesOut: totals[ants.MovedOut],
		ReadTime: time.Duration(c.ReadTime.Load()), WriteTime: time.Duration(c.WriteTime.Load()),
	}
}
