package datastore

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv"
)

var errStale = fmt.Errorf("%w: another writer has changed what the transaction read", kv.ErrConflict)

// A readSet is what a transaction has read. A datastore's transaction stays open between
// calls, while one of kv is a function. So each call runs a transaction of kv, which
// first checks that the earlier reads still hold.
type readSet struct {
	versions map[string]kv.Version  // Zero for a key that was absent.
	ranges   map[kv.Range][]kv.Cell // What each listed range had, without the values.
}

func newReadSet() readSet { return readSet{map[string]kv.Version{}, map[kv.Range][]kv.Cell{}} }

// get returns the cell at key, whose Version is zero if it is absent.
func (s readSet) get(ctx context.Context, db *kv.DB, key string) (kv.Cell, error) {
	cells, err := s.read(ctx, db, func(tx *kv.Tx) ([]kv.Cell, error) { return tx.GetMany([]string{key}) })
	if err != nil {
		return kv.Cell{}, err
	}
	s.versions[key] = cells[0].Version
	return cells[0], nil
}

func (s readSet) list(ctx context.Context, db *kv.DB, keys kv.Range) ([]kv.Cell, error) {
	cells, err := s.read(ctx, db, func(tx *kv.Tx) ([]kv.Cell, error) { return readRange(tx, keys) })
	if err == nil {
		listed := make([]kv.Cell, len(cells))
		for i, c := range cells {
			listed[i] = kv.Cell{Key: c.Key, Version: c.Version}
		}
		s.ranges[keys] = listed
	}
	return cells, err
}

func (s readSet) read(ctx context.Context, db *kv.DB, read func(*kv.Tx) ([]kv.Cell, error)) (cells []kv.Cell, err error) {
	err = db.View(ctx, func(tx *kv.Tx) (err error) {
		if cells, err = read(tx); err != nil {
			return err
		}
		return s.check(tx)
	})
	if err != nil {
		return nil, err
	}
	return cells, nil
}

// check returns errStale unless tx finds all that has been read unchanged.
func (s readSet) check(tx *kv.Tx) error {
	cells, err := tx.GetMany(slices.Collect(maps.Keys(s.versions)))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(cells, func(c kv.Cell) bool { return c.Version != s.versions[c.Key] }) {
		return errStale
	}
	same := func(a, b kv.Cell) bool { return a.Key == b.Key && a.Version == b.Version }
	for keys, listed := range s.ranges {
		if cells, err := readRange(tx, keys, kv.KeysOnly()); err != nil {
			return err
		} else if !slices.EqualFunc(cells, listed, same) {
			return errStale
		}
	}
	return nil
}

func readRange(tx *kv.Tx, r kv.Range, opts ...kv.ScanOption) (cells []kv.Cell, err error) {
	for c, err := range tx.Scan(r, opts...) {
		if err != nil {
			return nil, err
		}
		cells = append(cells, c)
	}
	return cells, nil
}
