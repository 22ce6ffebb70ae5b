package kv_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv"
)

// BenchmarkShortScan reads 50 cells of 100 bytes from a lone node, and from plain bbolt. Both hand
// the caller keys and values of its own.
func BenchmarkShortScan(b *testing.B) {
	const cells, length = 100_000, 50
	keys, value := make([]string, cells), make([]byte, 100)
	for i := range keys {
		keys[i] = fmt.Sprintf("user/%010d", i)
	}
	check := func(b *testing.B, err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	var last kv.Cell
	b.Run("PogoKV", func(b *testing.B) {
		var ops []kv.Op
		for _, key := range keys {
			ops = append(ops, kv.PutOp(key, value))
		}
		config := kv.Config{Dir: b.TempDir()}
		db, err := kv.Open(b.Context(), config)
		check(b, err)
		_, err = db.Batch(b.Context(), ops)
		check(b, err)
		check(b, db.Close()) // So that all cells are read from the file.
		db, err = kv.Open(b.Context(), config)
		check(b, err)
		defer db.Close()
		b.ReportAllocs()
		for ctx := b.Context(); b.Loop(); {
			for last, err = range db.Scan(ctx, kv.Range{Start: keys[rand.N(cells-length)]}, kv.Limit(length)) {
				check(b, err)
			}
		}
	})
	b.Run("bbolt", func(b *testing.B) {
		db, err := bolt.Open(filepath.Join(b.TempDir(), "bolt"), 0o600, nil)
		check(b, err)
		defer db.Close()
		name := []byte("cells")
		check(b, db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucket(name)
			for i := 0; i < cells && err == nil; i++ {
				err = bucket.Put([]byte(keys[i]), value)
			}
			return err
		}))
		b.ReportAllocs()
		for b.Loop() {
			check(b, db.View(func(tx *bolt.Tx) error {
				c, n := tx.Bucket(name).Cursor(), 0
				for k, v := c.Seek([]byte(keys[rand.N(cells-length)])); n < length; k, v = c.Next() {
					last, n = kv.Cell{Key: string(k), Value: bytes.Clone(v)}, n+1
				}
				return nil
			}))
		}
	})
	if len(last.Value) != len(value) {
		b.Fatalf("the last cell is %+v", last)
	}
}
