package store

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// entryOverhead is what a buffered write is charged beyond its bytes. It covers
// the entry and its index, and keeps a flush of tiny records, each of which may
// dirty a page, from growing without bound.
const entryOverhead = 192

// overwriteOverhead replaces entryOverhead for a key that is buffered already. Such a
// write takes no more of the buffer, but the caller's log grows by it.
const overwriteOverhead = 24

// commitOverhead is charged for each commit, since the caller keeps an entry of its
// log in memory for as long as a flush takes.
const commitOverhead = 160

type state uint8

const (
	void    state = iota // Rolled back, so reads look past it to the older layer or the file.
	present              // Set.
	deleted
)

// An entry is the latest buffered write of one key.
type entry struct {
	key   string
	value []byte
	state state
}

func (e *entry) cost() int64 { return int64(len(e.key) + len(e.value) + entryOverhead) }

// A run holds one layer's entries of one space. A write only updates a hash table, and
// the entries are sorted when a scan needs them in order.
type run struct {
	space   Space
	entries []entry // In order of first write.
	index   index
	chunks  [][]int32 // Positions of entries[:ordered] in key order. None is empty.
	ordered int
}

// chunkLen trades the cost of inserting into a chunk against their number.
const chunkLen = 128

// A layer is a set of buffered writes. There are few spaces, so it is a list.
type layer []*run

func (l layer) run(space Space) *run {
	for _, r := range l {
		if r.space == space {
			return r
		}
	}
	return nil
}

// find returns the layer's write of key, or nil if it has none that counts.
func (l layer) find(space Space, key string) *entry {
	if r := l.run(space); r != nil {
		if i, _ := r.index.find(r.entries, key); i >= 0 && r.entries[i].state != void {
			return &r.entries[i]
		}
	}
	return nil
}

// An undo restores one entry to what it was before a write.
type undo struct {
	space Space
	state state
	at    int32
	value []byte
}

// put records e, and returns how to take that back.
func (l *layer) put(space Space, e entry) undo {
	r := l.run(space)
	if r == nil {
		r = &run{space: space, index: newIndex()}
		*l = append(*l, r)
	}
	i, hash := r.index.find(r.entries, e.key)
	if i < 0 {
		i = int32(len(r.entries))
		r.index.add(hash, i)
		r.entries = append(r.entries, e)
		return undo{space: space, at: i}
	}
	old := &r.entries[i]
	u := undo{space: space, at: i, state: old.state, value: old.value}
	old.value, old.state = e.value, e.state
	return u
}

// revert takes writes back, latest first.
func (l layer) revert(undos []undo) {
	for _, u := range slices.Backward(undos) {
		e := &l.run(u.space).entries[u.at]
		e.value, e.state = u.value, u.state
	}
}

// clone copies the entries, for scanning only: the copy has no index.
func (l layer) clone() layer {
	c := make(layer, len(l))
	for i, r := range l {
		c[i] = &run{space: r.space, entries: slices.Clone(r.entries)}
	}
	return c
}

func (l layer) len() (n int) {
	for _, r := range l {
		n += len(r.entries)
	}
	return n
}

// A write is an entry on its way to bbolt.
type write struct {
	space Space
	*entry
}

// compare compares the write's bbolt key with k, which is not empty.
func (w write) compare(k []byte) int {
	switch {
	case w.space != Space(k[0]):
		return cmp.Compare(w.space, Space(k[0]))
	case w.key < string(k[1:]):
		return -1
	case w.key > string(k[1:]):
		return +1
	}
	return 0
}

// sorted lists the writes in bbolt's order. It reads only the entries, so it
// may run beside a scan.
func (l layer) sorted() []write {
	writes := make([]write, 0, l.len())
	for _, r := range l {
		for i := range r.entries {
			if e := &r.entries[i]; e.state != void {
				writes = append(writes, write{r.space, e})
			}
		}
	}
	slices.SortFunc(writes, func(a, b write) int {
		if a.space != b.space {
			return cmp.Compare(a.space, b.space)
		}
		return strings.Compare(a.key, b.key)
	})
	return writes
}

// order adds the entries that are new since the last scan to the chunks.
func (r *run) order() {
	if r.ordered == 0 {
		all := make([]int32, len(r.entries))
		for i := range all {
			all[i] = int32(i)
		}
		slices.SortFunc(all, func(a, b int32) int { return strings.Compare(r.entries[a].key, r.entries[b].key) })
		r.chunks, r.ordered = slices.Collect(slices.Chunk(all, chunkLen)), len(all)
	}
	for ; r.ordered < len(r.entries); r.ordered++ {
		c, i := r.search(r.entries[r.ordered].key)
		if c == len(r.chunks) {
			c--
			i = len(r.chunks[c])
		}
		chunk := slices.Insert(r.chunks[c], i, int32(r.ordered))
		if len(chunk) >= 2*chunkLen {
			r.chunks = slices.Insert(r.chunks, c+1, chunk[chunkLen:])
			chunk = chunk[:chunkLen:chunkLen]
		}
		r.chunks[c] = chunk
	}
}

// search finds the first ordered entry at or after key.
func (r *run) search(key string) (chunk, i int) {
	chunk = sort.Search(len(r.chunks), func(c int) bool {
		return r.entries[r.chunks[c][len(r.chunks[c])-1]].key >= key
	})
	if chunk < len(r.chunks) {
		in := r.chunks[chunk]
		i = sort.Search(len(in), func(i int) bool { return r.entries[in[i]].key >= key })
	}
	return chunk, i
}

// A runCursor walks a run in key order, or in reverse. The zero value is at its end.
type runCursor struct {
	run      *run
	chunk, i int
	reverse  bool
}

func (l layer) seek(space Space, key string) runCursor {
	c := runCursor{run: l.run(space)}
	if c.run != nil {
		c.run.order()
		c.chunk, c.i = c.run.search(key)
	}
	return c
}

// seekBelow starts a reverse walk at the last entry below end. An empty end is no limit.
func (l layer) seekBelow(space Space, end string) runCursor {
	c := l.seek(space, end)
	if c.reverse = true; c.run != nil {
		if end == "" {
			c.chunk, c.i = len(c.run.chunks), 0
		}
		c.next()
	}
	return c
}

// peek returns the current entry, or nil at the end.
func (c *runCursor) peek() *entry {
	for ; c.run != nil && c.chunk >= 0 && c.chunk < len(c.run.chunks); c.next() {
		if e := &c.run.entries[c.run.chunks[c.chunk][c.i]]; e.state != void {
			return e
		}
	}
	return nil
}

func (c *runCursor) next() {
	switch {
	case !c.reverse:
		if c.i++; c.i == len(c.run.chunks[c.chunk]) {
			c.chunk, c.i = c.chunk+1, 0
		}
	case c.i > 0:
		c.i--
	default:
		if c.chunk--; c.chunk >= 0 {
			c.i = len(c.run.chunks[c.chunk]) - 1
		}
	}
}
