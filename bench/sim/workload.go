package sim

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	zipfExponent = 0.99
	// ownShare is the part of a node's regional demand that goes to its own keys.
	ownShare = 0.9
	// contested is the number of keys that two nodes take turns to write.
	contested = 1000
)

// A demand makes the function that picks the node and key of the i-th operation.
type demand func(o Options, rnd *rand.Rand) func(i int) (node, key int)

type workload struct {
	name   string
	writes float64
	demand demand
}

var workloads = []workload{
	{"regional-95/5", 0.05, regional(false)},
	{"regional-50/50", 0.5, regional(false)},
	{"global-95/5", 0.05, global},
	{"global-50/50", 0.5, global},
	{"uniform-50/50", 0.5, uniform},
	{"uniform-writes", 1, uniform},
	{"sun-95/5", 0.05, regional(true)},
	{"sun-50/50", 0.5, regional(true)},
	{"turns", 1, turns},
}

// Workloads returns the names that [Options] accepts. The numbers in a name are
// the percentages of reads and writes.
func Workloads() []string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

func (w workload) scenario(o Options) scenario {
	rnd := o.random()
	pick := w.demand(o, rnd)
	return scenario{
		name: w.name, keys: o.Keys, maxCells: o.MaxCells, rate: 1000, warmUp: 2 * o.Ops, length: 4 * o.Ops,
		next: func(i int) op {
			node, key := pick(i)
			return op{node: node, key: key, write: rnd.Float64() < w.writes}
		},
	}
}

// regional gives each node a region of the keys, zipfian within. The rest of its
// demand goes to the others. With the sun, every period passes each region on to
// the next node.
func regional(sun bool) demand {
	return func(o Options, rnd *rand.Rand) func(int) (int, int) {
		size := o.Keys / o.Nodes
		rank := zipfian(size, rnd)
		return func(i int) (int, int) {
			node := rnd.IntN(o.Nodes)
			region := node
			if rnd.Float64() >= ownShare {
				region += 1 + rnd.IntN(o.Nodes-1)
			}
			if sun {
				region += i / o.Ops
			}
			return node, region%o.Nodes*size + rank()
		}
	}
}

// global has all nodes use the same zipfian keys.
func global(o Options, rnd *rand.Rand) func(int) (int, int) {
	rank := zipfian(o.Keys, rnd)
	return func(int) (int, int) { return rnd.IntN(o.Nodes), rank() }
}

// uniform leaves nothing to learn.
func uniform(o Options, rnd *rand.Rand) func(int) (int, int) {
	return func(int) (int, int) { return rnd.IntN(o.Nodes), rnd.IntN(o.Keys) }
}

// turns has two nodes write the same keys, one pass each in turn.
func turns(o Options, _ *rand.Rand) func(int) (int, int) {
	keys := min(contested, o.Keys)
	return func(i int) (int, int) { return i / keys % 2, i % keys }
}

// zipfian draws ranks below n. rand.Zipf does not take an exponent below 1.
func zipfian(n int, rnd *rand.Rand) func() int {
	cumulative := make([]float64, n)
	total := 0.0
	for i := range cumulative {
		total += math.Pow(float64(i+1), -zipfExponent)
		cumulative[i] = total
	}
	return func() int {
		rank, _ := slices.BinarySearch(cumulative, rnd.Float64()*total)
		return rank
	}
}
