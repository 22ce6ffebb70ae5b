package placement

const (
	minMargin = 0.5
	maxMargin = 4
	// sampleWeight is the weight of one observation in a running mean.
	sampleWeight = 1.0 / 64
	// messagePrice is what each copy of a cell adds to the price of all, once they are
	// more than cheapestCopies.
	messagePrice   = 1.0 / 128
	cheapestCopies = 11
)

// price is what one of the given number of copies costs a write, in round trips.
// A few copies share the round trip that they add. With many, the price rises
// again, because the write sends messages to each and waits for the slowest.
func price(copies int) float32 {
	n := float32(max(copies, 1))
	return max(1/n, min(n*messagePrice, 0.5))
}

// A margin learns whether new copies pay at this node, from the first thing that
// happens to each: a local read wins a round trip, a refresh loses its price.
type margin struct{ won, lost float32 }

func (m *margin) observe(won, lost float32) {
	m.won += (won - m.won) * sampleWeight
	m.lost += (lost - m.lost) * sampleWeight
}

func (m *margin) fade(left float32) {
	m.won *= left
	m.lost *= left
}

// value climbs steeply once copies lose more than they win.
func (m *margin) value() float32 {
	odds := m.lost / (m.won + 1.0/16)
	return min(max(odds*odds*odds, minMargin), maxMargin)
}
