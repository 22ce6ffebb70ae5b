package kvtest

import (
	"fmt"
	"time"
)

// Regions deals a cluster's nodes to regions, as cards are dealt, and gives each a zone of its own.
type Regions struct {
	Count           int
	Between, Within time.Duration // The round trips.
}

// Of returns the region of a node, from zero.
func (r Regions) Of(node int) int { return node % r.Count }

// Zone returns what to set as a node's kv.Config.Zone, such as "r1/z2".
func (r Regions) Zone(node int) string { return fmt.Sprintf("r%d/z%d", r.Of(node)+1, node/r.Count+1) }

// RTT is for Options.PairRTT and NewPairedNetwork.
func (r Regions) RTT(a, b int) time.Duration {
	if r.Of(a) == r.Of(b) {
		return r.Within
	}
	return r.Between
}
