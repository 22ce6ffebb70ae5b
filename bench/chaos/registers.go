package chaos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/bench/chaos/internal/history"
	"github.com/pogokv/pogokv/kv"
)

// write is a stint on a few registers from one door, which draws them there.
func (c *client) write(ctx context.Context) {
	mine := c.Perm(slots)[:4]
	seen := map[string]kv.Version{} // For conditions, which then often hold.
	c.repeat(ctx, 28*time.Millisecond, 150*time.Millisecond, func(ctx context.Context) {
		keys := c.some(mine, 1+c.IntN(len(mine)))
		switch {
		case c.IntN(3) == 0:
			for _, cell := range c.get(ctx, keys, c.IntN(10) == 0) {
				seen[cell.Key] = cell.Version
			}
		case c.IntN(10) == 0:
			c.transact(ctx, keys)
		default:
			c.batch(ctx, keys, seen)
		}
	})
}

// read is a stint of reading a few registers, which earns the door copies.
func (c *client) read(stint context.Context) {
	mine := c.Perm(slots)[:6]
	var probed time.Time
	pause := 24 * time.Millisecond
	if c.door.kind == visitorDoor {
		pause /= 8 // A visitor's copies are in this process, and cost next to nothing.
	}
	c.repeat(stint, pause, readTimeout, func(ctx context.Context) {
		keys, quorum := c.some(mine, 1+c.IntN(4)), c.IntN(10) == 0
		if c.get(ctx, keys, quorum) == nil && time.Since(probed) > probeEvery {
			c.probe(stint, c.some(c.Perm(slots), slots/4))
			probed = time.Now()
		}
	})
}

const probeEvery, readTimeout = 150 * time.Millisecond, 50 * time.Millisecond

// probe reads keys one by one and all at once. What a node that is in trouble
// still answers is what is most likely to be stale.
func (c *client) probe(ctx context.Context, keys []string) {
	ctx, cancel := context.WithTimeout(ctx, max(readTimeout, 2*c.usual))
	defer cancel()
	var reads sync.WaitGroup
	for _, key := range keys {
		reads.Go(func() { c.get(ctx, []string{key}, false) })
	}
	reads.Wait()
}

// some returns the keys of n of the slots.
func (c *client) some(slots []int, n int) (keys []string) {
	c.Shuffle(len(slots), func(a, b int) { slots[a], slots[b] = slots[b], slots[a] })
	for _, slot := range slots[:n] {
		keys = append(keys, c.keys.use(slot))
	}
	return keys
}

func (c *client) begin(kind history.Kind) history.Op {
	return history.Op{Client: c.id, Via: c.door.name, Kind: kind, Call: c.journal.now()}
}

func (c *client) record(key string, op history.Op) {
	if op.Outcome == history.Unknown {
		c.keys.doubt(key)
	}
	c.journal.record(func(h *history.History) { h.Ops[key] = append(h.Ops[key], op) })
}

// observe translates a cell that was read.
func (c *client) observe(cell kv.Cell) history.Cell {
	if cell.Version == 0 {
		return history.Cell{}
	}
	value, ok := decodeValue(cell.Value)
	if !ok {
		c.journal.violate(history.Violation{Check: "phantom value", Key: cell.Key, Detail: fmt.Sprintf("%s gave %.80q", c.door.name, cell.Value)})
	}
	seen := history.Cell{Value: value, Version: uint64(cell.Version)}
	if !cell.Expires.IsZero() {
		seen.Expires = cell.Expires.Sub(c.journal.wall())
	}
	return seen
}

// recordReads ends op, which read the cells of keys.
func (c *client) recordReads(op history.Op, keys []string, cells []kv.Cell) {
	op.Return = c.journal.now()
	for i, cell := range cells {
		op.Cell = c.observe(cell)
		c.record(keys[i], op)
	}
}

func (c *client) get(ctx context.Context, keys []string, quorum bool) []kv.Cell {
	op := c.begin(history.Get)
	var opts []kv.ReadOption
	if quorum {
		op.Kind, opts = history.QuorumGet, append(opts, kv.Quorum())
	}
	cells, err := c.door.db.GetMany(ctx, keys, opts...)
	if c.journal.outcome(len(keys), err) != history.Done {
		return nil
	}
	c.recordReads(op, keys, cells)
	return cells
}

// plan draws a put or a delete, and returns it with its expiry as an option.
func (c *client) plan() (op history.Op, opts []kv.WriteOption) {
	if op = c.begin(history.Delete); c.IntN(10) == 0 {
		return op, nil
	}
	op.Kind, op.Value = history.Put, c.keys.newValue()
	if c.IntN(12) == 0 {
		op.Expires = op.Call + c.between(0, pick(c.dice, []time.Duration{30 * time.Millisecond, longestLife}))
		opts = append(opts, kv.ExpiresAt(c.journal.wall().Add(op.Expires)))
	}
	return op, opts
}

// longestLife is how long a cell that expires may live.
const longestLife = 500 * time.Millisecond

func (c *client) batch(ctx context.Context, keys []string, seen map[string]kv.Version) {
	ops, writes := make([]history.Op, len(keys)), make([]kv.Op, len(keys))
	for i, key := range keys {
		op, opts := c.plan()
		if c.IntN(3) == 0 {
			op.Conditional, op.IfVersion = true, uint64(seen[key])
			opts = append(opts, kv.IfVersion(seen[key]))
		}
		if ops[i], writes[i] = op, kv.DeleteOp(key, opts...); op.Kind == history.Put {
			writes[i] = kv.PutOp(key, encodeValue(op.Value), opts...)
		}
	}
	results, _ := c.door.db.Batch(ctx, writes) // Each result has its own error.
	for i, res := range results {
		op := ops[i]
		op.Return, op.Outcome = c.journal.now(), c.journal.outcome(1, res.Err)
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
	err := c.door.db.Update(ctx, func(tx *kv.Tx) error {
		conclude(history.Refused)
		read := c.begin(history.Get)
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
	conclude(c.journal.outcome(1, err))
}
