package placement

import "math"

// A Clock is a node's own time, counted in half-lives of its counters.
type Clock float64

// A tick is a Clock made coarse, so that decay is a look-up. Ticks wrap around;
// only their differences have meaning.
type tick uint32

const (
	ticksPerHalfLife = 64
	// forgotten is the level below which a counter counts as zero.
	forgotten = 1.0 / 16
)

func (c Clock) tick() tick { return tick(int64(c * ticksPerHalfLife)) }

// halvings[t] is 2^(-t/ticksPerHalfLife). It is never written after start-up.
var halvings = func() (table [16 * ticksPerHalfLife]float32) {
	for t := range table {
		table[t] = float32(math.Exp2(-float64(t) / ticksPerHalfLife))
	}
	return table
}()

// decay returns the share of a counter that is left after the given time.
func decay(age tick) float32 {
	if age < tick(len(halvings)) {
		return halvings[age]
	}
	return 0
}
