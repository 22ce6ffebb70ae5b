package main

import (
	"context"
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/pogokv/pogokv/bench/load"
)

// badgerStore is Badger inside this process. With no compression it reads its
// mapped tables in place, and its makers then advise against a block cache.
func badgerStore() store {
	return store{id: "badger", name: versioned("Badger", "github.com/dgraph-io/badger/v4"), start: func(t *turn, _ int, _ time.Duration) ([]load.Store, error) {
		db, err := badger.Open(badger.DefaultOptions(t.data).WithSyncWrites(true).
			WithCompression(options.None).WithBlockCacheSize(0).WithMetricsEnabled(false).WithLoggingLevel(badger.ERROR))
		if err != nil {
			return nil, err
		}
		t.closeAtEnd(db)
		return []load.Store{badgerDB{db}}, nil
	}}
}

type badgerDB struct{ db *badger.DB }

func badgerGet(tx *badger.Txn, key string) ([]byte, error) {
	item, err := tx.Get([]byte(key))
	if err != nil {
		return nil, err
	}
	return item.ValueCopy(nil)
}

func (b badgerDB) Get(_ context.Context, key string) (value []byte, err error) {
	err = b.db.View(func(tx *badger.Txn) error {
		value, err = badgerGet(tx, key)
		return err
	})
	return value, err
}

func (b badgerDB) Put(_ context.Context, key string, value []byte) error {
	return b.db.Update(func(tx *badger.Txn) error { return tx.Set([]byte(key), value) })
}

func (b badgerDB) PutAll(_ context.Context, keys []string, values [][]byte) error {
	return b.db.Update(func(tx *badger.Txn) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			err = tx.Set([]byte(keys[i]), values[i])
		}
		return err
	})
}

func (b badgerDB) Scan(_ context.Context, prefix, start string, n int) error {
	return b.db.View(func(tx *badger.Txn) error {
		rows := tx.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)}) // Small values lie beside their keys, and need no prefetch.
		defer rows.Close()
		var seen scanned
		for rows.Seek([]byte(start)); rows.Valid() && seen.rows < n; rows.Next() {
			item := rows.Item()
			if err := item.Value(func(value []byte) error {
				seen.add(item.Key(), value)
				return nil
			}); err != nil {
				return err
			}
		}
		return seen.err()
	})
}

func (b badgerDB) Transfer(ctx context.Context, from, to string) error {
	for ctx.Err() == nil {
		err := b.db.Update(func(tx *badger.Txn) error {
			debited, credited, err := readTransfer(from, to, func(key string) ([]byte, error) { return badgerGet(tx, key) })
			if err != nil {
				return err
			}
			return errors.Join(tx.Set([]byte(from), debited), tx.Set([]byte(to), credited))
		})
		if !errors.Is(err, badger.ErrConflict) {
			return err
		}
	}
	return ctx.Err()
}
