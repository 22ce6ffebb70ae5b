package main

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
)

// pebbleStore is Pebble inside this process, with a cache that holds all the data, Bloom
// filters, and no compression, since the values are random.
func pebbleStore() store {
	return store{
		id: "pebble", name: versioned("Pebble", "github.com/cockroachdb/pebble/v2"),
		weaker: "it has no transactions, so a transfer is two gets and a batch",
		start: func(t *turn, _ int, _ time.Duration) ([]load.Store, error) {
			o := &pebble.Options{
				FormatMajorVersion: pebble.FormatNewest, CacheSize: 512 << 20, MemTableSize: 64 << 20,
				MemTableStopWritesThreshold: 4, L0StopWritesThreshold: 1000, Logger: quietPebble{pebble.DefaultLogger},
			}
			o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // The other levels inherit it.
			o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
			db, err := pebble.Open(t.data, o)
			if err != nil {
				return nil, err
			}
			t.closeAtEnd(db)
			return []load.Store{pebbleDB{db}}, nil
		},
	}
}

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}

type pebbleDB struct{ db *pebble.DB }

func (p pebbleDB) Get(_ context.Context, key string) ([]byte, error) {
	value, closer, err := p.db.Get([]byte(key))
	if err != nil {
		return nil, err
	}
	value = bytes.Clone(value)
	return value, closer.Close()
}

func (p pebbleDB) Put(_ context.Context, key string, value []byte) error {
	return p.db.Set([]byte(key), value, pebble.Sync)
}

func (p pebbleDB) PutAll(_ context.Context, keys []string, values [][]byte) error {
	batch := p.db.NewBatch()
	defer batch.Close()
	for i, key := range keys {
		if err := batch.Set([]byte(key), values[i], nil); err != nil {
			return err
		}
	}
	return batch.Commit(pebble.Sync)
}

func (p pebbleDB) Scan(_ context.Context, prefix, start string, n int) error {
	rows, err := p.db.NewIter(&pebble.IterOptions{LowerBound: []byte(start), UpperBound: []byte(kv.Prefix(prefix).End)})
	if err != nil {
		return err
	}
	var seen scanned
	for more := rows.First(); more && seen.add(rows.Key(), rows.Value()) < n; {
		more = rows.Next()
	}
	return errors.Join(rows.Close(), seen.err())
}

func (p pebbleDB) Transfer(ctx context.Context, from, to string) error {
	debited, credited, err := readTransfer(from, to, func(key string) ([]byte, error) { return p.Get(ctx, key) })
	if err != nil {
		return err
	}
	return p.PutAll(ctx, []string{from, to}, [][]byte{debited, credited})
}

// settle merges the filled keys into one level, where reads are fastest.
func (p pebbleDB) settle(ctx context.Context) error {
	return p.db.Compact(ctx, []byte{0}, []byte{0xff}, true)
}
