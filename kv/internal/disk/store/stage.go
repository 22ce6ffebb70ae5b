package store

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// minSpillBytes keeps a small staging from being written out merely because
// others have used up the memory that stagings share.
const minSpillBytes = 32 << 10

var errStagingOver = fmt.Errorf("%w: the staged table was already installed or discarded", fault.ErrInvalid)

// A Staging is a table being filled off to the side. It is for one goroutine
// at a time, and ends with Install or Discard.
type Staging struct {
	store   *Store
	nest    ident.Nest
	id      uint64
	pending layer
	cost    int64
	spilled bool // Its bucket exists.
	over    bool
}

// Stage starts a new table for nest.
func (s *Store) Stage(nest ident.Nest) (*Staging, error) {
	if err := s.writable(); err != nil {
		return nil, err
	}
	return &Staging{store: s, nest: nest, id: s.lastID.Add(1)}, nil
}

// Put copies a record in. It is fastest in key order. It gives ErrNoSpace,
// and the store goes on, rather than use up the last of the disk.
func (g *Staging) Put(space Space, key string, value []byte) error {
	if g.over {
		return errStagingOver
	}
	if err := checkSize(key, value); err != nil {
		return err
	}
	s, e := g.store, entry{key: key, value: bytes.Clone(value), state: present}
	g.pending.put(space, e)
	g.cost += e.cost()
	all, limit := s.staged.Add(e.cost()), s.spillAt.Load()
	if g.cost < minSpillBytes || g.cost < limit/4 && all < 2*limit {
		return nil
	}
	if s.room.Load()+s.reserve.Load()/2 < 2*g.cost {
		return fmt.Errorf("%w: no room in %s for a copy of nest %d; free some space", fault.ErrNoSpace, s.opts.Dir, g.nest)
	}
	bucketChanges := []bucketChange{g.bucketChange()}
	return s.write(func() error {
		if err := s.opts.Hooks.At("install/stage"); err != nil {
			return err
		}
		g.spilled = true
		g.clear()
		return s.commit(bucketChanges)
	})
}

func (g *Staging) bucketChange() bucketChange {
	return bucketChange{bucket: tableBucket(g.id), writes: g.pending.sorted()}
}

func (g *Staging) clear() {
	g.store.staged.Add(-g.cost)
	g.pending, g.cost = nil, 0
}

// Discard gives up the staging. After Install it does nothing.
func (g *Staging) Discard() {
	if g.over {
		return
	}
	g.over = true
	g.clear()
	if g.spilled {
		// A failure is reported to Fatal, and the next Open removes the bucket.
		_ = g.store.write(func() error { return g.store.removeBuckets([]string{tableBucket(g.id)}) })
	}
}

// Install makes each staging its nest's table, all in one synced commit, and
// returns the tables ordered by nest. A table that it replaces is dead.
func (s *Store) Install(marks map[*Staging]Mark) ([]*Table, error) {
	var installed []*Table
	var bucketChanges []bucketChange
	var listings []write
	stagings := slices.SortedFunc(maps.Keys(marks), func(a, b *Staging) int { return cmp.Compare(a.nest, b.nest) })
	for i, g := range stagings {
		if g.over {
			return nil, errStagingOver
		}
		if g.store != s || i > 0 && stagings[i-1].nest == g.nest {
			return nil, fmt.Errorf("%w: nest %d is staged twice, or in another store", fault.ErrInvalid, g.nest)
		}
		mark := marks[g]
		mark.Config = bytes.Clone(mark.Config)
		t := s.newTable(g.nest, g.id, mark)
		installed, bucketChanges, listings = append(installed, t), append(bucketChanges, g.bucketChange()), append(listings, t.listing(mark))
	}
	err := s.write(func() error {
		if err := s.commitTwice("install", append(bucketChanges, bucketChange{bucket: nodeBucket, writes: listings})); err != nil {
			return err
		}
		for _, g := range stagings {
			g.over = true
			g.clear()
		}
		return s.replace(installed, func(old *Table) bool {
			_, found := slices.BinarySearchFunc(installed, old, byNest)
			return found
		})
	})
	if err != nil {
		return nil, err
	}
	return installed, nil
}

// Drop deletes a table durably. Dropping a dead table does nothing.
func (s *Store) Drop(t *Table) error {
	return s.write(func() error {
		if !slices.Contains(*s.tables.Load(), t) {
			return nil
		}
		unlist := write{catalogSpace, &entry{key: catalogKey(t.nest), state: deleted}}
		if err := s.commitTwice("drop", []bucketChange{{bucket: nodeBucket, writes: []write{unlist}}}); err != nil {
			return err
		}
		return s.replace(nil, func(old *Table) bool { return old == t })
	})
}

// replace follows a commit that listed the added tables and unlisted those that
// are gone. Their buckets go afterwards, so that no live table ever lacks one.
func (s *Store) replace(added []*Table, gone func(*Table) bool) error {
	tables := slices.Clone(added)
	var buckets []string
	for _, t := range *s.tables.Load() {
		if gone(t) {
			t.kill()
			buckets = append(buckets, t.bucket)
		} else {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, byNest)
	s.tables.Store(&tables)
	if len(buckets) > 0 {
		signal(s.flushed)
	}
	return s.removeBuckets(buckets)
}

func byNest(a, b *Table) int { return cmp.Compare(a.nest, b.nest) }
