package replica

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// entryOverhead is roughly the memory that an entry takes beside its data.
const entryOverhead = 160

// A tail is the end of a group's log, in memory. It includes entries that are
// still being written; Raft knows which those are. Slices that it hands out are
// never overwritten.
type tail struct {
	base, baseTerm uint64 // The entry just before the first.
	entries        []*pb.Entry
	totals         []int64 // Running sizes: totals[i] stands before entries[i].
}

func newTail(base, baseTerm uint64) tail {
	return tail{base: base, baseTerm: baseTerm, totals: []int64{0}}
}

func (t *tail) last() uint64 { return t.base + uint64(len(t.entries)) }

// termAt returns the term of an entry, or 0 if that is not known.
func (t *tail) termAt(index uint64) uint64 {
	switch {
	case index < t.base || index > t.last():
		return 0
	case index == t.base:
		return t.baseTerm
	}
	return t.entries[index-t.base-1].GetTerm()
}

// between returns the entries after index lo, up to and including hi.
func (t *tail) between(lo, hi uint64) []*pb.Entry {
	return slices.Clip(t.entries[lo-t.base : hi-t.base])
}

// bytes returns the size of between(lo, hi).
func (t *tail) bytes(lo, hi uint64) int64 { return t.totals[hi-t.base] - t.totals[lo-t.base] }

// append adds entries, in place of any from their first index on.
func (t *tail) append(entries []*pb.Entry) {
	if len(entries) == 0 {
		return
	}
	if keep := entries[0].GetIndex() - t.base - 1; keep != uint64(len(t.entries)) {
		t.entries, t.totals = slices.Clip(t.entries[:keep]), t.totals[:keep+1]
	}
	t.entries = append(t.entries, entries...)
	for _, e := range entries {
		t.totals = append(t.totals, t.totals[len(t.totals)-1]+int64(len(e.GetData()))+entryOverhead)
	}
}

// trim forgets the entries up to and including index.
func (t *tail) trim(index uint64) {
	if index <= t.base {
		return
	}
	n := index - t.base
	*t = tail{index, t.termAt(index), slices.Clone(t.entries[n:]), slices.Clone(t.totals[n:])}
}

// fit makes the tail start at a committed entry, and reports whether it had
// that entry. If not, nothing that it held after that index can ever commit.
func (t *tail) fit(index, term uint64) bool {
	if t.termAt(index) != term {
		*t = newTail(index, term)
		return false
	}
	t.trim(index)
	return true
}
