package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

const (
	// bufferBytesPerPage sets how many pages bbolt may remember, for a write buffer
	// of a given size. Each costs about 35 bytes, so by default they take 2 MiB.
	bufferBytesPerPage = 512
	// busyFactor raises that limit while writes keep coming. After a renewal each
	// page is mapped again on first use, which slows them.
	busyFactor = 4
)

// worn reports that bbolt may remember too many pages.
func (s *Store) worn() bool {
	limit := int64(cmp.Or(s.opts.Knobs.FlushBytes, defaultFlushBytes) / bufferBytesPerPage)
	if s.buffered.Load() > 0 {
		limit *= busyFactor
	}
	return min(s.file.Load().pagesWritten(), int64(s.Usage().FileBytes/pageBytes)) >= limit
}

// renew keeps the heap from growing with the file. bbolt remembers which commit
// took each reused page, and forgets only when it is closed; so from time to time
// a new bbolt takes the open file over. Reads do not wait for that. It needs
// writeMu, and follows a commit, so that all that it reads has just been written.
func (s *Store) renew() error {
	old := s.file.Load()
	if !s.worn() || s.noRenewal || !old.roomy.Load() || s.ctx.Err() != nil {
		return nil
	}
	// The new bbolt would not know which pages a view still needs.
	if !s.views.ifEmpty(func() {}) {
		return nil
	}
	fresh, err := old.twin()
	if err != nil {
		s.noRenewal = true
		s.opts.Logger.Warn("the data file could not be opened afresh; memory will grow slowly with its size until a restart", "error", err)
		// A bbolt that fails to open unlocks the file.
		if err := relockFile(old.handle); err != nil {
			return fmt.Errorf("%w: another program has taken its lock (%w)", fault.ErrInUse, err)
		}
		return nil
	}
	if err := s.opts.Knobs.At("renew/before-swap"); err != nil || !s.views.ifEmpty(func() { s.file.Store(fresh) }) {
		fresh.retire()
		return err
	}
	s.settle()
	old.retire()
	return nil
}

// twin starts a second bbolt on f's file. Only one of the two may write again.
func (f *file) twin() (*file, error) {
	err := f.view(func(tx *bbolt.Tx) error {
		p, err := f.pages(tx)
		if err != nil {
			return err
		}
		return p.checkFreelist()
	})
	if err != nil {
		return nil, err
	}
	t := &file{mapped: f.mapped, looped: f.looped}
	// The path may name another file by now, and opening it would need the lock.
	err = t.start(f.handle.Name(), false, func(string, int, fs.FileMode) (*os.File, error) { return duplicate(f.handle) })
	if errors.Is(err, fault.ErrCorrupt) {
		_ = t.handle.Close() // After a panic bbolt has not.
	}
	return t, err
}

// retire closes one of two twins, and leaves the file locked for the other. With
// its handle gone first bbolt cannot unlock, and says so. Nothing is unsynced.
func (f *file) retire() {
	_ = f.handle.Close()
	if !f.wedged.Load() {
		_ = f.db.Close()
	}
}
