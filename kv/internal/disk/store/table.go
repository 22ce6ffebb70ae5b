package store

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// maxSpareUndos bounds the undo list that a table keeps between commits.
const maxSpareUndos = 1024

// A Table is one nest's ordered records. One goroutine at a time may write it, and any may
// read it. Once the table is replaced or dropped, or the store is closed, writes are ignored
// and reads give fault.ErrClosed.
type Table struct {
	store         *Store
	nest          ident.Nest
	id            uint64
	bucket        string
	durable       atomic.Pointer[Mark]
	damage, stuck atomic.Pointer[error]
	replayEnd     uint64 // See ExpectReplay.

	dead atomic.Bool // Set under mu.

	// mu guards the buffered writes. It is never held while the file is read or written.
	mu sync.Mutex
	layers
	undos []undo // For the writes in active that are not yet committed.
	mark  Mark
	dirty bool // There was a Commit since the last freeze.
	// What the uncommitted, committed and frozen writes cost. The last two
	// count towards Store.buffered.
	openCost, activeCost, frozenCost int64
	lowest                           lowestKeys
}

func (s *Store) newTable(nest ident.Nest, id uint64, m Mark) *Table {
	t := &Table{store: s, nest: nest, id: id, bucket: tableBucket(id), mark: m}
	t.durable.Store(&m)
	return t
}

// Nest returns the nest whose records these are.
func (t *Table) Nest() ident.Nest { return t.nest }

func (t *Table) errDead() error {
	return fmt.Errorf("%w: the table of nest %d is no longer in use", fault.ErrClosed, t.nest)
}

// Set takes ownership of value. Keys may have up to 4200 bytes, and values up
// to 20 MiB.
func (t *Table) Set(space Space, key string, value []byte) {
	t.put(space, entry{key: key, value: value, state: present})
}

// Delete removes key, if it exists.
func (t *Table) Delete(space Space, key string) { t.put(space, entry{key: key, state: deleted}) }

func (t *Table) put(space Space, e entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dead.Load() {
		return
	}
	u := t.active.put(space, e)
	t.undos = append(t.undos, u)
	t.openCost += e.cost()
	if u.state != void {
		t.openCost -= entryOverhead - overwriteOverhead
	}
	if e.state == present {
		lowest := t.lowest.of(space)
		*lowest = min(*lowest, e.key)
	}
}

// Commit makes one unit of the writes since the last Commit. It writes nothing to the disk:
// a later flush stores them and m, all or none.
func (t *Table) Commit(m Mark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dead.Load() {
		return
	}
	t.mark.Index, t.mark.Term = m.Index, m.Term
	if !bytes.Equal(t.mark.Config, m.Config) {
		t.mark.Config = bytes.Clone(m.Config)
	}
	cost := t.openCost + commitOverhead
	t.activeCost += cost
	t.clearUndos()
	s := t.store
	if s.buffered.Add(cost) >= s.flushAt.Load() || !t.dirty {
		signal(s.wake)
	}
	t.dirty = true
}

// Rollback forgets the writes since the last Commit.
func (t *Table) Rollback() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active.revert(t.undos)
	t.clearUndos()
	t.lowest = nil
}

func (t *Table) clearUndos() {
	clear(t.undos)
	t.undos, t.openCost = t.undos[:0], 0
	if cap(t.undos) > maxSpareUndos {
		t.undos = nil
	}
}

// Mark returns the mark of the last Commit. Its Config must not be changed.
func (t *Table) Mark() Mark {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mark
}

// Durable returns the last mark that is synced to the file.
func (t *Table) Durable() Mark { return *t.durable.Load() }

// waiting counts the keys written since the last freeze.
func (t *Table) waiting() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.active.len()
}

// freeze sets the committed writes aside for the flusher, and carries any
// uncommitted ones over to a new active layer.
func (t *Table) freeze() (frozen layer, m Mark, dirty bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.dirty || t.Stuck() != nil {
		return nil, Mark{}, false
	}
	var active layer
	var undos []undo
	for _, u := range t.undos {
		undos = append(undos, active.put(u.space, t.active.run(u.space).entries[u.at]))
	}
	t.active.revert(t.undos)
	t.frozen, t.active, t.undos = t.active, active, undos
	t.frozenCost, t.activeCost, t.dirty = t.activeCost, 0, false
	return t.frozen, t.mark, true
}

// dropFrozen forgets the frozen writes, which the file now holds up to m, and returns
// their cost.
func (t *Table) dropFrozen(m Mark) (cost int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.store.buffered.Add(-t.frozenCost)
	cost, t.frozen, t.frozenCost = t.frozenCost, nil, 0
	t.durable.Store(&m)
	return cost
}

// kill drops the buffer, and makes later reads fail.
func (t *Table) kill() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.store.buffered.Add(-t.activeCost - t.frozenCost)
	t.layers, t.undos = layers{}, nil
	t.activeCost, t.frozenCost, t.dirty = 0, 0, false
	t.dead.Store(true)
	t.durable.Store(new(t.Durable())) // So that nothing fetched earlier counts as current.
}
