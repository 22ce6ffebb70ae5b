package kv

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/latency"
	"github.com/pogokv/pogokv/kv/internal/route"
)

// Latencies says how long one node's work has taken since it was opened. The calls
// include those of its thin clients, and those that failed.
type Latencies struct {
	// Reads times gets, and the reads of transactions. Each key that is answered from
	// memory counts as a call that took no time, since it is too quick to be timed.
	Reads        Histogram
	Writes       Histogram // Puts, deletes, adds and batches.
	Scans        Histogram // Each page of a scan.
	Transactions Histogram // Each attempt to commit one, without the time of its function.

	// Syncs times writing a batch to the node's log and syncing it. It shows the disk.
	Syncs Histogram
	// Commits times log entries of the nests that the node keeps, from when it proposes
	// one until it has applied it. It shows the disks of a quorum, and the network.
	Commits Histogram
}

// A Histogram counts durations.
type Histogram struct {
	Count   uint64
	Sum     time.Duration
	Buckets []Bucket // In rising order, from 100 µs to 10 s.
}

// A Bucket counts all the durations that were no longer than UpTo.
type Bucket struct {
	UpTo  time.Duration
	Count uint64
}

// Latencies returns this node's histograms. Those of a thin client are empty, and so
// are a visitor's Syncs and Commits.
func (db *DB) Latencies() (l Latencies) {
	if db.node == nil {
		return l
	}
	calls := &db.node.Timings.Calls
	l.Reads = newHistogram(&calls[route.ReadCall], db.node.CachedReads())
	l.Writes = newHistogram(&calls[route.WriteCall], 0)
	l.Scans = newHistogram(&calls[route.ScanCall], 0)
	l.Transactions = newHistogram(&calls[route.TransactionCall], 0)
	if host := db.node.Cluster.Host(); host != nil {
		l.Syncs = newHistogram(&host.Counters().Syncs, 0)
		l.Commits = newHistogram(&host.Counters().Commits, 0)
	}
	return l
}

// newHistogram returns what from holds, and as many more durations of zero as instant says.
func newHistogram(from *latency.Histogram, instant uint64) (h Histogram) {
	h.Count, h.Sum = from.Read(func(upTo time.Duration, count uint64) {
		h.Buckets = append(h.Buckets, Bucket{upTo, count + instant})
	})
	h.Count += instant
	return h
}
