package main

import (
	"bytes"
	"context"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/bench/load"
)

const boltBucket = "bench"

// bolt is a bbolt file inside this process, written with Batch.
func bolt() store {
	return store{id: "bbolt", name: versioned("bbolt", "go.etcd.io/bbolt"), start: func(t *turn, _ int, _ time.Duration) ([]load.Store, error) {
		db, err := bbolt.Open(filepath.Join(t.data, "bolt.db"), 0o600, nil)
		if err != nil {
			return nil, err
		}
		t.closeAtEnd(db)
		db.MaxBatchSize = t.load.Clients // A larger batch would wait for its timer.
		return []load.Store{boltFile{db, []byte(boltBucket)}}, db.Update(func(tx *bbolt.Tx) error {
			_, err := tx.CreateBucket([]byte(boltBucket))
			return err
		})
	}}
}

type boltFile struct {
	db     *bbolt.DB
	bucket []byte
}

func (f boltFile) Get(_ context.Context, key string) (value []byte, err error) {
	err = f.view([]byte(key), func(v []byte) { value = bytes.Clone(v) })
	return value, err
}

func (f boltFile) view(key []byte, use func(value []byte)) error {
	return f.db.View(func(tx *bbolt.Tx) error {
		value := tx.Bucket(f.bucket).Get(key)
		if value == nil {
			return errMissing
		}
		use(value)
		return nil
	})
}

func (f boltFile) Put(_ context.Context, key string, value []byte) error {
	return f.db.Batch(func(tx *bbolt.Tx) error { return tx.Bucket(f.bucket).Put([]byte(key), value) })
}

func (f boltFile) PutAll(_ context.Context, keys []string, values [][]byte) error {
	return f.db.Update(func(tx *bbolt.Tx) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			err = tx.Bucket(f.bucket).Put([]byte(keys[i]), values[i])
		}
		return err
	})
}
