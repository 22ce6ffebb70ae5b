package main

import (
	"bytes"
	"context"
	"errors"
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

func (f boltFile) Scan(_ context.Context, prefix, start string, n int) error {
	return f.db.View(func(tx *bbolt.Tx) error {
		rows, within := tx.Bucket(f.bucket).Cursor(), []byte(prefix)
		var seen scanned
		for key, value := rows.Seek([]byte(start)); bytes.HasPrefix(key, within) && seen.add(key, value) < n; {
			key, value = rows.Next()
		}
		return seen.err()
	})
}

func (f boltFile) Transfer(_ context.Context, from, to string) error {
	return f.db.Batch(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(f.bucket)
		debited, credited, err := load.Transfer(bucket.Get([]byte(from)), bucket.Get([]byte(to)))
		if err != nil {
			return err
		}
		return errors.Join(bucket.Put([]byte(from), debited), bucket.Put([]byte(to), credited))
	})
}

// loneBolt writes with Update. Batch would keep a lone caller waiting for others.
type loneBolt struct{ boltFile }

func (f loneBolt) Put(ctx context.Context, key string, value []byte) error {
	return f.PutAll(ctx, []string{key}, [][]byte{value})
}
