package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

const (
	// flushDelay bounds how long a write stays only in the buffer and the log. The
	// longer it is, the more writes of one key share a write to bbolt.
	flushDelay = 5 * time.Second
	// maxCommitWrites bounds a commit of several tables. Each scattered write
	// holds a page in memory until then, and needs a free one in the file.
	maxCommitWrites = 8192
)

// Flush returns when everything committed so far is synced. If a table is Stuck, it
// syncs the others and returns that table's damage.
func (s *Store) Flush(ctx context.Context) error {
	if err := s.writable(); err != nil {
		return err
	}
	done := make(chan error, 1)
	select {
	case s.requests <- done:
	case <-s.ctx.Done():
		return fault.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ReadOnly reports whether writes stay in memory, so that there is no flushing.
func (s *Store) ReadOnly() bool { return s.opts.ReadOnly }

// Full reports that the buffer is past its bound, or can no longer be flushed.
// The caller should stop writing until Flushed. It takes no lock.
func (s *Store) Full() bool {
	return !s.opts.ReadOnly && (s.buffered.Load() >= 2*s.flushAt.Load() || s.failure.Load() != nil)
}

// Flushed is signalled whenever the buffer has shrunk or a durable mark has
// moved. It is for one consumer.
func (s *Store) Flushed() <-chan struct{} { return s.flushed }

// Flushes returns the number of the last flush that has begun, and of the last that
// has synced all that was committed when it began, except in tables that are Stuck.
// It takes no lock.
func (s *Store) Flushes() (begun, ended uint64) { return s.begun.Load(), s.ended.Load() }

func (s *Store) runFlusher() {
	spaceCheck := time.NewTicker(spaceInterval)
	defer spaceCheck.Stop()
	var due <-chan time.Time // Nil while nothing waits to be flushed.
	for {
		var done chan error
		select {
		case <-s.ctx.Done():
			return
		case <-spaceCheck.C:
			s.measureDisk()
			continue
		case <-s.wake:
			if due == nil {
				due = time.After(flushDelay)
			}
			if s.buffered.Load() < s.flushAt.Load() {
				continue
			}
		case <-due:
		case done = <-s.requests:
		}
		// A table that this flush leaves dirty has signalled wake since.
		due = nil
		err := s.flush()
		if done != nil {
			done <- err
		}
	}
}

// flush writes out every dirty table, in as few commits as memory allows.
func (s *Store) flush() error {
	number := s.begun.Add(1)
	for tables := s.Tables(); len(tables) > 0; {
		err := s.write(func() (err error) {
			tables, err = s.flushSome(tables)
			return err
		})
		if err != nil {
			return err
		}
	}
	s.ended.Store(number)
	return s.firstStuck()
}

// A batch is the writes that one table has set aside for a flush.
type batch struct {
	table  *Table
	writes []write
	mark   Mark
}

// flushSome writes the first few tables in one commit, and returns the rest.
func (s *Store) flushSome(tables []*Table) ([]*Table, error) {
	var batches []batch
	limit := min(maxCommitWrites, int(s.reserve.Load()/(4*pageBytes)))
	for writes := 0; len(tables) > 0; tables = tables[1:] {
		t := tables[0]
		if writes > 0 && writes+t.waiting() > limit {
			break
		}
		if frozen, mark, dirty := t.freeze(); dirty {
			batches = append(batches, batch{t, frozen.sorted(), mark})
			writes += frozen.len()
		}
	}
	for len(batches) > 0 {
		err := s.commitBatches(batches)
		bad, _ := errors.AsType[bucketError](err)
		i := slices.IndexFunc(batches, func(b batch) bool { return b.table.bucket == bad.bucket })
		if i < 0 {
			return tables, err
		}
		batches[i].table.markStuck(err)
		batches = slices.Delete(batches, i, i+1)
	}
	return tables, nil
}

func (s *Store) commitBatches(batches []batch) error {
	var bucketChanges []bucketChange
	var listings []write
	for _, b := range batches {
		bucketChanges = append(bucketChanges, bucketChange{bucket: b.table.bucket, writes: b.writes})
		listings = append(listings, b.table.listing(b.mark))
	}
	pagesBefore := s.file.Load().pagesWritten()
	if err := s.commitAt("flush", append(bucketChanges, bucketChange{bucket: nodeBucket, writes: listings})); err != nil {
		return err
	}
	var cost int64
	for _, b := range batches {
		cost += b.table.dropFrozen(b.mark)
	}
	s.measureScatter(cost, s.file.Load().pagesWritten()-pagesBefore)
	signal(s.flushed)
	return nil
}

// listing is the write that names t as its nest's table, applied up to m.
func (t *Table) listing(m Mark) write {
	return write{catalogSpace, &entry{key: catalogKey(t.nest), value: catalogValue(t.id, m), state: present}}
}
