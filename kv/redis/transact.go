package redis

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell/absence"
)

// A call is a command with its arguments.
type call struct {
	cmd      *command
	args     [][]byte
	database database
	// scriptTime is what is left of a script's time. All runs of the call share it.
	scriptTime time.Duration
}

func (c *conn) newCall(cmd *command, args [][]byte) call {
	return call{cmd: cmd, args: args, database: c.selected(), scriptTime: c.limits.scriptTime}
}

// likelyReads returns the stored keys that are worth reading before the call runs.
func (c *call) likelyReads() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if c.cmd.is(runsScript) {
			keys, _, _ := splitScriptArgs(c.args)
			for _, key := range keys {
				if stored, err := c.database.storedKey(key); err == nil && !yield(stored) {
					return
				}
			}
		}
		if c.cmd.blind == nil || !c.cmd.blind(c.args) {
			for i := range c.cmd.keys.indexes(c.args) {
				if !yield(c.args[i]) {
					return
				}
			}
		}
	}
}

// appendLikelyReads leaves out the keys that the token cannot read, since the call may never touch them.
func (t *txn) appendLikelyReads(keys []string, c *call) []string {
	for key := range c.likelyReads() {
		if t.conn.sees(key) {
			keys = append(keys, string(key))
		}
	}
	return keys
}

func anyWrites(calls []call) bool {
	return slices.ContainsFunc(calls, func(call call) bool { return call.cmd.is(writes) })
}

// errWatched ends a transaction because a watched key has changed.
var errWatched = errors.New("a watched key has changed")

// transact applies calls atomically. If that succeeds, it calls writeHeader and writes the
// replies. Local commands cannot be undone, so those among calls run only after the commit.
func (c *conn) transact(t *txn, calls []call, writeHeader func()) error {
	run := c.db.View
	if anyWrites(calls) {
		run = c.db.Update
		c.budget.hasWrite = true // The writes may have been queued by an earlier pipeline.
	}
	err := c.callDB(func(ctx context.Context) error {
		return run(absence.Require(ctx, t.watched.absent), func(tx *kv.Tx) error { return t.attempt(ctx, tx, calls) })
	})
	if err != nil {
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

// attempt runs the calls once. What it reads may be a mix of states, and then the DB
// discards the attempt, whether it fails or not, and starts another.
func (t *txn) attempt(ctx context.Context, tx *kv.Tx, calls []call) error {
	if t.attempts++; t.maxAttempts > 0 && t.attempts > t.maxAttempts {
		return errContended
	}
	t.out.Reset()
	t.conn.releaseValues()
	t.ends = t.ends[:0]
	t.workspace = workspace{ctx: ctx, tx: tx, entries: make(map[string]entry, len(calls))}

	var wanted []string
	for key := range t.watched.versions {
		wanted = append(wanted, key)
	}
	for i := range calls {
		wanted = t.appendLikelyReads(wanted, &calls[i])
	}
	if t.load(wanted); t.err != nil {
		return t.err
	}
	for key, version := range t.watched.versions {
		if t.entries[key].Version != version {
			return errWatched
		}
	}

	for i := range calls {
		if calls[i].cmd.apply != nil {
			t.apply(&calls[i])
		}
		if t.failed() {
			return t.err
		}
		t.ends = append(t.ends, t.out.Len())
	}
	return t.store()
}

func (t *txn) apply(call *call) {
	t.call = call
	if err := call.cmd.apply(t, call.args); err != nil {
		writeError(&t.out, err)
	}
}
