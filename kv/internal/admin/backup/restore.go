package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

const storeFile = "cells.db"

// Restore makes dir a new cluster of one member, with the cells of a backup in so many nests. If
// it fails, dir is as it was.
func Restore(ctx context.Context, dir string, r io.Reader, nests int) (info Info, err error) {
	made, err := checkEmpty(dir)
	if err != nil {
		return Info{}, err
	}
	err = decode(r, func(d *decoder) error {
		ours := false // cluster.Create has locked the directory and found it empty.
		err := cluster.Create(dir, d.Floor, nests, d.Lease, d.Catalog, d.Revoked, func(tables []*store.Staging) error {
			ours = true
			t, err := fill(ctx, d, tables)
			info = d.info(t)
			return err
		})
		if err != nil && ours {
			for _, path := range made {
				err = errors.Join(err, os.Remove(path))
			}
		}
		return err
	})
	if err != nil {
		return Info{}, err
	}
	return info, nil
}

// checkEmpty refuses a directory that is in use for anything, and lists what a
// restore would leave there, innermost first.
func checkEmpty(dir string) (made []string, err error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: a directory to restore into is required", fault.ErrInvalid)
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", fault.ErrInvalid, err)
	}
	// An interrupted restore leaves a store, which cluster.Create tells from a used one. The
	// rest are left by a command that found nothing, or by the file system.
	harmless := []string{storeFile, storeFile + ".new", "lock", "kv.lock", "lost+found"}
	for _, e := range entries {
		if !slices.Contains(harmless, e.Name()) {
			return nil, fmt.Errorf("%w: %s is not empty (it has %q); restore into an empty directory", fault.ErrInvalid, dir, e.Name())
		}
	}
	made = []string{filepath.Join(dir, storeFile)}
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, path)
	}
	return made, nil
}

// fill puts every cell in its home.
func fill(ctx context.Context, d *decoder, tables []*store.Staging) (totals, error) {
	metas := make([]state.Meta, len(tables))
	t, err := d.cells(func(key string, c cell.Cell) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		home := ident.Home(key, len(tables))
		metas[home].Cells++
		metas[home].Bytes += int64(len(key) + len(c.Value))
		err := tables[home].Put(state.Records, key, state.Record{Kind: state.Live, Cell: c}.Encode())
		if err == nil && c.Expires != 0 {
			err = tables[home].Put(state.Deadlines, state.DeadlineKey(c.Expires, key), []byte{})
		}
		return err
	})
	counter := state.FreshCounter(t.Counter, time.Now())
	for i := 0; err == nil && i < len(tables); i++ {
		metas[i].Counter = counter
		err = errors.Join(tables[i].Put(state.Metas, "", metas[i].Encode()), state.StageFeeds(tables[i], d.Catalog))
	}
	return t, err
}
