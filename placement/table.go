package placement

import (
	"encoding/binary"
	"math/bits"
)

// A fingerprint stands for a key, so that the size of a counter does not depend
// on the size of its key. Keys that collide share a counter, which can mislead
// placement and nothing else. It is never zero.
type fingerprint uint64

// fingerprintOf is the same in every process, unlike hash/maphash, so that a
// sequence of decisions can be replayed.
func fingerprintOf(key string) fingerprint {
	h := uint64(len(key))
	for ; len(key) > 8; key = key[8:] {
		h = scramble(h ^ binary.LittleEndian.Uint64([]byte(key[:8])))
	}
	var tail [8]byte
	copy(tail[:], key)
	return fingerprint(scramble(scramble(h)^binary.LittleEndian.Uint64(tail[:])) | 1<<63)
}

func scramble(x uint64) uint64 {
	hi, lo := bits.Mul64(x^0xa0761d6478bd642f, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

// ways is the number of entries in a table's bucket: one cache line of fingerprints.
const ways = 8

// A table is a bounded, set-associative map from fingerprints to counters. It
// starts with no memory and doubles as buckets fill. Once at its limit, a new
// entry takes the place of the least valuable one in its bucket.
type table[T any] struct {
	limit   int // At least one bucket is allowed, whatever the limit.
	prints  []fingerprint
	entries []T
}

// bucket returns the index of the first entry of p's bucket.
func (t *table[T]) bucket(p fingerprint) int {
	return int(p) * ways & (len(t.prints) - 1)
}

func (t *table[T]) index(p fingerprint) int {
	if len(t.prints) == 0 {
		return -1
	}
	first := t.bucket(p)
	for i, q := range t.prints[first : first+ways] {
		if q == p {
			return first + i
		}
	}
	return -1
}

// find returns p's entry, or nil. The pointer is good until the next claim.
func (t *table[T]) find(p fingerprint) *T {
	if i := t.index(p); i >= 0 {
		return &t.entries[i]
	}
	return nil
}

func (t *table[T]) remove(p fingerprint) {
	if i := t.index(p); i >= 0 {
		t.prints[i] = 0
	}
}

// claim returns an entry for p, which must be absent. The entry still has its
// last owner's contents, so that the caller can reuse their memory.
func (t *table[T]) claim(p fingerprint, worth func(*T) float32) *T {
	if len(t.prints) == 0 {
		t.grow()
	}
	for {
		first := t.bucket(p)
		victim, least := first, float32(0)
		for i := first; i < first+ways; i++ {
			if t.prints[i] == 0 {
				victim, least = i, 0
				break
			}
			if w := worth(&t.entries[i]); i == first || w < least {
				victim, least = i, w
			}
		}
		if least < forgotten || 2*len(t.prints) > t.limit {
			t.prints[victim] = p
			return &t.entries[victim]
		}
		t.grow()
	}
}

func (t *table[T]) grow() {
	prints, entries := t.prints, t.entries
	size := max(ways, 2*len(prints))
	t.prints, t.entries = make([]fingerprint, size), make([]T, size)
	for i, p := range prints {
		if p != 0 {
			at := t.bucket(p) + i%ways
			t.prints[at], t.entries[at] = p, entries[i]
		}
	}
}
