package route

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// Hints remembers where cells live that are not in the homes that the registry lists. A wrong hint
// costs a hop and never a wrong answer, so it keeps only a hash of each key, and forgets at
// random when it is full.
type Hints struct {
	// Homes returns the homes as they are known now.
	Homes func() ident.HomeIndex

	pruned ident.HomeIndex // The homes at the last Prune.
	seed   maphash.Seed
	count  atomic.Int64
	shards [hintShards]struct {
		sync.RWMutex
		at map[uint64]ident.Nest // By Hints.hash.
	}
}

const (
	hintShards    = 64
	hintsPerShard = 1 << 14
)

// NewHints returns hints that place every key at home.
func NewHints(homes func() ident.HomeIndex) *Hints {
	return &Hints{Homes: homes, seed: maphash.MakeSeed()}
}

// Prune drops the hints that a change of the homes has made needless. It is for one goroutine.
func (h *Hints) Prune() {
	index := h.Homes()
	if slices.Equal(h.pruned, index) {
		return
	}
	h.pruned = index
	for i := range h.shards {
		s := &h.shards[i]
		s.Lock()
		before := len(s.at)
		maps.DeleteFunc(s.at, func(hash uint64, nest ident.Nest) bool { return index.HomeOfHash(uint32(hash>>32)) == nest })
		h.count.Add(int64(len(s.at) - before))
		s.Unlock()
	}
}

// hash has the key's ident.Hash in its upper half.
func (h *Hints) hash(key string) uint64 {
	return uint64(ident.Hash(key))<<32 | maphash.String(h.seed, key)>>32
}

// Empty reports whether every key is placed at home.
func (h *Hints) Empty() bool { return h.count.Load() == 0 }

// Home returns the home of key, or a nest that was its home earlier.
func (h *Hints) Home(key string) ident.Nest { return h.Homes().Home(key) }

// Nest returns where to ask for key first.
func (h *Hints) Nest(key string) ident.Nest {
	if h.Empty() {
		return h.Home(key)
	}
	hash := h.hash(key)
	s := &h.shards[hash%hintShards]
	s.RLock()
	nest, ok := s.at[hash]
	s.RUnlock()
	if !ok {
		return h.Home(key)
	}
	return nest
}

// Learn records where to ask for key, and returns that nest, or home for ident.UnknownNest.
func (h *Hints) Learn(key string, nest ident.Nest) ident.Nest {
	hash, home := h.hash(key), h.Home(key)
	s := &h.shards[hash%hintShards]
	s.Lock()
	defer s.Unlock()
	defer func(before int) { h.count.Add(int64(len(s.at) - before)) }(len(s.at))
	if nest == home || nest >= ident.MaxNests {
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
