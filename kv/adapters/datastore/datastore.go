// Package datastore makes a [kv.DB] a datastore of github.com/ipfs/go-datastore, with
// batches and transactions. The DB may be a node, a visitor or a thin client.
package datastore

import (
	"bytes"
	"context"
	"errors"

	ds "github.com/ipfs/go-datastore"

	"github.com/pogokv/pogokv/kv"
)

// A Datastore is safe for concurrent use. Its keys and values have the limits of kv.
type Datastore struct {
	db     *kv.DB
	prefix string
}

var (
	_ ds.Batching     = (*Datastore)(nil)
	_ ds.TxnDatastore = (*Datastore)(nil)
)

// New returns a datastore that puts prefix before each key. With the prefix "ipfs",
// the key /a/b is stored at "ipfs/a/b".
func New(db *kv.DB, prefix string) *Datastore { return &Datastore{db, prefix} }

func (d *Datastore) storedKey(key ds.Key) string { return d.prefix + key.String() }

// Get implements [ds.Read].
func (d *Datastore) Get(ctx context.Context, key ds.Key) ([]byte, error) {
	cell, err := d.db.Get(ctx, d.storedKey(key))
	if errors.Is(err, kv.ErrNotFound) {
		return nil, ds.ErrNotFound
	}
	return cell.Value, err
}

// Has implements [ds.Read].
func (d *Datastore) Has(ctx context.Context, key ds.Key) (bool, error) {
	return ds.GetBackedHas(ctx, d, key)
}

// GetSize implements [ds.Read].
func (d *Datastore) GetSize(ctx context.Context, key ds.Key) (int, error) {
	return ds.GetBackedSize(ctx, d, key)
}

// Put implements [ds.Write].
func (d *Datastore) Put(ctx context.Context, key ds.Key, value []byte) error {
	_, err := d.db.Put(ctx, d.storedKey(key), value)
	return err
}

// Delete implements [ds.Write].
func (d *Datastore) Delete(ctx context.Context, key ds.Key) error {
	return d.db.Delete(ctx, d.storedKey(key))
}

// Sync has nothing to do, since a write is on disk when it returns.
func (d *Datastore) Sync(context.Context, ds.Key) error { return nil }

// Close leaves the DB open, for its owner to close.
func (d *Datastore) Close() error { return nil }

// Batch returns a batch that is applied as by [kv.DB.Batch], and so is not atomic.
func (d *Datastore) Batch(context.Context) (ds.Batch, error) { return &batch{store: d}, nil }

type batch struct {
	store *Datastore
	ops   []kv.Op
}

func (b *batch) Put(_ context.Context, key ds.Key, value []byte) error {
	b.ops = append(b.ops, kv.PutOp(b.store.storedKey(key), bytes.Clone(value)))
	return nil
}

func (b *batch) Delete(_ context.Context, key ds.Key) error {
	b.ops = append(b.ops, kv.DeleteOp(b.store.storedKey(key)))
	return nil
}

func (b *batch) Commit(ctx context.Context) error {
	_, err := b.store.db.Batch(ctx, b.ops)
	if err == nil {
		b.ops = nil
	}
	return err
}
