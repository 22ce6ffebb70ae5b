package redis

import (
	"errors"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A run is a stretch of pipelined commands, of one key each, that go to the DB
// together: first all its writes as one batch, then all its reads. So a read
// sees every earlier write. It must see no later one, so a write of a key that
// the run reads starts a new run.
//
// The ops point into the reader's buffer: a run is settled before each Fill.
type run struct {
	steps []step
	ops   []kv.Op
	keys  []string // Each once, so that two reads of a key cannot go back in time.
	reads []read   // One for each key.
}

// A step is a command of a run: a read with show, or a write with answer.
type step struct {
	show   func(*resp.Writer, kv.Cell)
	answer func(*resp.Writer, kv.Result)
	slot   int // In keys or in ops.
}

type read struct {
	cell kv.Cell
	err  error
}

// join adds the command to the run, if it is simple enough for that.
func (c *conn) join(cmd *command, args [][]byte) bool {
	r := &c.run
	switch {
	case cmd.show != nil && len(args) == 2:
		slot := r.slotOf(args[1])
		if slot < 0 {
			slot, r.keys = len(r.keys), append(r.keys, string(args[1]))
		}
		r.steps = append(r.steps, step{show: cmd.show, slot: slot})
	case cmd.op != nil:
		op, answer := cmd.op(args)
		if answer == nil {
			return false
		}
		if r.slotOf(args[1]) >= 0 {
			c.settle()
		}
		r.steps, r.ops = append(r.steps, step{answer: answer, slot: len(r.ops)}), append(r.ops, op)
	default:
		return false
	}
	if len(r.steps) >= maxRun || len(r.keys) >= int(c.window) {
		c.settle()
	}
	return true
}

func (r *run) slotOf(key []byte) int {
	for slot := range r.keys {
		if r.keys[slot] == string(key) {
			return slot
		}
	}
	return -1
}

// settle carries out the run and writes its replies.
func (c *conn) settle() {
	r := &c.run
	if len(r.steps) == 0 {
		return
	}
	var results []kv.Result
	if len(r.ops) > 0 && c.broken == nil {
		ctx, cancel := c.writeContext()
		results, _ = c.db.Batch(ctx, r.ops) // Each result has its own error.
		cancel()
	}
	c.readAll(r)
	for _, s := range r.steps {
		switch {
		case c.broken != nil:
		case s.answer != nil:
			if res := results[s.slot]; res.Err == nil || errors.Is(res.Err, kv.ErrConditionFailed) {
				s.answer(&c.out, res)
			} else {
				writeError(&c.out, res.Err)
			}
		case r.reads[s.slot].err != nil:
			writeError(&c.out, r.reads[s.slot].err)
		default:
			s.show(&c.out, r.reads[s.slot].cell)
			c.sendIfLong()
		}
	}
	clear(r.ops)
	clear(r.reads)
	r.steps, r.ops, r.keys, r.reads = r.steps[:0], r.ops[:0], r.keys[:0], r.reads[:0]
}

func (c *conn) readAll(r *run) {
	if len(r.keys) == 0 {
		return
	}
	cells, err := c.db.GetMany(c.calling, r.keys)
	for slot, key := range r.keys {
		one := read{err: err}
		switch {
		case err == nil:
			one.cell = cells[slot]
		case errors.Is(err, kv.ErrCorrupt):
			// One damaged key must not fail its neighbours.
			if one.cell, one.err = c.db.Get(c.calling, key); errors.Is(one.err, kv.ErrNotFound) {
				one.err = nil
			}
		}
		r.reads = append(r.reads, one)
	}
	c.window.fit(cells)
}

// A window is how many keys to read at once. The size of a value is not known
// before it is in memory, so the window goes by the values read last.
type window int

const (
	firstWindow = 32
	maxWindow   = 128
	windowBytes = 4 << 20
)

func (w *window) fit(cells []kv.Cell) {
	largest := 1
	for i := range cells {
		largest = max(largest, len(cells[i].Value))
	}
	*w = window(min(max(windowBytes/largest, 1), maxWindow))
}
