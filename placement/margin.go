package placement

const (
	minMargin = 0.5
	maxMargin = 4
	// sampleWeight is the weight of one observation in a running mean.
	sampleWeight = 1.0 / 64
)

// price is one copy's share of the round trip that the given number of copies
// add to a write. It has a lower bound because each copy also costs messages.
func price(copies int) float32 {
	return max(1/float32(max(copies, 1)), 0.25)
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
