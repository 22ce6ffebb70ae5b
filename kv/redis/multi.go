package redis

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv"
)

// argOverhead is about what a queued argument takes besides its bytes.
const argOverhead = 48

// A queue holds the commands since MULTI.
type queue struct {
	calls  []call
	bytes  int
	doomed bool // One was rejected, so none will run.
}

func (q *queue) doom() { *q = queue{doomed: true} }

func (c *conn) begin([][]byte) error {
	if c.multi != nil {
		return refusal("ERR MULTI calls can not be nested")
	}
	c.multi = &queue{}
	return c.ok()
}

func (c *conn) enqueue(cmd *command, args [][]byte) {
	if q := c.multi; !q.doomed {
		kept := make([][]byte, len(args))
		for i, arg := range args {
			kept[i] = bytes.Clone(arg)
			q.bytes += len(arg) + argOverhead
		}
		if q.bytes > c.limits.queueBytes {
			c.reject(fmt.Errorf("%w: the limit of the commands after MULTI is %d bytes", kv.ErrTooLarge, c.limits.queueBytes))
			return
		}
		q.calls = append(q.calls, call{cmd, kept})
	}
	c.out.Status("QUEUED")
}

func (c *conn) exec([][]byte) error {
	q, w := c.multi, c.watched
	if q == nil {
		return refusal("ERR EXEC without MULTI")
	}
	c.multi, c.watched = nil, watchList{}
	if q.doomed {
		return refusal("EXECABORT Transaction discarded because of previous errors.")
	}
	err := errWatched
	if !w.incomplete {
		err = c.transact(q.calls, w.versions, func() { c.out.Array(len(q.calls)) })
	}
	if errors.Is(err, errWatched) {
		c.out.NullArray()
		return nil
	}
	return err
}

func (c *conn) discard(args [][]byte) error {
	if c.multi == nil {
		return refusal("ERR DISCARD without MULTI")
	}
	c.multi = nil
	return c.unwatch(args)
}

// A watchList has the version of each key when it was first watched.
type watchList struct {
	versions map[string]kv.Version
	// incomplete says that a WATCH failed. The client may have sent EXEC already,
	// which must not run unguarded.
	incomplete bool
}

func (c *conn) watch(args [][]byte) error {
	if c.multi != nil {
		return refusal("ERR WATCH inside MULTI is not allowed")
	}
	if err := c.noteVersions(args[1:]); err != nil {
		c.watched = watchList{incomplete: true}
		return err
	}
	return c.ok()
}

func (c *conn) noteVersions(rest [][]byte) error {
	if c.watched.versions == nil {
		c.watched.versions = map[string]kv.Version{}
	}
	versions := c.watched.versions
	for len(rest) > 0 {
		var keys []string
		for ; len(rest) > 0 && len(keys) < int(c.window); rest = rest[1:] {
			if _, again := versions[string(rest[0])]; !again {
				keys = append(keys, string(rest[0]))
			}
		}
		cells, err := c.db.GetMany(c.calling, keys)
		if err != nil {
			return err
		}
		for i, key := range keys {
			versions[key] = cells[i].Version
		}
		if len(versions) > kv.MaxTxKeys {
			return fmt.Errorf("%w: the limit of a transaction is %d keys", kv.ErrTooLarge, kv.MaxTxKeys)
		}
		c.window.fit(cells)
	}
	return nil
}

func (c *conn) unwatch([][]byte) error {
	c.watched = watchList{}
	return c.ok()
}
