package route

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// Hints remembers where cells live that are away from home. A wrong hint costs
// a hop and never a wrong answer, so it keeps only a hash of each key, and
// forgets at random when it is full.
type Hints struct {
	nests  int
	seed   maphash.Seed
	count  atomic.Int64
	shards [hintShards]struct {
		sync.RWMutex
		at map[uint64]ident.Nest
	}
}

const (
	hintShards    = 64
	hintsPerShard = 1 << 14
)

// NewHints returns hints that place every key at home.
func NewHints(nests int) *Hints { return &Hints{nests: nests, seed: maphash.MakeSeed()} }

// Empty reports whether every key is placed at home.
func (h *Hints) Empty() bool { return h.count.Load() == 0 }

// Home returns the home of key.
func (h *Hints) Home(key string) ident.Nest { return ident.Home(key, h.nests) }

// Nest returns where to ask for key first.
func (h *Hints) Nest(key string) ident.Nest {
	if h.Empty() {
		return h.Home(key)
	}
	hash := maphash.String(h.seed, key)
	s := &h.shards[hash%hintShards]
	s.RLock()
	nest, ok := s.at[hash]
	s.RUnlock()
	if !ok {
		return h.Home(key)
	}
	return nest
}

// Learn records where key lives, and returns that nest, or home if there is none
// such.
func (h *Hints) Learn(key string, nest ident.Nest) ident.Nest {
	hash, home := maphash.String(h.seed, key), h.Home(key)
	s := &h.shards[hash%hintShards]
	s.Lock()
	defer s.Unlock()
	defer func(before int) { h.count.Add(int64(len(s.at) - before)) }(len(s.at))
	if nest == home || int(nest) >= h.nests {
		delete(s.at, hash)
		return home
	}
	if s.at == nil {
		s.at = map[uint64]ident.Nest{}
	}
	for old := range s.at {
		if len(s.at) < hintsPerShard {
			break
		}
		delete(s.at, old)
	}
	s.at[hash] = nest
	return nest
}
