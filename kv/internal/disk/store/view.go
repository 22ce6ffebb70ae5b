package store

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// A View is a table as it was at one Commit. It outlives flushes, compaction
// and the table itself, but not the store. While it is open the file cannot
// reuse the pages freed since; and on Windows and 32-bit systems, where growing
// the file means mapping it again, nothing is written at all. Close it promptly.
type View struct {
	views *viewSet
	table *Table
	mark  Mark

	mu sync.Mutex
	reader
	layers
	closed bool
}

// View returns the committed state, as it is now.
func (t *Table) View() (*View, error) {
	v, err := t.store.views.add()
	if err != nil {
		return nil, err
	}
	if err := v.capture(t); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

func (v *View) capture(t *Table) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if v.closed || t.dead.Load() {
		return t.errDead()
	}
	if err := v.open(t.store.file.Load(), t.bucket); err != nil {
		return err
	}
	v.file.users.Add(1)
	v.table, v.cursor.onPage = t, checkNewPages()
	v.mark, v.active, v.frozen = t.mark, t.active.clone(), t.frozen.clone()
	v.active.revert(t.undos)
	return nil
}

// Mark returns the mark of the Commit that the view shows.
func (v *View) Mark() Mark { return v.mark }

// Each calls fn for every record, ordered by space and key, and stops at the
// first error. The value must not be changed, and may be kept.
func (v *View) Each(fn func(space Space, key string, value []byte) error) error {
	return v.EachIntact(fn, func(err error) error { return err })
}

// EachIntact is Each, but passes over a damaged value if damaged, which is given
// the error that names its key, returns nil.
func (v *View) EachIntact(fn func(space Space, key string, value []byte) error, damaged func(error) error) error {
	var batch []entry
	for i := range math.MaxUint8 + 1 {
		for space, start, more := Space(i), "", true; more; {
			var err error
			batch, start, err = v.read(space, start, batch[:0])
			for _, e := range batch {
				if err := fn(space, e.key, e.value); err != nil {
					return err
				}
			}
			more = start != ""
			if bad, ok := errors.AsType[valueError](err); ok {
				start, more, err = bad.key+"\x00", true, damaged(err)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// read appends the next records to batch, and says where those after them start. Each calls
// fn between batches with nothing locked, so Close never waits for a consumer.
func (v *View) read(space Space, start string, batch []entry) (_ []entry, next string, err error) {
	s := v.table.store
	defer s.readers.putBack(s.readers.borrow()) // Only to count against the bound on readers: a view has its own transaction.
	s.opts.Hooks.Reading()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, "", errViewClosed
	}
	span := &Span{space: space}
	span.err = v.fill(span, start, batchRows, batchBytes)
	next, err = v.merge(span, start, func(key string, value []byte) bool {
		batch = append(batch, entry{key: key, value: value})
		return true
	})
	return batch, next, v.table.noteDamage(err)
}

var errViewClosed = fmt.Errorf("%w: the view has ended", fault.ErrClosed)

// Close releases the view. It may be called again, and during Each.
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if f := v.file; f != nil {
		v.release()
		// If this closes the file, compaction has already replaced it.
		_ = f.leave()
	}
	v.layers, v.closed = layers{}, true
	v.views.remove(v)
}

// A viewSet knows the open views. bbolt makes a remap wait for every reader,
// and new readers wait for the remap: a backup that holds one view and opens
// the next would never finish. So a commit that might remap excludes views.
type viewSet struct {
	mu       sync.Mutex
	changed  sync.Cond
	open     map[*View]struct{}
	excluded bool
	closed   bool
}

func newViewSet() *viewSet {
	s := &viewSet{open: map[*View]struct{}{}}
	s.changed.L = &s.mu
	return s
}

func (s *viewSet) add() (*View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.excluded && !s.closed {
		s.changed.Wait()
	}
	if s.closed {
		return nil, fault.ErrClosed
	}
	v := &View{views: s}
	s.open[v] = struct{}{}
	return v, nil
}

func (s *viewSet) remove(v *View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, v)
	s.changed.Broadcast()
}

// exclude waits until no view is open, and holds new ones back until admit.
func (s *viewSet) exclude() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.open) > 0 {
		s.changed.Wait()
	}
	s.excluded = true
}

func (s *viewSet) admit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.excluded = false
	s.changed.Broadcast()
}

// close ends every view and refuses new ones.
func (s *viewSet) close() {
	s.mu.Lock()
	s.closed = true
	open := slices.Collect(maps.Keys(s.open))
	s.changed.Broadcast()
	s.mu.Unlock()
	for _, v := range open {
		v.Close()
	}
}
