package redis

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A call is a command with its arguments.
type call struct {
	cmd  *command
	args [][]byte
}

// errWatched ends a transaction because a watched key has changed.
var errWatched = errors.New("a watched key has changed")

// transact applies calls atomically, provided that the watched keys still have
// their versions. If that succeeds, it calls writeHeader and writes the replies.
// Local commands cannot be undone, so those among calls run only after the commit.
func (c *conn) transact(calls []call, watched map[string]kv.Version, writeHeader func()) error {
	t := txn{out: resp.Writer{RESP3: c.out.RESP3}, window: &c.window, limit: c.limits.replyBytes}
	if err := c.commit(calls, func(tx *kv.Tx) error { return t.attempt(tx, calls, watched) }); err != nil {
		return err
	}
	writeHeader()
	from := 0
	for i, call := range calls {
		if call.cmd.local != nil {
			c.runLocal(call.cmd, call.args)
		}
		c.out.Raw(t.out.Bytes()[from:t.ends[i]])
		from = t.ends[i]
		c.sendIfFull()
	}
	return nil
}

func (c *conn) commit(calls []call, attempt func(*kv.Tx) error) error {
	if !slices.ContainsFunc(calls, func(call call) bool { return call.cmd.is(writes) }) {
		return c.callDB(func(ctx context.Context) error { return c.db.View(ctx, attempt) })
	}
	c.budget.hasWrite = true // The writes may have been queued by an earlier pipeline.
	return c.callDB(func(ctx context.Context) error { return c.db.Update(ctx, attempt) })
}

// A txn is what commands see of a transaction. It buffers their replies and
// their changes, since a conflict discards the attempt and runs the commands again.
type txn struct {
	out  resp.Writer
	ends []int // Where the reply of each call ends in out.

	tx      *kv.Tx
	entries map[string]entry
	window  *readWindow
	loaded  int   // Bytes read.
	limit   int   // The most bytes that may be read, and the most that out may hold.
	err     error // The first failure, after which keys read as absent.
}

// An entry is a key as the commands so far have left it.
type entry struct {
	kv.Cell
	ttl     time.Duration // Positive if the key's new expiry was given as a span of time.
	changed bool
}

func (t *txn) attempt(tx *kv.Tx, calls []call, watched map[string]kv.Version) error {
	t.out.Reset()
	t.tx, t.entries, t.ends, t.loaded, t.err = tx, map[string]entry{}, t.ends[:0], 0, nil

	wanted := make(map[string]bool, len(watched))
	for key := range watched {
		wanted[key] = true
	}
	for _, call := range calls {
		if !call.cmd.is(blindWrite) {
			for i := range call.cmd.keys.indexes(call.args) {
				wanted[string(call.args[i])] = true
			}
		}
	}
	// The DB queues conflicting transactions by the first key that they read.
	// Sorting puts transactions over the same keys in the same queue.
	if t.load(slices.Sorted(maps.Keys(wanted))); t.err != nil {
		return t.err
	}
	for key, version := range watched {
		if t.entries[key].Version != version {
			return errWatched
		}
	}

	for _, call := range calls {
		if call.cmd.apply != nil {
			if err := call.cmd.apply(t, call.args); err != nil {
				writeError(&t.out, err)
			}
		}
		if t.failed() {
			return t.err
		}
		t.ends = append(t.ends, t.out.Len())
	}
	return t.store()
}

func (t *txn) load(keys []string) {
	for len(keys) > 0 && !t.failed() {
		n := min(len(keys), int(*t.window))
		var cells []kv.Cell
		cells, t.err = t.tx.GetMany(keys[:n])
		for i, c := range cells {
			t.entries[keys[i]] = entry{Cell: c}
			t.loaded += len(c.Value)
		}
		t.window.fit(cells)
		keys = keys[n:]
	}
}

func (t *txn) store() error {
	for key, e := range t.entries {
		var err error
		switch {
		case !e.changed:
		case e.Version == 0:
			err = t.tx.Delete(key)
		default:
			err = t.tx.Put(key, e.Value, expiry{e.Expires, e.ttl}.option())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// failed reports whether a read has failed or the attempt has passed its limit.
func (t *txn) failed() bool {
	if t.err == nil && max(t.loaded, t.out.Len()) > t.limit {
		t.err = replyTooLarge(t.limit)
	}
	return t.err != nil
}

// get returns a cell whose Version is zero if the key is absent.
func (t *txn) get(key []byte) kv.Cell {
	if _, ok := t.entries[string(key)]; !ok {
		t.load([]string{string(key)})
	}
	return t.entries[string(key)].Cell
}

func (t *txn) has(key []byte) bool { return t.get(key).Version != 0 }

// put stores value, unless its deadline has already passed.
func (t *txn) put(key, value []byte, e expiry) {
	if e.ttl == 0 && !e.at.IsZero() && !e.at.After(time.Now()) {
		t.delete(key)
		return
	}
	t.entries[string(key)] = entry{Cell: kv.Cell{Value: value, Version: kv.Uncommitted, Expires: e.at}, ttl: e.ttl, changed: true}
}

// replace stores value, and keeps the key's expiry.
func (t *txn) replace(key, value []byte) {
	t.get(key)
	e := t.entries[string(key)]
	e.Value, e.Version, e.changed = value, kv.Uncommitted, true
	t.entries[string(key)] = e
}

func (t *txn) delete(key []byte) { t.entries[string(key)] = entry{changed: true} }
