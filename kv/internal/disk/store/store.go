package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

// A Store is a directory's tables. Its methods are safe for concurrent use.
type Store struct {
	opts      Options
	mapBytes  int64
	lock      *os.File
	file      atomic.Pointer[file]
	node      *Table                   // The node bucket. It buffers nothing.
	tables    atomic.Pointer[[]*Table] // By nest. Replaced whole, under writeMu.
	views     *viewSet
	readers   *readerPool
	lastID    atomic.Uint64
	hasDebris atomic.Bool           // Says, with no lock, that abandoned is not empty.
	failure   atomic.Pointer[error] // Why nothing more may be written.

	// writeMu serialises changes to the file. It is taken before a View's or
	// a Table's mutex.
	writeMu    vfs.Lock
	copy       *compaction     // Receives every commit too, if not nil.
	abandoned  map[string]bool // Unwanted buckets too damaged to delete.
	unrepeated bool            // Only one of bbolt's two meta pages has the last commit.

	buffered atomic.Int64 // The cost of all committed writes not yet in the file.
	staged   atomic.Int64 // The cost of what all stagings hold in memory.
	space

	wake        chan struct{}
	requests    chan chan error
	damageFound chan struct{}
	flushed     chan struct{}
	begun       atomic.Uint64 // See Flushes.
	ended       atomic.Uint64
	compacting  chan struct{} // Holds a token while Compact runs.

	ctx       context.Context // Ends when closing begins.
	cancel    context.CancelFunc
	flusher   sync.WaitGroup
	closeOnce sync.Once
	closeErr  error
}

var errReadOnly = fmt.Errorf("%w: the store is open read-only", fault.ErrInvalid)

// Tables returns every table, ordered by nest.
func (s *Store) Tables() []*Table { return slices.Clone(*s.tables.Load()) }

// Meta returns what SetMeta stored under name, or nil.
func (s *Store) Meta(name string) ([]byte, error) {
	value, _, err := s.node.Get(metaSpace, name)
	return value, err
}

// SetMeta stores a value that belongs to the node, and syncs it.
func (s *Store) SetMeta(name string, value []byte) error {
	if err := checkSize(name, value); err != nil {
		return err
	}
	return s.write(func() error {
		w := write{metaSpace, &entry{key: name, value: bytes.Clone(value), state: present}}
		return s.commitTwice("meta", []bucketChange{{bucket: nodeBucket, writes: []write{w}}})
	})
}

func checkSize(key string, value []byte) error {
	if len(key) > maxKeyBytes || len(value) > maxValueBytes {
		return fmt.Errorf("%w: a record has a key of %d bytes and a value of %d; the limits are %d and %d",
			fault.ErrTooLarge, len(key), len(value), maxKeyBytes, maxValueBytes)
	}
	return nil
}

// writable says why nothing may be written, if that is so.
func (s *Store) writable() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	if s.opts.ReadOnly {
		return errReadOnly
	}
	return nil
}

// write runs fn as the only writer. An error from fn stops the store.
func (s *Store) write(fn func() error) error {
	first, err := s.writeLocked(fn)
	if first && s.opts.Fatal != nil {
		s.opts.Fatal(err)
	}
	return err
}

func (s *Store) writeLocked(fn func() error) (firstFailure bool, err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.writable() == nil && !s.file.Load().roomy.Load() {
		s.views.exclude()
		defer s.views.admit()
	}
	if err := s.writable(); err != nil {
		return false, err
	}
	if err := fn(); err != nil {
		err = fmt.Errorf("write %s: %w", s.path(fileName), explain(err))
		return s.failure.CompareAndSwap(nil, &err), err
	}
	return false, nil
}

// commitAt is commit, with the crash points area/before-commit and area/after-commit around it.
func (s *Store) commitAt(area string, bucketChanges []bucketChange) error {
	if err := s.opts.Hooks.At(area + "/before-commit"); err != nil {
		return err
	}
	if err := s.commit(bucketChanges); err != nil {
		return err
	}
	return s.opts.Hooks.At(area + "/after-commit")
}

// commitTwice is commitAt followed by repeatCommit. It is for changes that the caller's log
// could not bring back if bbolt fell back to the commit before.
func (s *Store) commitTwice(area string, bucketChanges []bucketChange) error {
	if err := s.commitAt(area, bucketChanges); err != nil {
		return err
	}
	return s.repeatCommit()
}

// repeatCommit puts the last commit in bbolt's other meta page too. If one of the two
// is damaged, bbolt opens the other without a word. It needs writeMu.
func (s *Store) repeatCommit() error {
	if !s.unrepeated {
		return nil
	}
	err := s.commit(nil)
	s.unrepeated = false
	return err
}

// commit makes edits durable and visible to reads. It needs writeMu.
func (s *Store) commit(bucketChanges []bucketChange) error {
	// Even an up-to-date reader keeps the last commit's freed pages from reuse.
	s.readers.expire()
	if err := s.file.Load().apply(s.maxGrowth(), bucketChanges); err != nil {
		return err
	}
	s.unrepeated = true
	s.copy.mirror(bucketChanges)
	s.afterFileChange()
	return nil
}

// afterFileChange measures the file, and ends the readers' transactions, which show its old contents.
func (s *Store) afterFileChange() {
	s.measureFile()
	s.readers.expire()
}

// removeBuckets deletes buckets that no table uses. It needs writeMu. One with
// a bad page cannot be deleted, and is left for Compact to shed: replacing a
// damaged table must not stop the node.
func (s *Store) removeBuckets(names []string) error {
	for _, name := range names {
		e := bucketChange{bucket: name, remove: true}
		err := s.file.Load().apply(s.maxGrowth(), []bucketChange{e})
		if _, damaged := errors.AsType[bucketError](err); err != nil && !damaged {
			return err
		}
		if err != nil {
			s.abandoned[name] = true
			s.hasDebris.Store(true)
			s.opts.Logger.Warn("a damaged table is no longer used, and keeps its space until the file is compacted", "error", err)
		}
		s.copy.mirror([]bucketChange{e})
		s.afterFileChange()
	}
	return nil
}

// Close ends any open views, flushes what is committed, and unlocks the
// directory.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		s.cancel()
		s.views.close()
		s.flusher.Wait()
		s.compacting <- struct{}{}
		err := s.flush()
		if err == nil {
			err = s.write(s.repeatCommit)
		}
		if !s.opts.ReadOnly && !errors.Is(err, fault.ErrClosed) {
			s.closeErr = err
		}
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		s.failure.Store(new(fault.ErrClosed))
		s.closeErr = errors.Join(s.closeErr, s.releaseFiles())
	})
	return s.closeErr
}

// Abort closes the store without flushing, as a crash would.
func (s *Store) Abort() {
	s.failure.CompareAndSwap(nil, new(fault.ErrClosed))
	_ = s.Close()
}

func (s *Store) releaseFiles() (err error) {
	defer s.readers.pause()()
	for _, t := range append(s.Tables(), s.node) {
		t.kill()
	}
	if f := s.file.Load(); f != nil {
		err = f.leave()
	}
	if s.lock != nil {
		unlockFile(s.lock)
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

// signal wakes the reader of a channel of capacity 1.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
