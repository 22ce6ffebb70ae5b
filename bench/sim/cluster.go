package sim

import (
	"slices"
	"time"
)

// Charges for the work that keeps cells and copies in place, in round trips.
const (
	// moveCharge covers the offer, the call to the source, and a commit at each end.
	moveCharge = 4
	// trailCharge is added when the cell's home is a third node: a call and a commit.
	trailCharge = 2
	// upkeepCharge is for an exchange of messages that runs beside others: a write
	// reaching one copy, the return of a copy, or the renewal of a lease.
	upkeepCharge = 0.25
	// renewEvery is how often a holder renews its lease with each keeper.
	renewEvery = 200 * time.Millisecond
)

// A policy decides where the cells and copies of a cluster are.
type policy interface {
	// served reacts to an operation that the cluster has served.
	served(o op)
	// round runs every roundEvery.
	round()
}

// A cluster records where each cell and copy is, and counts what they cost.
type cluster struct {
	homes   []int // By key, as are the next two.
	keepers []int
	holders [][]int
	nodes   int
	copies  []int // At holder × nodes + keeper: how many copies the one has from the other.
	leases  int   // The entries of copies that are not zero.
	totals
}

type totals struct {
	trips             int     // Round trips that callers waited for.
	charges           float64 // For moves and for keeping copies.
	reads, localReads int
	moves, grants     int
}

func newCluster(homes []int, nodes int) *cluster {
	return &cluster{
		homes: homes, keepers: slices.Clone(homes), holders: make([][]int, len(homes)),
		nodes: nodes, copies: make([]int, nodes*nodes),
	}
}

func (c *cluster) holds(node, key int) bool { return slices.Contains(c.holders[key], node) }

// otherHolders counts the copies that a write must invalidate.
func (c *cluster) otherHolders(o op) int {
	if c.holds(o.node, o.key) {
		return len(c.holders[o.key]) - 1
	}
	return len(c.holders[o.key])
}

// serve counts the cost of an operation.
func (c *cluster) serve(o op) {
	atKeeper := o.node == c.keepers[o.key]
	if !o.write {
		c.reads++
		if atKeeper || c.holds(o.node, o.key) {
			c.localReads++
		} else {
			c.trips++
		}
		return
	}
	c.trips++
	if !atKeeper {
		c.trips++
	}
	if others := c.otherHolders(o); others > 0 {
		c.trips++
		c.charges += upkeepCharge * float64(others)
	}
}

// renewLeases charges for one round's renewals.
func (c *cluster) renewLeases() {
	c.charges += upkeepCharge * float64(c.leases) * float64(roundEvery) / float64(renewEvery)
}

func (c *cluster) addCopy(node, key int) {
	c.holders[key] = append(c.holders[key], node)
	c.grants++
	pair := &c.copies[node*c.nodes+c.keepers[key]]
	if *pair++; *pair == 1 {
		c.leases++
	}
}

// dropCopy removes a copy at no charge, as when a write has reached it.
func (c *cluster) dropCopy(node, key int) {
	i := slices.Index(c.holders[key], node)
	if i < 0 {
		return
	}
	c.holders[key] = slices.Delete(c.holders[key], i, i+1)
	pair := &c.copies[node*c.nodes+c.keepers[key]]
	if *pair--; *pair == 0 {
		c.leases--
	}
}

// returnCopy removes a copy of which the holder must tell the keeper.
func (c *cluster) returnCopy(node, key int) {
	c.dropCopy(node, key)
	c.charges += upkeepCharge
}

// dropStale removes the copies that a write has reached and that keep rejects.
func (c *cluster) dropStale(key int, keep func(holder int) bool) {
	for i := len(c.holders[key]) - 1; i >= 0; i-- {
		if holder := c.holders[key][i]; !keep(holder) {
			c.dropCopy(holder, key)
		}
	}
}

// move gives a cell another keeper. As in a real cluster, its copies do not survive that.
func (c *cluster) move(key, to int) {
	for len(c.holders[key]) > 0 {
		c.returnCopy(c.holders[key][0], key)
	}
	c.charges += c.chargeToMove(key, to)
	c.keepers[key] = to
	c.moves++
}

func (c *cluster) chargeToMove(key, to int) float64 {
	switch from, home := c.keepers[key], c.homes[key]; {
	case from == to:
		return 0
	case home == from || home == to:
		return moveCharge
	}
	return moveCharge + trailCharge
}
