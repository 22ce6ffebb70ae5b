package redis

import (
	"context"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A batch is a sequence of pipelined commands, of one key each, that go to the
// DB together: first all the writes in one call, then all the reads in another.
// So a read sees every earlier write. It must see no later one, so a write of a
// key that the batch reads starts a new batch.
//
// The values in ops point into the reader's buffer, so the batch must be run
// before the reader's next Fill.
type batch struct {
	commands []batchedCommand
	ops      []kv.Op
	keys     []string     // To read. Each is here once, so two reads of it cannot go back in time.
	reads    []readResult // One for each of keys.
}

// A batchedCommand is a read or a write, and has the reply function for that.
type batchedCommand struct {
	readReply  func(*resp.Writer, kv.Cell)
	writeReply func(*resp.Writer, kv.Result)
	index      int // In keys for a read, in ops for a write.
}

type readResult struct {
	cell kv.Cell
	err  error
}

// addToBatch reports whether the command is simple enough to be added.
func (c *conn) addToBatch(cmd *command, args [][]byte) bool {
	b := &c.batch
	switch {
	case cmd.readReply != nil && len(args) == 2:
		index := b.indexOfRead(args[1])
		if index < 0 {
			index = len(b.keys)
			b.keys = append(b.keys, string(args[1]))
		}
		b.commands = append(b.commands, batchedCommand{readReply: cmd.readReply, index: index})
	case cmd.op != nil:
		op, reply := cmd.op(args)
		if reply == nil {
			return false
		}
		if b.indexOfRead(args[1]) >= 0 {
			c.runBatch()
		}
		b.commands = append(b.commands, batchedCommand{writeReply: reply, index: len(b.ops)})
		b.ops = append(b.ops, op)
	default:
		return false
	}
	if len(b.commands) >= maxBatch || len(b.keys) >= int(c.window) {
		c.runBatch()
	}
	return true
}

func (b *batch) indexOfRead(key []byte) int {
	return slices.IndexFunc(b.keys, func(k string) bool { return k == string(key) })
}

// runBatch carries out the batch, writes its replies and empties it.
func (c *conn) runBatch() {
	b := &c.batch
	if len(b.commands) == 0 {
		return
	}
	results := c.writeAll(b.ops)
	c.readAll(b)
	for _, cmd := range b.commands {
		switch {
		case cmd.writeReply != nil:
			if res := results[cmd.index]; res.Err == nil || errors.Is(res.Err, kv.ErrConditionFailed) {
				cmd.writeReply(&c.out, res)
			} else {
				writeError(&c.out, res.Err)
			}
		case b.reads[cmd.index].err != nil:
			writeError(&c.out, b.reads[cmd.index].err)
		default:
			cmd.readReply(&c.out, b.reads[cmd.index].cell)
			c.sendIfFull()
		}
	}
	c.budget.advance(len(b.commands))
	clear(b.ops)
	clear(b.reads)
	b.commands, b.ops, b.keys, b.reads = b.commands[:0], b.ops[:0], b.keys[:0], b.reads[:0]
}

// writeAll returns a result for each op.
func (c *conn) writeAll(ops []kv.Op) (results []kv.Result) {
	if len(ops) == 0 {
		return nil
	}
	err := c.callDB(func(ctx context.Context) error {
		results, _ = c.db.Batch(ctx, ops) // Each result has its own error.
		return nil
	})
	if err != nil {
		return slices.Repeat([]kv.Result{{Err: err}}, len(ops))
	}
	return results
}

// readAll fills in b.reads.
func (c *conn) readAll(b *batch) {
	if len(b.keys) == 0 {
		return
	}
	cells, err := c.getMany(b.keys)
	for i := range b.keys {
		read := readResult{err: err}
		switch {
		case err == nil:
			read.cell = cells[i]
		case errors.Is(err, kv.ErrCorrupt):
			// One damaged key must not fail the reads of the others.
			var alone []kv.Cell
			if alone, read.err = c.getMany(b.keys[i : i+1]); read.err == nil {
				read.cell = alone[0]
			}
		}
		b.reads = append(b.reads, read)
	}
}

func (c *conn) getMany(keys []string) (cells []kv.Cell, err error) {
	err = c.callDB(func(ctx context.Context) error {
		cells, err = c.db.GetMany(ctx, keys)
		return err
	})
	c.window.fit(cells)
	return cells, err
}

// A readWindow is how many keys to read at once, so that their values take about
// readWindowBytes. A value's size is not known before it is read, so the window
// goes by the largest value of the last read.
type readWindow int

const (
	firstReadWindow = 32
	maxReadWindow   = 128
	readWindowBytes = 4 << 20
)

func (w *readWindow) fit(cells []kv.Cell) {
	largest := 1
	for i := range cells {
		largest = max(largest, len(cells[i].Value))
	}
	*w = readWindow(min(max(readWindowBytes/largest, 1), maxReadWindow))
}
