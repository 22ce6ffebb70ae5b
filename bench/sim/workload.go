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

// A pattern says which nodes use which keys.
type pattern struct {
	// pick draws the node and key of the i-th operation.
	pick func(i int) (node, key int)
	// share is the part of all operations, around the i-th, in which a node uses a key.
	share  func(i, node, key int) float64
	shifts bool // The shares change with every period.
}

type demand func(o Options, rnd *rand.Rand) pattern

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
	p, length := w.demand(o, rnd), 4*o.Ops
	phase := length
	if p.shifts {
		phase = o.Ops
	}
	return scenario{
		name: w.name, keys: o.Keys, maxCells: o.MaxCells, rate: 1000, warmUp: 2 * o.Ops, length: length, phase: phase,
		next: func(i int) op {
			node, key := p.pick(i)
			return op{node: node, key: key, write: rnd.Float64() < w.writes}
		},
		rates: func(i, key int, rates []rate) {
			for node := range rates {
				ops := p.share(i, node, key) * float64(phase)
				rates[node] = rate{reads: ops * (1 - w.writes), writes: ops * w.writes}
			}
		},
	}
}

// regional gives each node a region of the keys, zipfian within. The rest of its
// demand goes to the others. With the sun, every period passes each region on to
// the next node.
func regional(sun bool) demand {
	return func(o Options, rnd *rand.Rand) pattern {
		size := o.Keys / o.Nodes
		ranks := newZipfian(size)
		ownRegion := func(i, node int) int {
			if sun {
				node += i / o.Ops
			}
			return node % o.Nodes
		}
		return pattern{
			shifts: sun,
			pick: func(i int) (int, int) {
				node := rnd.IntN(o.Nodes)
				region := ownRegion(i, node)
				if rnd.Float64() >= ownShare {
					region += 1 + rnd.IntN(o.Nodes-1)
				}
				return node, region%o.Nodes*size + ranks.draw(rnd)
			},
			share: func(i, node, key int) float64 {
				region, part := key/size, ownShare
				if region >= o.Nodes {
					return 0 // The keys left over belong to no region.
				} else if region != ownRegion(i, node) {
					part = (1 - ownShare) / float64(o.Nodes-1)
				}
				return part * ranks.share(key%size) / float64(o.Nodes)
			},
		}
	}
}

// global has all nodes use the same zipfian keys.
func global(o Options, rnd *rand.Rand) pattern {
	ranks := newZipfian(o.Keys)
	return pattern{
		pick:  func(int) (int, int) { return rnd.IntN(o.Nodes), ranks.draw(rnd) },
		share: func(_, _, key int) float64 { return ranks.share(key) / float64(o.Nodes) },
	}
}

// uniform leaves nothing to learn.
func uniform(o Options, rnd *rand.Rand) pattern {
	return pattern{
		pick:  func(int) (int, int) { return rnd.IntN(o.Nodes), rnd.IntN(o.Keys) },
		share: func(_, _, _ int) float64 { return 1 / float64(o.Nodes*o.Keys) },
	}
}

// turns has two nodes write the same keys, one pass each in turn.
func turns(o Options, _ *rand.Rand) pattern {
	keys := min(contested, o.Keys)
	return pattern{
		pick: func(i int) (int, int) { return i / keys % 2, i % keys },
		share: func(_, node, key int) float64 {
			if node >= 2 || key >= keys {
				return 0
			}
			return 0.5 / float64(keys)
		},
	}
}

// A zipfian has the running sums of the weights of ranks. rand.Zipf does not take
// an exponent below 1.
type zipfian []float64

func newZipfian(ranks int) zipfian {
	z := make(zipfian, ranks)
	total := 0.0
	for i := range z {
		total += math.Pow(float64(i+1), -zipfExponent)
		z[i] = total
	}
	return z
}

func (z zipfian) draw(rnd *rand.Rand) int {
	rank, _ := slices.BinarySearch(z, rnd.Float64()*z[len(z)-1])
	return rank
}

func (z zipfian) share(rank int) float64 {
	weight := z[rank]
	if rank > 0 {
		weight -= z[rank-1]
	}
	return weight / z[len(z)-1]
}
