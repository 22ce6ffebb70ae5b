package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func init() { register("registers", startRegisters) }

// startRegisters has clients put, delete and get a few keys that they all share.
func startRegisters(_ context.Context, l *Load) (func(context.Context) error, error) {
	l.spawn(7, (*client).write)
	l.spawn(2, (*client).read)
	// Each endpoint has a reader that stays, however badly its node is doing.
	const spare = 2 // For members that join.
	for i := range len(l.options.Endpoints()) + spare {
		l.spawn(1, func(c *client, ctx context.Context) {
			if all := l.options.Endpoints(); i < len(all) {
				c.endpoint = all[i]
				c.read(ctx)
			} else {
				Sleep(ctx, time.Second)
			}
		})
	}
	return l.atEveryEndpoint((*client).readBack), nil
}

// readBack reads every register.
func (c *client) readBack(ctx context.Context) error {
	keys := make([]string, c.keys.count())
	for i := range keys {
		keys[i] = registerKey(i)
	}
	op := c.begin(history.Final)
	cells, err := c.endpoint.DB.GetMany(ctx, keys)
	if c.journal.outcome(len(keys), err) == history.Done {
		c.recordReads(op, keys, cells)
	}
	return err
}

// write is a burst on a few registers from one endpoint, which draws them there.
func (c *client) write(ctx context.Context) {
	mine := c.Perm(c.options.Registers)[:4]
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

// read is a burst of reading a few registers, which earns the endpoint copies.
func (c *client) read(burst context.Context) {
	mine := c.Perm(c.options.Registers)[:6]
	var probed time.Time
	pause := 24 * time.Millisecond
	if c.endpoint.Kind == Visitor {
		pause /= 8 // A visitor's copies are in this process, and cost next to nothing.
	}
	c.repeat(burst, pause, readTimeout, func(ctx context.Context) {
		keys, quorum := c.some(mine, 1+c.IntN(4)), c.IntN(10) == 0
		if c.get(ctx, keys, quorum) == nil && time.Since(probed) > probeEvery {
			c.probe(burst, c.some(c.Perm(c.options.Registers), c.options.Registers/4))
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
	return history.Op{Client: c.id, Via: c.endpoint.Name, Kind: kind, Call: c.journal.now()}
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
		c.journal.Violate(history.Violation{Check: "phantom value", Key: cell.Key, Detail: fmt.Sprintf("%s gave %.80q", c.endpoint.Name, cell.Value)})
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
	cells, err := getAll(ctx, c.endpoint.DB, keys, opts)
	if c.journal.outcome(len(keys), err) != history.Done {
		return nil
	}
	c.recordReads(op, keys, cells)
	return cells
}

// getAll reads one key with Get, which has a path of its own, and more with GetMany.
func getAll(ctx context.Context, db *kv.DB, keys []string, opts []kv.ReadOption) ([]kv.Cell, error) {
	if len(keys) > 1 {
		return db.GetMany(ctx, keys, opts...)
	}
	cell, err := db.Get(ctx, keys[0], opts...)
	if errors.Is(err, kv.ErrNotFound) {
		cell.Key, err = keys[0], nil
	}
	return []kv.Cell{cell}, err
}
