package bench

import (
	"context"

	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
)

// A Store lets the load generator drive a DB.
type Store struct{ DB *kv.DB }

// Get implements [load.Store].
func (s Store) Get(ctx context.Context, key string) ([]byte, error) {
	cell, err := s.DB.Get(ctx, key)
	return cell.Value, err
}

// Put implements [load.Store].
func (s Store) Put(ctx context.Context, key string, value []byte) error {
	_, err := s.DB.Put(ctx, key, value)
	return err
}

// Scan implements [load.Scanner].
func (s Store) Scan(ctx context.Context, prefix, start string, n int) error {
	for _, err := range s.DB.Scan(ctx, kv.Range{Start: start, End: kv.Prefix(prefix).End}, kv.Limit(n)) {
		if err != nil {
			return err
		}
	}
	return nil
}

// PutAll implements [load.Batcher].
func (s Store) PutAll(ctx context.Context, keys []string, values [][]byte) error {
	ops := make([]kv.Op, len(keys))
	for i, key := range keys {
		ops[i] = kv.PutOp(key, values[i])
	}
	_, err := s.DB.Batch(ctx, ops)
	return err
}

// Counters implements [load.Options.Counters] for the DB's whole cluster.
func (s Store) Counters(ctx context.Context) (sum load.Counters, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	status, err := s.DB.Status(ctx)
	for _, node := range status.Nodes {
		sum = plus(sum, node.Stats)
	}
	return sum, err
}
