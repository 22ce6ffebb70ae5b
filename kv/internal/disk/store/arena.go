package store

import "strings"

// The sizes of an arena's blocks. Whoever keeps a copy keeps its whole block alive.
const minBlock, maxBlock = 512, 16 << 10

// An arena copies many small keys and values with few allocations. The zero value is ready.
type arena struct {
	keys   strings.Builder
	values []byte
}

func blockSize(last, need int) int { return max(need, min(4*last, maxBlock), minBlock) }

func (a *arena) text(b []byte) string {
	if last := a.keys.Cap(); last-a.keys.Len() < len(b) {
		a.keys.Reset()
		a.keys.Grow(blockSize(last, len(b)))
	}
	a.keys.Write(b)
	return a.keys.String()[a.keys.Len()-len(b):]
}

func (a *arena) bytes(b []byte) []byte {
	if a.values == nil || cap(a.values)-len(a.values) < len(b) {
		a.values = make([]byte, 0, blockSize(cap(a.values), len(b)))
	}
	start := len(a.values)
	a.values = append(a.values, b...)
	return a.values[start:len(a.values):len(a.values)]
}
