package hot

import (
	"sync"
	"sync/atomic"
)

// A stripedCounter is a counter that many cores add to without sharing a cache line.
type stripedCounter struct {
	stripes  [64]paddedCount
	assigned atomic.Uint32
	// local gives a core the stripe that it used last. A stripe that the pool drops is
	// still in stripes, so no count is lost.
	local sync.Pool
}

type paddedCount struct {
	_ [64]byte
	n atomic.Uint64
	_ [56]byte
}

func (t *stripedCounter) add() {
	s, ok := t.local.Get().(*paddedCount)
	if !ok {
		s = &t.stripes[t.assigned.Add(1)%uint32(len(t.stripes))]
	}
	s.n.Add(1)
	t.local.Put(s)
}

func (t *stripedCounter) sum() (n uint64) {
	for i := range t.stripes {
		n += t.stripes[i].n.Load()
	}
	return n
}
