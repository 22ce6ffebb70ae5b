package hot

import (
	"sync"
	"sync/atomic"
)

// A tally is a counter that many cores add to without sharing a cache line.
type tally struct {
	stripes [64]stripe
	dealt   atomic.Uint32
	// near gives a core the stripe that it used last. What it forgets stays counted.
	near sync.Pool
}

type stripe struct {
	_ [64]byte
	n atomic.Uint64
	_ [56]byte
}

func (t *tally) add() {
	s, ok := t.near.Get().(*stripe)
	if !ok {
		s = &t.stripes[t.dealt.Add(1)%uint32(len(t.stripes))]
	}
	s.n.Add(1)
	t.near.Put(s)
}

func (t *tally) sum() (n uint64) {
	for i := range t.stripes {
		n += t.stripes[i].n.Load()
	}
	return n
}
