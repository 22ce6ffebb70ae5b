package redis

import (
	"context"
	"errors"
	"net"
	"runtime/debug"
	"time"

	"github.com/pogokv/pogokv/kv"
	memory "github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A conn is one client. Its goroutine does everything in order: it parses what
// has arrived, runs it, sends the replies, and only then reads again.
type conn struct {
	*server
	id        int64
	transport *transport
	in        resp.Reader
	out       resp.Writer

	// db is the server's, limited to the client's token. It is nil until the client has authenticated.
	db    *kv.DB
	token kv.Token // What db allows. It only serves to refuse a command early, and alone.

	database                  database
	name, libName, libVersion string

	budget  budget
	batch   batch
	window  readWindow
	multi   *queue // Nil outside MULTI.
	watched watchList
	script  *txn // Set only in the conn that runs a script's commands.

	holds *holds
	// dbCtx is the server's, but charges large reads to holds.replies.
	dbCtx           context.Context
	batchRoom       int           // Commands of a batch that holds.requests covers.
	waitedForMemory time.Duration // By the input that has yet to be run.

	quitting bool
	// sendErr says why replies can no longer be sent. The writes that the client
	// has sent are still applied, as in Redis.
	sendErr error
}

func newConn(s *server, id int64, socket net.Conn) *conn {
	holds := s.newHolds(func() { _ = socket.Close() })
	return &conn{
		server: s, id: id, transport: newTransport(s, socket, holds), holds: holds, dbCtx: memory.ChargeReads(s.dbCtx, holds.replies),
		budget: budget{limit: s.limits.pipelineBudget}, window: firstReadWindow,
	}
}

func (c *conn) serve() {
	client := c.transport.socket.RemoteAddr()
	defer c.holds.release()
	defer c.transport.close()
	defer func() {
		if bug := recover(); bug != nil {
			c.log.Error("closed a Redis connection because of a bug", "client", client, "panic", bug, "stack", string(debug.Stack()))
		}
	}()
	if err := c.transport.handshake(); err != nil {
		c.log.Debug("TLS handshake failed on the Redis port", "client", client, "error", err)
		return
	}
	c.grant(c.dbWithoutToken())
	c.in.OnSkip, c.in.Reserve = c.noteFailure, c.reserveBuffer

	for !c.quitting {
		args, err := c.in.Next()
		switch {
		case args != nil:
			c.dispatch(args)
			c.sendIfFull()
			c.releaseValues()
		case errors.Is(err, resp.ErrHTTP):
			c.log.Warn("closed a connection that spoke HTTP to the Redis port; a web page may be trying to reach it", "client", client)
			return
		case err != nil:
			c.rejectInput(err)
		default:
			c.runBatch()
			c.send()
			c.releaseValues()
			if c.fill() != nil {
				return
			}
			c.logOutIfRevoked()
		}
	}
	if c.send(); c.sendErr == nil {
		c.transport.stopReadAhead()
		linger(c.transport.socket, c.limits.lingerTime)
	}
}

func (c *conn) dbWithoutToken() *kv.DB {
	if c.server.db.Secured() {
		return nil
	}
	return c.server.db
}

func (c *conn) logOutIfRevoked() {
	if c.db == nil || !c.db.Secured() {
		return
	}
	if _, err := c.db.Rights(); err != nil {
		c.multi, c.watched = nil, watchList{}
		c.grant(nil)
	}
}

// grant sets the client's rights, and the limits that go with them.
func (c *conn) grant(db *kv.DB) {
	if c.db, c.token = db, (kv.Token{}); db != nil {
		c.token, _ = db.Rights() // If it has just been revoked, db refuses every call.
	}
	c.transport.setAuthenticated(db != nil)
	c.in.Limits = resp.Limits{Args: maxArgs, Bytes: maxCommandBytes}
	if db == nil {
		c.in.Limits = resp.Limits{Args: maxArgsBeforeAuth, Bytes: maxBytesBeforeAuth}
	}
}

// rejectInput answers input that the reader could not parse as a command.
func (c *conn) rejectInput(err error) {
	switch {
	case !errors.Is(err, resp.ErrTooLarge):
		c.quitting = true
	case c.db == nil:
		err, c.quitting = errNoAuth, true
	default:
		err = replyErrorf("ERR too large: a command may have %d arguments and %d bytes, and a value %d bytes (8 MiB)", maxArgs, maxCommandBytes, kv.MaxValueBytes)
	}
	c.reject(err)
}

// sendIfFull sends the replies so far if they are too long to keep until the end
// of the pipeline.
func (c *conn) sendIfFull() {
	if n := c.out.Len(); n >= sendAtBytes || n > freeBytes && c.holds.replies.Crowded() {
		c.send()
	}
}

func (c *conn) send() {
	if c.sendErr == nil && c.out.Len() > 0 {
		c.holds.replies.Set(max(c.holds.replies.Size(), chargeFor(c.out.Len())))
		began := time.Now()
		if c.sendErr = c.transport.send(c.out.Bytes()); c.sendErr != nil {
			c.log.Debug("cannot send to a Redis client", "client", c.transport.socket.RemoteAddr(), "error", c.sendErr)
		}
		c.budget.exclude(time.Since(began))
	}
	if c.out.Reset(); cap(c.out.Bytes()) > 2*freeBytes {
		c.out = resp.Writer{RESP3: c.out.RESP3}
	}
}
