package wal

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

// Damaged describes a log that cannot be trusted, and what to do about it.
func Damaged(path string, cause error) error {
	return fmt.Errorf("%w: log %s: %w; if other members hold the data, empty this node's directory and let it join again, otherwise restore a backup",
		fault.ErrCorrupt, path, cause)
}

// An inventory is what reading a log found.
type inventory struct {
	states   States
	live     []segment // Oldest first. Empty if there is no log.
	needless []uint64  // Segments that were cut, or never used.
	last     contents  // Of the last live segment.
	sequence uint64    // Of the last batch.
	bytes    int       // In all batches.
}

// Read returns what the log in dir holds, or nil if there is no log. It changes
// nothing.
func Read(dir string) (States, error) {
	s, err := folder{dir, vfs.OS{}}.inventory()
	return s.states, err
}

// inventory reads from the newest segment back, because the last batch says which
// segments count.
func (f folder) inventory() (inventory, error) {
	var s inventory
	numbers, err := f.list()
	if err != nil || len(numbers) == 0 {
		return s, err
	}
	var batches []batch
	oldest := uint64(1)
	for i, number := range slices.Backward(numbers) {
		if number < oldest {
			s.needless = append(s.needless, number)
			continue
		}
		data, err := f.fs.ReadFile(f.path(number))
		if err != nil {
			return inventory{}, err
		}
		c, err := parseSegment(data)
		if err != nil {
			return inventory{}, Damaged(f.path(number), err)
		}
		if len(s.live) == 0 {
			if len(c.batches) > 0 {
				oldest = c.batches[len(c.batches)-1].oldest
			} else if i > 0 {
				s.needless = append(s.needless, number)
				continue
			}
			s.last = c
		}
		s.live = slices.Insert(s.live, 0, segment{number, c.segmentSeal, len(data)})
		batches = slices.Concat(c.batches, batches)
		s.bytes += c.end
	}
	if newest := s.live[len(s.live)-1].number; uint64(len(s.live)) != newest-oldest+1 {
		return inventory{}, Damaged(f.dir, fmt.Errorf("some of the segments %x to %x are missing", oldest, newest))
	}
	s.states = States{}
	for i, b := range batches {
		if i > 0 && b.sequence != s.sequence+1 {
			return inventory{}, Damaged(f.dir, fmt.Errorf("batch %d is bad or missing", s.sequence+1))
		}
		if err := s.states.replay(b.body); err != nil {
			return inventory{}, Damaged(f.dir, fmt.Errorf("batch %d: %w", b.sequence, err))
		}
		s.sequence = b.sequence
	}
	return s, nil
}

// remove deletes segments. They need not stay deleted after a crash.
func (f folder) remove(numbers ...uint64) error {
	for _, number := range numbers {
		if err := f.fs.Remove(f.path(number)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}
