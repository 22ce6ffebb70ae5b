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
	versions map[string]kv.Version // Zero for a key that was absent.
	counts   map[kv.Range]int      // How many keys each listed range had. All of them are in versions.
}

func newReadSet() readSet { return readSet{map[string]kv.Version{}, map[kv.Range]int{}} }

// get returns the cell at key, whose Version is zero if it is absent.
func (s readSet) get(ctx context.Context, db *kv.DB, key string) (kv.Cell, error) {
	cells, err := s.read(ctx, db, func(tx *kv.Tx) ([]kv.Cell, error) { return tx.GetMany([]string{key}) })
	if err != nil {
		return kv.Cell{}, err
	}
	return cells[0], nil
}

func (s readSet) list(ctx context.Context, db *kv.DB, keys kv.Range) ([]kv.Cell, error) {
	cells, err := s.read(ctx, db, func(tx *kv.Tx) ([]kv.Cell, error) { return readRange(ctx, db, tx, keys) })
	if err == nil {
		s.counts[keys] = len(cells)
	}
	return cells, err
}

func (s readSet) read(ctx context.Context, db *kv.DB, read func(*kv.Tx) ([]kv.Cell, error)) (cells []kv.Cell, err error) {
	err = db.View(ctx, func(tx *kv.Tx) (err error) {
		if cells, err = read(tx); err != nil {
			return err
		}
		return s.check(ctx, db, tx)
	})
	if err != nil {
		return nil, err
	}
	for _, c := range cells {
		s.versions[c.Key] = c.Version
	}
	return cells, nil
}

// check returns errStale unless tx finds all that has been read unchanged.
func (s readSet) check(ctx context.Context, db *kv.DB, tx *kv.Tx) error {
	cells, err := tx.GetMany(slices.Collect(maps.Keys(s.versions)))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(cells, func(c kv.Cell) bool { return c.Version != s.versions[c.Key] }) {
		return errStale
	}
	for keys, count := range s.counts {
		if cells, err := readRange(ctx, db, tx, keys); err != nil {
			return err
		} else if len(cells) != count {
			return errStale
		}
	}
	return nil
}

// readRange reads in tx the keys that a scan finds. The scan is not part of tx, so a key
// that is added between the scan and the commit goes unnoticed.
func readRange(ctx context.Context, db *kv.DB, tx *kv.Tx, r kv.Range) ([]kv.Cell, error) {
	var keys []string
	for c, err := range db.Scan(ctx, r, kv.KeysOnly(), kv.Limit(kv.MaxTxKeys+1)) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, c.Key)
	}
	cells, err := tx.GetMany(keys)
	return slices.DeleteFunc(cells, func(c kv.Cell) bool { return c.Version == 0 }), err
}
