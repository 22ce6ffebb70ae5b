package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

const (
	// commitSlack is more than one commit can add to the file, apart from its copies of existing pages.
	commitSlack = 2 << 30
	minGrowth   = 128 << 10
)

// A file is an open bbolt database that survives damage.
type file struct {
	db     *bbolt.DB
	handle *os.File // bbolt's own, for reading pages without the mapping.
	mapped int64
	// disputed has the pages that two branches name, and checked those that have passed
	// checkPage. Both are set by Open, and empty for a file that this process has written.
	disputed pageSet
	checked  checkedPages
	// roomy says that the next commit cannot outgrow the mapping, and so will
	// not wait for readers.
	roomy atomic.Bool
	users atomic.Int32 // The store and its views. The last to leave closes it.

	beginMu sync.Mutex
	latest  *pageMap // Needs beginMu.
	// wedged says that bbolt panicked while it held one of its locks, and must
	// not be called again.
	wedged atomic.Bool
}

// openFile opens or creates path, reserving about mapBytes of address space.
func openFile(path string, readOnly bool, mapBytes int64) (*file, error) {
	if info, err := os.Stat(path); err == nil && mapBytes > 0 {
		mapBytes = min(max(mapBytes, 4*info.Size()), math.MaxInt)
	}
	f := &file{mapped: mapBytes}
	err := f.start(path, readOnly)
	var errno syscall.Errno
	switch {
	case err == nil:
		return f, nil
	case errors.Is(err, fault.ErrCorrupt):
		unlockFile(f.handle)
		return nil, errors.Join(err, f.handle.Close())
	case errors.Is(err, syscall.ENOMEM) && mapBytes > 0:
		return openFile(path, readOnly, 0) // The address space is limited.
	case errors.Is(err, berrors.ErrTimeout):
		return nil, fmt.Errorf("%w: another program has %s open", fault.ErrInUse, path)
	case errors.As(err, &errno):
		return nil, err
	}
	return nil, corruptf("its header is damaged, or it is not PogoKV's file (%v)", err)
}

// start runs bbolt on path, and notes the handle that bbolt opens.
func (f *file) start(path string, readOnly bool) error {
	f.users.Store(1)
	return catchDamage(func() (err error) {
		f.db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			ReadOnly:        readOnly,
			Timeout:         time.Millisecond,
			PageSize:        pageBytes,
			InitialMmapSize: int(f.mapped),
			FreelistType:    bbolt.FreelistMapType,
			OpenFile: func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
				f.handle, err = os.OpenFile(name, flag, mode)
				return f.handle, err
			},
		})
		if err == nil {
			f.db.AllocSize = minGrowth
		}
		return err
	})
}

// pagesWritten counts the pages of all commits since bbolt was started.
func (f *file) pagesWritten() int64 {
	stats := f.db.Stats()
	return stats.TxStats.GetPageCount()
}

// leave counts one user of the file less, and closes the file after the last.
func (f *file) leave() error {
	if f.users.Add(-1) > 0 {
		return nil
	}
	// A leaked mapping, or a child between fork and exec, would keep the lock.
	unlockFile(f.handle)
	if f.wedged.Load() {
		return f.handle.Close()
	}
	return f.db.Close()
}

func (f *file) begin(writable bool) (t *txn, err error) {
	f.beginMu.Lock()
	defer f.beginMu.Unlock()
	if f.wedged.Load() {
		return nil, corruptf("its header can no longer be read")
	}
	var tx *bbolt.Tx
	err = catchDamage(func() (err error) {
		tx, err = f.db.Begin(writable)
		return err
	})
	if err != nil {
		if errors.Is(err, fault.ErrCorrupt) {
			f.wedged.Store(true)
		}
		return nil, err
	}
	err = catchDamage(func() (err error) {
		t, err = f.attach(tx)
		return err
	})
	if err != nil {
		f.end(&txn{Tx: tx})
	}
	return t, err
}

// end abandons tx, unless it has already ended.
func (f *file) end(tx *txn) {
	if !f.wedged.Load() && errors.Is(catchDamage(tx.Rollback), fault.ErrCorrupt) {
		f.wedged.Store(true)
	}
}

// view runs fn in a read transaction.
func (f *file) view(fn func(*txn) error) error {
	tx, err := f.begin(false)
	if err != nil {
		return err
	}
	defer f.end(tx)
	return catchDamage(func() error { return fn(tx) })
}

// update runs fn in a write transaction, and commits it if fn succeeds. A file
// that must grow takes an eighth more than it needs, up to maxGrowth.
func (f *file) update(maxGrowth int64, fn func(*txn) error) error {
	tx, err := f.begin(true)
	if err != nil {
		return err
	}
	defer f.end(tx)
	return catchDamage(func() error {
		if err := tx.checkShared(); err != nil {
			return err
		}
		if err := fn(tx); err != nil {
			return err
		}
		f.db.AllocSize = int(min(max(tx.Size()/8, minGrowth), maxGrowth))
		return tx.Commit()
	})
}

// explain marks err as ErrNoSpace if that is its cause. bbolt flattens some
// causes to text.
func explain(err error) error {
	if err == nil || errors.Is(err, fault.ErrNoSpace) || errors.Is(err, fault.ErrCorrupt) {
		return err
	}
	for _, full := range diskFullErrors() {
		if errors.Is(err, full) || strings.HasSuffix(err.Error(), full.Error()) {
			return fmt.Errorf("%w: %w; free some space and start again", fault.ErrNoSpace, err)
		}
	}
	return err
}
