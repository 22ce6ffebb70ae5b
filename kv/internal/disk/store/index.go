package store

import "hash/maphash"

// An index is a hash table of the positions of a run's entries, which are never
// removed. Unlike a map of strings it holds no pointer for the collector to
// follow, and a search reads one line of memory before the entry itself.
type index struct {
	seed         maphash.Seed
	indexEntries []indexEntry // A power of two, at most half used.
	used         int
}

type indexEntry struct {
	hash  uint32
	after int32 // The entry's position plus one, or 0 if this one is free.
}

func newIndex() index { return index{seed: maphash.MakeSeed(), indexEntries: make([]indexEntry, 8)} }

// find returns the position of key among entries, or -1, and the key's hash.
func (x *index) find(entries []entry, key string) (position int32, hash uint32) {
	hash, mask := uint32(maphash.String(x.seed, key)), uint32(len(x.indexEntries)-1)
	for at := hash; ; at++ {
		if s := x.indexEntries[at&mask]; s.after == 0 || s.hash == hash && entries[s.after-1].key == key {
			return s.after - 1, hash
		}
	}
}

// add indexes an entry whose key find has reported as absent.
func (x *index) add(hash uint32, position int32) {
	if x.used++; 2*x.used > len(x.indexEntries) {
		old := x.indexEntries
		x.indexEntries = make([]indexEntry, 2*len(old))
		for _, s := range old {
			if s.after != 0 {
				x.insert(s)
			}
		}
	}
	x.insert(indexEntry{hash, position + 1})
}

func (x *index) insert(s indexEntry) {
	at, mask := s.hash, uint32(len(x.indexEntries)-1)
	for x.indexEntries[at&mask].after != 0 {
		at++
	}
	x.indexEntries[at&mask] = s
}
