package redis

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell/absence"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A batch is a sequence of pipelined commands that go to the DB together. They
// must take effect in order, and do so by taking effect at one moment.
//
// The arguments point into the reader's buffer, so the batch must be run before
// the reader's next Fill.
type batch struct {
	calls []call
	args  [][]byte // Holds the argument lists of calls.
	reads int      // How many of the calls only read.
}

// batchAttempts is how often a batch's transaction may meet a conflict before it is split.
const batchAttempts = 2

var errContended = errors.New("the batch conflicts with other writers")

const errReadNotRun replyError = "UNAVAILABLE the command was sent together with a write, which got no answer in time"

func (c *conn) addToBatch(cmd *command, args [][]byte) {
	b := &c.batch
	b.args = append(b.args, args...)
	b.calls = append(b.calls, c.newCall(cmd, b.args[len(b.args)-len(args):]))
	if !cmd.is(writes) {
		b.reads++
	}
	if len(b.calls) >= maxBatch || b.reads >= int(c.window) || !c.batchMayGrow(len(b.calls)) {
		c.runBatch()
	}
}

// runBatch carries out the batch, writes its replies and empties it.
func (c *conn) runBatch() {
	b := &c.batch
	if len(b.calls) == 0 {
		return
	}
	c.runInOrder(b.calls)
	clear(b.calls)
	clear(b.args)
	*b = batch{calls: b.calls[:0], args: b.args[:0]}
}

// runInOrder runs calls together if it can, and otherwise one half after the other. So a
// command that cannot succeed fails alone, and a busy counter ends up with its keeper.
func (c *conn) runInOrder(calls []call) {
	err := c.runTogether(calls)
	if err != nil && len(calls) > 1 && maySucceedApart(err) {
		c.runInOrder(calls[:len(calls)/2])
		c.runInOrder(calls[len(calls)/2:])
		return
	}
	for i := 0; err != nil && i < len(calls); i++ {
		if errors.Is(err, kv.ErrUnknownOutcome) && !calls[i].cmd.is(writes) {
			writeError(&c.out, errReadNotRun)
		} else {
			writeError(&c.out, err)
		}
	}
	c.budget.advance(len(calls))
}

// maySucceedApart reports whether err says that nothing was applied, for a reason other than time.
func maySucceedApart(err error) bool {
	return !slices.ContainsFunc([]error{
		kv.ErrUnknownOutcome, kv.ErrUnavailable, kv.ErrConflict, kv.ErrClosed, errBudgetSpent, context.DeadlineExceeded, context.Canceled,
	}, func(final error) bool { return errors.Is(err, final) })
}

// runTogether writes the replies of all the calls, or else returns an error and writes none.
func (c *conn) runTogether(calls []call) error {
	if ops, replies := opsOnOneKey(calls); ops != nil {
		return c.writeOneKey(ops, replies)
	}
	if done, err := c.readUnchanged(calls); done || err != nil {
		return err
	}
	t := c.newTxn()
	if len(calls) > 1 && anyWrites(calls) {
		t.maxAttempts = batchAttempts
	}
	return c.transact(t, calls, func() {})
}

// opsOnOneKey returns the calls as ops, if all are plain writes of one key. The key's
// keeper applies those in order, and never has a conflict over them.
func opsOnOneKey(calls []call) (ops []kv.Op, replies []func(*resp.Writer, kv.Result)) {
	for _, call := range calls {
		if call.cmd.op == nil || string(call.args[1]) != string(calls[0].args[1]) {
			return nil, nil
		}
		op, reply := call.cmd.op(call.args)
		if reply == nil {
			return nil, nil
		}
		ops, replies = append(ops, op), append(replies, reply)
	}
	return ops, replies
}

func (c *conn) writeOneKey(ops []kv.Op, replies []func(*resp.Writer, kv.Result)) error {
	return c.callDB(func(ctx context.Context) error {
		results, _ := c.db.Batch(ctx, ops) // Each result has its own error.
		for i, res := range results {
			if res.Err == nil || errors.Is(res.Err, kv.ErrConditionFailed) {
				replies[i](&c.out, res)
			} else {
				writeError(&c.out, res.Err)
			}
		}
		return nil
	})
}

// readUnchanged answers calls that each read one key, from this node's copies where it
// has them, which a transaction cannot do. It reads the keys twice. If none has changed,
// all that it read was true between the two rounds.
func (c *conn) readUnchanged(calls []call) (done bool, err error) {
	var keys []string
	places := make([]int, len(calls))
	for i, call := range calls {
		if call.cmd.readReply == nil || len(call.args) != 2 {
			return false, nil
		}
		if places[i] = slices.IndexFunc(keys, func(key string) bool { return key == string(call.args[1]) }); places[i] < 0 {
			places[i], keys = len(keys), append(keys, string(call.args[1]))
		}
	}
	marks, later := absence.Marks{}, absence.Marks{}
	cells, err := c.getMany(keys, marks)
	if err != nil {
		return false, err
	}
	if len(keys) > 1 {
		again, err := c.getMany(keys, later)
		if err != nil || !maps.Equal(marks, later) || !slices.EqualFunc(cells, again, func(a, b kv.Cell) bool { return a.Version == b.Version }) {
			return false, err
		}
	}
	for i, call := range calls {
		call.cmd.readReply(&c.out, cells[places[i]])
		c.sendIfFull()
	}
	return true, nil
}

// getMany also notes the absent keys in marks.
func (c *conn) getMany(keys []string, marks absence.Marks) (cells []kv.Cell, err error) {
	err = c.callDB(func(ctx context.Context) error {
		cells, err = c.db.GetMany(absence.Record(ctx, marks), keys)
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
