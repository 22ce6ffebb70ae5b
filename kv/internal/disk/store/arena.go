package store

import "strings"

// maxBlock bounds an arena's blocks, since whoever keeps a copy keeps its whole block alive.
const maxBlock = 16 << 10

// An arena copies many small keys and values with few allocations.
type arena struct {
	keys   strings.Builder
	values []byte
	// rows is about how many copies will be made. The first blocks are sized for them.
	rows int
}

func (a *arena) blockSize(last, need int) int {
	return max(need, min(max(2*last, a.rows*need), maxBlock))
}

func (a *arena) text(b []byte) string {
	if last := a.keys.Cap(); last-a.keys.Len() < len(b) {
		a.keys.Reset()
		a.keys.Grow(a.blockSize(last, len(b)))
	}
	a.keys.Write(b)
	return a.keys.String()[a.keys.Len()-len(b):]
}

func (a *arena) bytes(b []byte) []byte {
	if a.values == nil || cap(a.values)-len(a.values) < len(b) {
		a.values = make([]byte, 0, a.blockSize(cap(a.values), len(b)))
	}
	start := len(a.values)
	a.values = append(a.values, b...)
	return a.values[start:len(a.values):len(a.values)]
}
