package datastore

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/pogokv/pogokv/kv"
)

var (
	errEnded    = fmt.Errorf("%w: the transaction has ended", kv.ErrInvalid)
	errReadOnly = fmt.Errorf("%w: the transaction is read-only", kv.ErrInvalid)
)

// NewTransaction returns a transaction that holds no lock, and keeps its writes until Commit.
//
// All that it reads was true at one moment, even if it is discarded: each read checks the
// earlier ones, so transactions should be small. If another writer has changed what it
// read, its next read or its Commit fails with [kv.ErrConflict], and the caller starts
// again. A Commit that fails with [kv.ErrUnknownOutcome] may have been applied.
func (d *Datastore) NewTransaction(_ context.Context, readOnly bool) (ds.Txn, error) {
	return &txn{store: d, readOnly: readOnly, reads: newReadSet(), writes: map[string]write{}}, nil
}

type txn struct {
	store    *Datastore
	readOnly bool

	mu     sync.Mutex
	ended  bool
	reads  readSet
	writes map[string]write // By stored key.
}

type write struct {
	value   []byte
	deletes bool
}

func (t *txn) Get(ctx context.Context, key ds.Key) ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return nil, errEnded
	}
	stored := t.store.storedKey(key)
	if w, written := t.writes[stored]; written && w.deletes {
		return nil, ds.ErrNotFound
	} else if written {
		return bytes.Clone(w.value), nil
	}
	cell, err := t.reads.get(ctx, t.store.db, stored)
	if err == nil && cell.Version == 0 {
		return nil, ds.ErrNotFound
	}
	return cell.Value, err
}

func (t *txn) Has(ctx context.Context, key ds.Key) (bool, error) { return ds.GetBackedHas(ctx, t, key) }

func (t *txn) GetSize(ctx context.Context, key ds.Key) (int, error) {
	return ds.GetBackedSize(ctx, t, key)
}

// Query reads the whole of its prefix, and lays the transaction's own writes over it.
func (t *txn) Query(ctx context.Context, q query.Query) (query.Results, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return nil, errEnded
	}
	keys := t.store.rangeOf(q)
	cells, err := t.reads.list(ctx, t.store.db, keys)
	if err != nil {
		return nil, err
	}
	cells = slices.DeleteFunc(cells, func(c kv.Cell) bool { _, written := t.writes[c.Key]; return written })
	for key, w := range t.writes {
		if !w.deletes && strings.HasPrefix(key, keys.Start) {
			cells = append(cells, kv.Cell{Key: key, Value: bytes.Clone(w.value)})
		}
	}
	slices.SortFunc(cells, func(a, b kv.Cell) int { return strings.Compare(a.Key, b.Key) })
	if descends(q) {
		slices.Reverse(cells)
	}
	return t.store.results(q, func(yield func(kv.Cell, error) bool) {
		for _, c := range cells {
			if !yield(c, nil) {
				return
			}
		}
	}), nil
}

func (t *txn) Put(_ context.Context, key ds.Key, value []byte) error {
	return t.write(key, write{value: bytes.Clone(value)})
}

func (t *txn) Delete(_ context.Context, key ds.Key) error { return t.write(key, write{deletes: true}) }

func (t *txn) write(key ds.Key, w write) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ended:
		return errEnded
	case t.readOnly:
		return errReadOnly
	}
	t.writes[t.store.storedKey(key)] = w
	return nil
}

func (t *txn) Commit(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return errEnded
	}
	t.ended = true
	if len(t.writes) == 0 {
		return nil // The last read checked all the others.
	}
	return t.store.db.Update(ctx, func(tx *kv.Tx) error {
		if err := t.reads.check(tx); err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(t.writes)) {
			if err := t.writes[key].apply(tx, key); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w write) apply(tx *kv.Tx, key string) error {
	if w.deletes {
		return tx.Delete(key)
	}
	return tx.Put(key, w.value)
}

func (t *txn) Discard(context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
}
