package load

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"
)

const zipfExponent = 0.99

// A zipfTable draws ranks in constant time by Walker's alias method: pick a column,
// then either its own rank or the one that fills the rest of it.
type zipfTable []struct{ own, alias uint32 }

func newZipfTable(n int) zipfTable {
	heights, sum := make([]float64, n), 0.0
	for i := range heights {
		heights[i] = math.Pow(float64(i+1), -zipfExponent)
		sum += heights[i]
	}
	table, tall := make(zipfTable, n), 0
	for i := range heights {
		heights[i] *= float64(n) / sum
		table[i].alias = uint32(i)
		if heights[i] >= 1 {
			tall = i
		}
	}
	// Heights fall with rank. So the short columns are filled from the end, each
	// by the last tall one, which is filled in its turn once it has become short.
	fill := func(short, from int) {
		table[short].own, table[short].alias = uint32(max(heights[short], 0)*math.MaxUint32), uint32(from)
		heights[from] -= 1 - heights[short]
	}
	for short, lastTall := n-1, tall; short > lastTall; short-- {
		for fill(short, tall); tall > 0 && heights[tall] < 1; tall-- {
			fill(tall, tall-1)
		}
	}
	return table
}

func (z zipfTable) rank(random uint64) int {
	i := scale(uint32(random>>32), len(z))
	if uint32(random) < z[i].own {
		return i
	}
	return int(z[i].alias)
}

// A chooser picks the number of the key that a call is for.
type chooser struct {
	keys    int
	ranks   zipfTable     // Within a region; nil if uniform.
	regions int           // One, unless demand is regional.
	own     float64       // The share of calls that stay in their region.
	shift   time.Duration // Zero if regions stay where they are.
}

func newChooser(o *Options, stores int) chooser {
	c := chooser{keys: o.Keys, regions: 1, own: float64(o.Locality) / 100}
	if o.Demand == Regional || o.Demand == Sun {
		c.regions = min(cmp.Or(o.Regions, stores), o.Keys)
	}
	if o.Demand == Sun {
		c.shift = o.Shift
	}
	if o.Demand != Uniform {
		c.ranks = newZipfTable(o.Keys / c.regions)
	}
	return c
}

func (c *chooser) choose(random *rand.PCG, store int, now time.Duration) int {
	if c.ranks == nil {
		return scale(uint32(random.Uint64()), c.keys)
	}
	rank := c.ranks.rank(random.Uint64())
	if c.regions == 1 {
		return rank
	}
	region := store
	if r := random.Uint64(); !chance(uint32(r), c.own) {
		region += 1 + scale(uint32(r>>32), c.regions-1)
	}
	if c.shift > 0 {
		region += int(now / c.shift)
	}
	return region%c.regions*len(c.ranks) + rank
}

func chance(random uint32, share float64) bool { return float64(random) < share*(1<<32) }
