package redis

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A txn is what commands see of a transaction. It buffers their replies and
// their changes, since a conflict discards the attempt and runs the commands again.
type txn struct {
	conn    *conn
	watched watchList // The transaction runs only if these keys have not changed.
	// After maxAttempts conflicts the transaction fails with errContended. Zero means never.
	attempts, maxAttempts int

	out  resp.Writer
	ends []int // Where the reply of each call ends in out.
	workspace
}

// A workspace is the part of a txn that each attempt starts afresh.
type workspace struct {
	ctx     context.Context
	tx      *kv.Tx
	call    *call // The one that is running.
	entries map[string]entry
	waited  time.Duration // For reads.
	loaded  int           // Bytes read.
	made    int           // Bytes of the values that commands have made.
	written int           // Bytes in the values of changed entries.
	err     error         // The first failure, after which keys read as absent.
}

func (c *conn) newTxn() *txn { return &txn{conn: c, out: resp.Writer{RESP3: c.out.RESP3}} }

// An entry is a key as the commands so far have left it.
type entry struct {
	kv.Cell
	ttl     time.Duration // Positive if the key's new expiry was given as a span of time.
	changed bool
}

// load reads those of keys that the attempt has not seen yet. It reorders keys.
func (t *txn) load(keys []string) {
	keys = slices.DeleteFunc(keys, func(key string) bool {
		_, seen := t.entries[key]
		return seen
	})
	// The DB queues conflicting transactions by the first key that they read.
	// Sorting puts transactions over the same keys in the same queue.
	slices.Sort(keys)
	for keys = slices.Compact(keys); len(keys) > 0 && !t.failed(); {
		n := min(len(keys), int(t.conn.window))
		var cells []kv.Cell
		began := time.Now()
		cells, t.err = t.tx.GetMany(keys[:n])
		t.waited += time.Since(began)
		for i, c := range cells {
			t.entries[keys[i]] = entry{Cell: c}
			t.loaded += len(c.Value)
		}
		t.conn.window.fit(cells)
		keys = keys[n:]
	}
}

// keysIn returns the cells in ranges, without their values, as the commands so far have left
// them. It reads at most limit of each range, unless that is zero. An error fails the attempt.
func (t *txn) keysIn(ranges []kv.Range, limit int) iter.Seq2[kv.Cell, error] {
	opts := []kv.ScanOption{kv.KeysOnly()}
	if limit > 0 {
		opts = append(opts, kv.Limit(limit))
	}
	return func(yield func(kv.Cell, error) bool) {
		t.err = t.store() // A scan shows only the changes that the Tx has been given.
		for _, r := range ranges {
			if t.err != nil || r.End != "" && r.Start >= r.End {
				continue
			}
			began := time.Now()
			for cell, err := range t.tx.Scan(r, opts...) {
				if t.err = err; err != nil {
					break
				}
				if t.waited += time.Since(began); !yield(cell, nil) {
					return
				}
				began = time.Now()
			}
			t.waited += time.Since(began)
		}
		if t.err != nil {
			yield(kv.Cell{}, t.err)
		}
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
	switch limit := t.conn.limits.replyBytes; {
	case t.err != nil:
	case max(t.loaded, t.out.Len()) > limit:
		t.err = replyTooLarge(limit)
	default:
		if t.err = cell.CheckTxn(len(t.entries), t.written); t.err == nil {
			t.err = t.conn.reserveReplies(t.ctx, t.loaded+t.made+t.out.Len())
		}
	}
	return t.err != nil
}

// mayMake reports whether there is memory for a value that is far larger than its command.
func (t *txn) mayMake(bytes int) bool {
	t.made = max(t.made, t.written+bytes)
	return !t.failed()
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
	t.set(key, entry{Cell: kv.Cell{Value: value, Version: kv.Uncommitted, Expires: e.at}, ttl: e.ttl})
}

// replace stores value, and keeps the key's expiry.
func (t *txn) replace(key, value []byte) {
	t.get(key)
	e := t.entries[string(key)]
	e.Value, e.Version = value, kv.Uncommitted
	t.set(key, e)
}

// copy gives to the value and the expiry of from, which must exist.
func (t *txn) copy(from, to []byte) {
	e := t.entries[string(from)]
	e.Value = slices.Clip(e.Value) // Or an APPEND to one key could overwrite an APPEND to the other.
	t.set(to, e)
}

func (t *txn) move(from, to []byte) {
	t.copy(from, to)
	t.delete(from)
}

func (t *txn) delete(key []byte) { t.set(key, entry{}) }

func (t *txn) set(key []byte, e entry) {
	if old := t.entries[string(key)]; old.changed {
		t.written -= len(old.Value)
	}
	t.written += len(e.Value)
	e.changed = true
	t.entries[string(key)] = e
}
