package kv

import (
	"context"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/wire"
)

// A DB is a node of the database, or a thin client of one. It is safe for
// concurrent use.
type DB struct {
	service  front.Service
	node     *node.Node     // Nil in a thin client.
	identity *wire.Identity // Nil without a secret or token.
	pass     *rights.Pass   // The rights of this DB's token, if service checks each call against them.

	locks sync.Map // Has each *Lock that is held as a key.

	life    context.Context // Ends with the DB; its cause is what Err returns.
	release func() error
	once    sync.Once
	closed  error

	memoryPools
	scanner
}

// memoryPools is embedded in DB so that the Redis and HTTP ports can reach the node's memory
// budget. The alias keeps the field's name private.
type memoryPools = budget.Attachment

// scanner is embedded in DB so that the Redis port can reach a kind of scan that is not
// public: one that skips a range of keys.
type scanner = front.Attachment

// Close hands over what the node keeps, and releases its locks, port, directory and
// goroutines. Calls in flight end with an error. It may be called again.
func (db *DB) Close() error {
	db.once.Do(func() {
		db.unlockAll()
		db.closed = db.release()
	})
	return db.closed
}

// Done is closed when the DB has stopped: by Close, or by itself, as when its
// disk fails or it is removed from the cluster. Call Close in either case.
func (db *DB) Done() <-chan struct{} { return db.life.Done() }

// Err is nil until Done is closed. Then it matches [ErrClosed], and says why.
func (db *DB) Err() error { return context.Cause(db.life) }

// Get returns the cell at key, or [ErrNotFound].
func (db *DB) Get(ctx context.Context, key string, opts ...ReadOption) (Cell, error) {
	quorum := wantsQuorum(opts)
	if !quorum {
		if c := db.service.Peek(key); c != nil {
			// Not newCell, whose copies of the two structs would slow a hot get.
			return Cell{Key: key, Value: cloneValue(c.Value), Version: Version(c.Version), Expires: expiryTime(c.Expires)}, nil
		}
	}
	if err := cell.CheckKey(key); err != nil {
		return Cell{}, err
	}
	cells, err := db.service.Read(ctx, []string{key}, quorum)
	if err != nil {
		return Cell{}, err
	}
	if cells[0].Version == 0 {
		return Cell{}, ErrNotFound
	}
	return newCell(key, cells[0]), nil
}

// GetMany reads keys in parallel and returns a cell for each, in order. That of
// a missing key has Version zero. Each read is linearizable, but together they
// are not a snapshot: [DB.View] gives one.
func (db *DB) GetMany(ctx context.Context, keys []string, opts ...ReadOption) ([]Cell, error) {
	for _, key := range keys {
		if err := cell.CheckKey(key); err != nil {
			return nil, err
		}
	}
	out := make([]Cell, 0, len(keys))
	err := front.ReadAll(ctx, db.service, keys, wantsQuorum(opts), func(key string, c cell.Cell) {
		out = append(out, newCell(key, c))
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}

// Put stores value at key and returns the new version. Unless an option says
// otherwise, it clears the key's expiry.
func (db *DB) Put(ctx context.Context, key string, value []byte, opts ...WriteOption) (Version, error) {
	res := db.write(ctx, PutOp(key, value, opts...))
	return res.Version, res.Err
}

// Delete removes key. A missing key is no error, unless a condition says so.
func (db *DB) Delete(ctx context.Context, key string, opts ...WriteOption) error {
	return db.write(ctx, DeleteOp(key, opts...)).Err
}

// Add adds delta to the decimal counter at key, and returns the sum. A missing
// key counts as zero, and an expiry is kept. The keeper does the adding, so
// concurrent calls never conflict.
func (db *DB) Add(ctx context.Context, key string, delta int64) (int64, error) {
	res := db.write(ctx, AddOp(key, delta))
	return res.Sum, res.Err
}

func (db *DB) write(ctx context.Context, op Op) Result {
	if op.err != nil {
		return Result{Err: op.err}
	}
	return newResult(&op.op, &db.service.Write(ctx, []cell.Op{op.op})[0])
}

// A Result is the outcome of one [Op].
type Result struct {
	Version Version // The key's new version, after a put or an add.
	Sum     int64   // The counter, after an add.
	Deleted bool    // Whether a delete found a cell to remove.
	Err     error
}

func newResult(op *cell.Op, res *cell.Result) Result {
	if err := res.Error(op.Key); err != nil {
		return Result{Err: err}
	}
	if op.Action == cell.Delete {
		return Result{Deleted: res.Status == cell.OK}
	}
	return Result{Version: Version(res.Version), Sum: res.Number}
}
