package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// copyStepBytes is how much is copied while the flusher waits its turn.
const copyStepBytes = 2 << 20

// A compaction copies the file in key order, a step at a time, between commits.
// Every commit meanwhile is repeated in the copy, so when the last step is done
// the two are equal and there is nothing to catch up with. Its fields need
// writeMu.
type compaction struct {
	to     *file
	bucket string // The buckets before this one are copied,
	key    []byte // as are its keys before this one.
	done   bool
	err    error // It ends the compaction, but not the store.
}

// Compact gives the file's free space back, while reads and writes go on. It
// needs room for a second copy of the live data. Open views keep the old file's
// blocks until they close.
func (s *Store) Compact(ctx context.Context) error {
	select {
	case s.compacting <- struct{}{}:
		defer func() { <-s.compacting }()
	case <-s.ctx.Done():
		return fault.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.Flush(ctx); err != nil {
		return err
	}
	usage := s.Usage()
	if err := s.roomToCopy(int64(usage.FileBytes - usage.FreeBytes)); err != nil {
		return err
	}
	to, err := s.createTemp(s.mapBytes)
	if err != nil {
		return fmt.Errorf("compact: %w", explain(err))
	}
	c := &compaction{to: to}
	err = s.runCompaction(ctx, c)

	s.writeMu.Lock()
	s.copy = nil
	s.writeMu.Unlock()
	if c.to != nil {
		err = errors.Join(err, c.to.leave())
		if s.writable() == nil {
			err = errors.Join(err, s.removeTemp())
		}
	}
	s.measureDisk()
	if err != nil {
		return fmt.Errorf("compact: %w", explain(err))
	}
	return nil
}

// roomToCopy refuses to take the space that the log and the flusher need.
func (s *Store) roomToCopy(bytes int64) error {
	s.measureDisk()
	if need, free := bytes+s.reserve.Load()/4, s.diskFree.Load(); free < need {
		return fmt.Errorf("%w: compacting needs %d free bytes in %s, and there are %d; delete some keys or free some space",
			fault.ErrNoSpace, need, s.opts.Dir, free)
	}
	return nil
}

func (s *Store) runCompaction(ctx context.Context, c *compaction) error {
	var failed error
	for done := false; !done; {
		if s.ctx.Err() != nil {
			return fault.ErrClosed
		}
		if err := errors.Join(ctx.Err(), s.roomToCopy(0)); err != nil {
			return err
		}
		err := s.write(func() error {
			if err := s.opts.Hooks.At("compact/copy"); err != nil {
				return err
			}
			s.copy = c
			c.step(s.file.Load(), s.abandoned)
			done, failed = c.done, c.err
			return nil
		})
		if err != nil || failed != nil {
			return errors.Join(err, failed)
		}
		// Syncing as we go leaves little for the swap, which holds up flushes.
		if err := c.to.handle.Sync(); err != nil {
			return err
		}
	}
	var old *file
	err := s.write(func() (err error) {
		c.mirror(nil) // So that both meta pages have all of the copy; see repeatCommit.
		if failed = errors.Join(c.err, c.to.handle.Sync()); failed == nil {
			old, err = s.swap(c)
		}
		return err
	})
	if old != nil {
		// Freeing a large file's blocks is slow, so no lock is held.
		err = errors.Join(err, old.leave())
	}
	return errors.Join(err, failed)
}

// step copies the next records, as they are: a damaged one stays damaged.
func (c *compaction) step(from *file, skip map[string]bool) {
	if c.err != nil {
		return
	}
	c.err = from.view(func(src *txn) error {
		return c.to.update(minGrowth, func(dst *txn) error {
			budget := copyStepBytes
			for _, name := range src.buckets() {
				if name < c.bucket || skip[name] {
					continue
				}
				if name != c.bucket {
					c.bucket, c.key = name, nil
				}
				if err := c.copyBucket(src, dst, &budget); err != nil || c.key != nil {
					return err
				}
			}
			c.done = true
			return nil
		})
	})
}

// copyBucket goes on with the current bucket. It leaves key nil at the end.
func (c *compaction) copyBucket(src, dst *txn, budget *int) error {
	to, err := dst.CreateBucketIfNotExists([]byte(c.bucket))
	if err != nil {
		return err
	}
	to.FillPercent = denseFill
	from := src.cursor(c.bucket)
	k, v, err := from.seek(c.key)
	for ; k != nil; k, v, err = from.next() {
		if *budget <= 0 {
			c.key = slices.Clone(k)
			return nil
		}
		*budget -= len(k) + len(v) + entryOverhead/4
		if err := to.Put(k, v); err != nil {
			return err
		}
	}
	c.key = nil
	return err
}

// mirror repeats a commit in the buckets that the copy has reached. A nil
// compaction does nothing.
func (c *compaction) mirror(bucketChanges []bucketChange) {
	if c == nil || c.err != nil {
		return
	}
	c.err = c.to.apply(minGrowth, slices.DeleteFunc(slices.Clone(bucketChanges), func(e bucketChange) bool {
		return !c.done && e.bucket > c.bucket
	}))
}

// swap puts the finished, synced copy in the file's place. It returns the old
// file if the caller is to leave it.
func (s *Store) swap(c *compaction) (old *file, err error) {
	if err := s.opts.Hooks.At("compact/before-swap"); err != nil {
		return nil, err
	}
	to := c.to
	s.copy = nil
	defer s.readers.pause()()
	if s.file.Load().roomy.Load() {
		if err := s.promoteTemp(); err != nil {
			return nil, err
		}
		to.db.NoSync, to.db.NoGrowSync = false, false
		old, c.to = s.file.Swap(to), nil
	} else {
		c.to = nil
		if err := s.swapClosed(to); err != nil {
			return nil, err
		}
	}
	clear(s.abandoned)
	s.hasDebris.Store(false)
	s.afterFileChange()
	return old, s.opts.Hooks.At("compact/after-swap")
}

// swapClosed swaps with both files closed, as Windows demands. Views are
// already excluded, and reads wait.
func (s *Store) swapClosed(to *file) error {
	if err := to.leave(); err != nil {
		return err
	}
	if err := s.file.Load().leave(); err != nil {
		return err
	}
	if err := s.promoteTemp(); err != nil {
		return err
	}
	f, err := openFile(s.path(fileName), false, s.mapBytes)
	if err == nil {
		s.file.Store(f)
	}
	return err
}
