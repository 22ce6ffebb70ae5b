package redis

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell/absence"
)

// argOverhead is about what a queued argument takes besides its bytes.
const argOverhead = 48

// A queue holds the commands since MULTI.
type queue struct {
	calls    []call
	bytes    int
	database database // Of the next command to be queued.
	aborted  bool     // A command was rejected, so none will run.
}

func (q *queue) abort() { *q = queue{database: q.database, aborted: true} }

func (c *conn) beginMulti([][]byte) error {
	if c.multi != nil {
		return replyError("ERR MULTI calls can not be nested")
	}
	c.multi = &queue{database: c.database}
	return c.ok()
}

func (c *conn) enqueue(cmd *command, args [][]byte) {
	if cmd.name == "select" {
		c.multi.database, _ = parseDatabase(args[1]) // checkSelect has accepted it.
	}
	if q := c.multi; !q.aborted {
		kept := make([][]byte, len(args))
		for i, arg := range args {
			kept[i] = bytes.Clone(arg)
			q.bytes += len(arg) + argOverhead
		}
		if q.bytes > c.limits.queueBytes {
			c.reject(fmt.Errorf("%w: the limit of the commands after MULTI is %d bytes", kv.ErrTooLarge, c.limits.queueBytes))
			return
		}
		if err := c.reserveRequests(c.in.Size()); err != nil {
			c.reject(err)
			return
		}
		q.calls = append(q.calls, c.newCall(cmd, kept))
	}
	c.out.Status("QUEUED")
}

func (c *conn) exec([][]byte) error {
	q, w := c.multi, c.watched
	if q == nil {
		return replyError("ERR EXEC without MULTI")
	}
	c.multi, c.watched = nil, watchList{}
	if q.aborted {
		return replyError("EXECABORT Transaction discarded because of previous errors.")
	}
	err := errWatched
	if !w.failed {
		t := c.newTxn()
		t.watched = w
		err = c.transact(t, q.calls, func() { c.out.Array(len(q.calls)) })
	}
	if errors.Is(err, errWatched) || errors.Is(err, absence.ErrBroken) {
		c.out.NullArray()
		return nil
	}
	if err != nil && q.database != c.database {
		c.deselect() // A queued SELECT has failed with the transaction.
	}
	return err
}

func (c *conn) discard(args [][]byte) error {
	if c.multi == nil {
		return replyError("ERR DISCARD without MULTI")
	}
	c.multi = nil
	return c.unwatch(args)
}

// A watchList has the version of each stored key when it was first watched.
type watchList struct {
	versions map[string]kv.Version
	absent   absence.Marks // Of the keys whose version is zero.
	// failed says that a WATCH failed. The client may have sent EXEC already,
	// which must not run unguarded.
	failed bool
	bytes  int // About what the keys take.
}

func (c *conn) watch(args [][]byte) error {
	if c.multi != nil {
		return replyError("ERR WATCH inside MULTI is not allowed")
	}
	if err := c.recordVersions(args[1:]); err != nil {
		c.watched = watchList{failed: true}
		return err
	}
	return c.ok()
}

func (c *conn) recordVersions(rest [][]byte) error {
	if c.watched.versions == nil {
		c.watched.versions, c.watched.absent = map[string]kv.Version{}, absence.Marks{}
	}
	versions := c.watched.versions
	for len(rest) > 0 {
		var keys []string
		for ; len(rest) > 0 && len(keys) < int(c.window); rest = rest[1:] {
			if _, again := versions[string(rest[0])]; !again {
				keys = append(keys, string(rest[0]))
			}
		}
		cells, err := c.getMany(keys, c.watched.absent)
		if err != nil {
			return err
		}
		for i, key := range keys {
			versions[key] = cells[i].Version
			c.watched.bytes += len(key) + argOverhead
		}
		if err := c.reserveRequests(c.in.Size()); err != nil {
			return err
		}
		if len(versions) > kv.MaxTxKeys {
			return fmt.Errorf("%w: the limit of a transaction is %d keys", kv.ErrTooLarge, kv.MaxTxKeys)
		}
	}
	return nil
}

func (c *conn) unwatch([][]byte) error {
	c.watched = watchList{}
	return c.ok()
}
