package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

// Options says where and how a store runs. Only Dir is required.
type Options struct {
	Dir    string
	Logger *slog.Logger
	Hooks  *hooks.Hooks
	Memory budget.Limit
	// Fatal is called once if a commit fails, after which nothing more is
	// written. It runs on the goroutine that was writing, so it must not call
	// Close or Abort, nor wait for anything that does.
	Fatal func(error)
	// ReadOnly changes nothing on disk. Tables still take writes, in memory.
	ReadOnly bool
}

// Open locks o.Dir and opens the store in it, creating both if need be.
func Open(o Options) (*Store, error) { return open(o, initialMapBytes) }

func open(o Options, mapBytes int64) (*Store, error) {
	if o.Dir == "" {
		return nil, fmt.Errorf("%w: a data directory is required", fault.ErrInvalid)
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Hooks == nil {
		o.Hooks = &hooks.Hooks{}
	}
	s := &Store{
		writeMu: vfs.NewLock(),
		opts:    o, mapBytes: mapBytes, views: newViewSet(), readers: newReaderPool(), abandoned: map[string]bool{},
		wake: make(chan struct{}, 1), flushed: make(chan struct{}, 1), damageFound: make(chan struct{}, 1),
		requests: make(chan chan error), compacting: make(chan struct{}, 1),
	}
	s.node = &Table{store: s, bucket: nodeBucket}
	s.node.durable.Store(new(Mark))
	s.tables.Store(new([]*Table))
	if err := s.load(); err != nil {
		if errors.Is(err, fault.ErrCorrupt) {
			err = fmt.Errorf("%w; restore a backup, or, if other members hold the data, move the directory aside and join again", err)
		}
		return nil, errors.Join(fmt.Errorf("open %s: %w", o.Dir, explain(err)), s.releaseFiles())
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if !o.ReadOnly {
		s.flusher.Go(s.runFlusher)
	}
	return s, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.opts.Dir, name) }

func (s *Store) load() (err error) {
	// The host may change its working directory later.
	if s.opts.Dir, err = filepath.Abs(s.opts.Dir); err != nil {
		return err
	}
	if !s.opts.ReadOnly {
		if err := makeDir(s.opts.Dir); err != nil {
			return err
		}
	}
	if s.lock, err = lockDir(s.opts.Dir, s.opts.ReadOnly); err != nil {
		return err
	}
	switch info, err := os.Stat(s.path(fileName)); {
	case errors.Is(err, fs.ErrNotExist):
		if err := s.create(); err != nil {
			return err
		}
	case err != nil:
		return err
	case info.Size() < 4*pageBytes:
		return corruptf("it was cut to %d bytes, or it is not PogoKV's file", info.Size())
	}
	if err := probe(s.path(fileName), s.opts.ReadOnly); err != nil {
		return err
	}
	f, err := openFile(s.path(fileName), s.opts.ReadOnly, s.mapBytes)
	if err != nil {
		return err
	}
	if err := f.findDisputed(); err != nil {
		return errors.Join(err, f.leave())
	}
	s.file.Store(f)
	leftovers, err := s.loadTables()
	if err != nil {
		return err
	}
	s.afterFileChange()
	if s.opts.ReadOnly {
		return nil
	}
	// A killed process may have left a commit, or a compaction's rename, in the
	// kernel's cache only. What we have just read is about to be called durable.
	if err := errors.Join(s.removeTemp(), f.rewriteMeta(), syncDir(s.opts.Dir)); err != nil {
		return err
	}
	if err := s.raiseFormat(); err != nil {
		return err
	}
	return s.removeBuckets(leftovers)
}

// raiseFormat gives a file of the first format the current one, before anything else is
// written. The first release then refuses the directory, whose new rows and entries it would misread.
func (s *Store) raiseFormat() error {
	f, current := s.file.Load(), false
	err := f.view(func(tx *txn) error {
		_, v, err := tx.cursor(formatBucket).seek([]byte(formatKey))
		current = string(v) == formatVersion
		return err
	})
	if err != nil || current {
		return err
	}
	err = f.update(s.maxGrowth(), func(tx *txn) error {
		return tx.Bucket([]byte(formatBucket)).Put([]byte(formatKey), []byte(formatVersion))
	})
	if err != nil {
		return err
	}
	s.unrepeated = true
	return s.repeatCommit()
}

// rewriteMeta writes bbolt's meta pages again, and syncs the file. After a sync that
// failed, Linux keeps the pages in its cache as if they were on disk, and no later
// sync writes them. bbolt writes a meta page only when all other pages are synced.
func (f *file) rewriteMeta() error {
	meta := make([]byte, 2*pageBytes)
	if _, err := f.handle.ReadAt(meta, 0); err != nil {
		return err
	}
	if _, err := f.handle.WriteAt(meta, 0); err != nil {
		return err
	}
	return f.handle.Sync()
}

// makeDir creates dir and its parents so that they survive a loss of power.
func makeDir(dir string) error {
	switch info, err := os.Stat(dir); {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%w: %s is not a directory", fault.ErrInvalid, dir)
	case !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir:
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

func (s *Store) removeTemp() error {
	if err := os.Remove(s.path(tempName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// create makes an empty file, which takes its name only once it is whole.
func (s *Store) create() error {
	if logs, _ := os.ReadDir(s.path("log")); len(logs) > 0 {
		return corruptf("the file is missing, though log/ shows that the directory was in use")
	}
	if s.opts.ReadOnly {
		return fmt.Errorf("%w: the directory holds no database (%s: %w)", fault.ErrInvalid, fileName, fs.ErrNotExist)
	}
	f, err := s.createTemp(0)
	if err != nil {
		return err
	}
	if err := errors.Join(f.handle.Sync(), f.leave()); err != nil {
		return err
	}
	return s.promoteTemp()
}

// createTemp starts an empty file under the temporary name. Its commits are
// not synced.
func (s *Store) createTemp(mapBytes int64) (*file, error) {
	if err := s.removeTemp(); err != nil {
		return nil, err
	}
	f, err := openFile(s.path(tempName), false, mapBytes)
	if err != nil {
		return nil, errors.Join(err, s.removeTemp())
	}
	f.db.NoSync, f.db.NoGrowSync = true, true
	err = f.update(minGrowth, func(tx *txn) error {
		b, err := tx.CreateBucket([]byte(formatBucket))
		if err != nil {
			return err
		}
		return errors.Join(b.Put([]byte(formatKey), []byte(formatVersion)), bucketChange{bucket: nodeBucket}.apply(tx))
	})
	if err != nil {
		return nil, errors.Join(err, f.leave(), s.removeTemp())
	}
	return f, nil
}

func (s *Store) promoteTemp() error {
	if err := vfs.InheritOwner(s.path(tempName)); err != nil {
		return err
	}
	if err := os.Rename(s.path(tempName), s.path(fileName)); err != nil {
		return err
	}
	return syncDir(s.opts.Dir)
}

// probe refuses a file that is cut, foreign or of another format, before bbolt
// is allowed to write to it. Only writers need the list of free pages.
func probe(path string, readOnly bool) error {
	f, err := openFile(path, true, 0)
	if err != nil {
		return err
	}
	err = f.view(func(tx *txn) error {
		_, hasFormat := tx.pageMap.roots[formatBucket]
		if _, hasNode := tx.pageMap.roots[nodeBucket]; !hasFormat && !hasNode {
			return errForeign
		}
		k, v, err := tx.cursor(formatBucket).seek([]byte(formatKey))
		if err != nil {
			return err
		}
		if string(k) != formatKey {
			return corruptf("the number of its format is missing")
		}
		if string(v) != formatVersion && string(v) != firstFormat {
			return fmt.Errorf("%w: %s has format %q, and this version of PogoKV reads formats up to %s; use the version that wrote it, or else the file is damaged",
				fault.ErrInvalid, fileName, v[:min(len(v), 16)], formatVersion)
		}
		// Open deletes the buckets that are not listed, so the list must be whole.
		if err := tx.cursor(nodeBucket).walk(func(*page) error { return nil }); err != nil || readOnly {
			return err
		}
		return tx.pageMap.freeErr
	})
	return errors.Join(err, f.leave())
}

// loadTables reads the list of tables, and returns the buckets not on it.
func (s *Store) loadTables() (leftovers []string, err error) {
	var tables []*Table
	unseen := map[string]bool{}
	var malformed error
	err = s.node.Range(catalogSpace, "", "", func(key string, value []byte) bool {
		nest, id, mark, err := parseCatalog(key, value)
		tables = append(tables, s.newTable(nest, id, mark))
		unseen[tableBucket(id)], malformed = true, err
		return err == nil
	})
	if err := errors.Join(err, malformed); err != nil {
		return nil, err
	}
	s.tables.Store(&tables)
	err = s.file.Load().view(func(tx *txn) error {
		for _, name := range tx.buckets() {
			if id, ok := tableID([]byte(name)); ok {
				s.lastID.Store(max(s.lastID.Load(), id))
				if !unseen[name] {
					leftovers = append(leftovers, name)
				}
				delete(unseen, name)
			}
		}
		return nil
	})
	if err == nil && len(unseen) > 0 {
		err = corruptf("%d of its tables are missing", len(unseen))
	}
	return leftovers, err
}
