package workload

import (
	"context"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

// plan draws a put or a delete, and returns it with its expiry as an option.
func (c *client) plan() (op history.Op, opts []kv.WriteOption) {
	if op = c.begin(history.Delete); c.IntN(10) == 0 {
		return op, nil
	}
	op.Kind, op.Value = history.Put, c.keys.newValue()
	if c.IntN(12) == 0 {
		op.Expires = op.Call + c.Between(0, Pick(c.Dice, []time.Duration{30 * time.Millisecond, longestLife}))
		opts = append(opts, kv.ExpiresAt(c.journal.wall().Add(op.Expires)))
	}
	return op, opts
}

// longestLife is how long a cell that expires may live.
const longestLife = 500 * time.Millisecond

func (c *client) batch(ctx context.Context, keys []string, seen map[string]kv.Version) {
	ops, writes := make([]history.Op, len(keys)), make([]kv.Op, len(keys))
	var opts []kv.WriteOption
	for i, key := range keys {
		var op history.Op
		op, opts = c.plan()
		if c.IntN(3) == 0 {
			op.Conditional, op.IfVersion = true, uint64(seen[key])
			opts = append(opts, kv.IfVersion(seen[key]))
		}
		if ops[i], writes[i] = op, kv.DeleteOp(key, opts...); op.Kind == history.Put {
			writes[i] = kv.PutOp(key, encodeValue(op.Value), opts...)
		}
	}
	results := make([]kv.Result, 1)
	if len(keys) == 1 && ops[0].Kind == history.Put {
		results[0].Version, results[0].Err = c.endpoint.DB.Put(ctx, keys[0], encodeValue(ops[0].Value), opts...)
	} else {
		results, _ = c.endpoint.DB.Batch(ctx, writes) // Each result has its own error.
	}
	for i, res := range results {
		op := ops[i]
		op.Return, op.Outcome = c.journal.now(), c.journal.writeOutcome(ctx, res.Err)
		if op.Outcome == history.Done {
			op.Version, op.Found, seen[keys[i]] = uint64(res.Version), res.Deleted, res.Version
		}
		c.record(keys[i], op)
	}
}

// transact reads registers and writes them in one transaction. To each key's
// history that is a read, and then a write on condition that nothing has changed.
func (c *client) transact(ctx context.Context, keys []string) {
	var last []history.Op
	// The writes of a run that is thrown away must never be seen.
	conclude := func(outcome history.Outcome) {
		for i, op := range last {
			op.Return, op.Outcome = c.journal.now(), outcome
			c.record(keys[i], op)
		}
		last = nil
	}
	// A rerun may be given cells that Update read for it beforehand.
	read := c.begin(history.Get)
	err := c.endpoint.DB.Update(ctx, func(tx *kv.Tx) error {
		conclude(history.Refused)
		cells, err := tx.GetMany(keys)
		if err != nil {
			return err
		}
		c.recordReads(read, keys, cells)
		for i := 0; i < len(keys) && err == nil; i++ {
			op, opts := c.plan()
			op.Conditional, op.IfVersion = true, uint64(cells[i].Version)
			if op.Kind == history.Put {
				err = tx.Put(keys[i], encodeValue(op.Value), opts...)
			} else {
				op.Found, err = op.IfVersion != 0, tx.Delete(keys[i])
			}
			last = append(last, op)
		}
		return err
	})
	conclude(c.journal.writeOutcome(ctx, err))
}
