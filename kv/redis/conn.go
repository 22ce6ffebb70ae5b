package redis

import (
	"context"
	"errors"
	"net"
	"runtime/debug"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A conn is one client. Its goroutine does everything in order: it parses what
// has arrived, runs it, sends the replies, and only then reads again.
type conn struct {
	*server
	id   int64
	link *link
	in   resp.Reader
	out  resp.Writer

	access                    kv.Access // Empty until it has shown a token.
	name, libName, libVersion string

	run     run
	window  window
	multi   *queue // Nil outside MULTI.
	watched watchList

	quitting bool
	broken   error // Why replies can no longer be sent.
}

func newConn(s *server, id int64, socket net.Conn) *conn {
	return &conn{server: s, id: id, link: newLink(s, socket), window: firstWindow}
}

func (c *conn) serve() {
	client := c.link.socket.RemoteAddr()
	defer c.link.socket.Close()
	defer func() {
		if bug := recover(); bug != nil {
			c.log.Error("closed a Redis connection because of a bug", "client", client, "panic", bug, "stack", string(debug.Stack()))
		}
	}()
	if err := c.link.open(); err != nil {
		c.log.Debug("TLS handshake failed on the Redis port", "client", client, "error", err)
		return
	}
	c.grant(c.accessWithoutToken())

	for c.broken == nil && !c.quitting {
		args, err := c.in.Next()
		switch {
		case args != nil:
			c.dispatch(args)
			c.sendIfLong()
		case errors.Is(err, resp.ErrHTTP):
			c.log.Warn("closed a connection that spoke HTTP to the Redis port; a web page may be trying to reach it", "client", client)
			return
		case err != nil:
			c.refuseInput(err)
		default:
			c.settle()
			c.send()
			if c.broken == nil && c.in.Fill(c.link) != nil {
				return
			}
		}
	}
	if c.send(); c.broken != nil {
		c.log.Debug("cannot send to a Redis client", "client", client, "error", c.broken)
		return
	}
	c.link.linger()
}

func (c *conn) accessWithoutToken() kv.Access {
	if c.db.Secured() {
		return ""
	}
	return kv.ReadWrite
}

// grant sets the client's rights, and the limits that go with them.
func (c *conn) grant(access kv.Access) {
	c.access = access
	c.link.trust(access != "")
	c.in.Limits = resp.Limits{Args: maxArgs, Bytes: maxCommandBytes}
	if access == "" {
		c.in.Limits = resp.Limits{Args: strangerArgs, Bytes: strangerCommandBytes}
	}
}

// refuseInput answers what the reader could not make a command of.
func (c *conn) refuseInput(err error) {
	switch {
	case !errors.Is(err, resp.ErrTooLarge):
		c.quitting = true
	case c.access == "":
		err, c.quitting = errNoAuth, true
	default:
		err = refusef("ERR too large: a command may have %d arguments and %d bytes, and a value %d bytes (8 MiB)", maxArgs, maxCommandBytes, kv.MaxValueBytes)
	}
	c.reject(err)
}

// reject answers a command that cannot be run at all, which dooms a MULTI.
func (c *conn) reject(err error) {
	c.settle()
	if c.multi != nil {
		c.multi.doom()
	}
	writeError(&c.out, err)
}

func (c *conn) dispatch(args [][]byte) {
	cmd := c.lookup(args[0])
	if err := c.vet(cmd, args); err != nil {
		if cmd != nil && cmd.name == "watch" && len(args) > 1 {
			c.watched.incomplete = true
		}
		c.reject(err)
		return
	}
	if c.multi != nil && !cmd.is(neverQueued) {
		c.enqueue(cmd, args)
		return
	}
	if c.join(cmd, args) {
		return
	}
	c.settle()
	if cmd.local != nil {
		c.runLocal(cmd, args)
	} else if err := c.transact([]call{{cmd, args}}, nil, func() {}); err != nil {
		writeError(&c.out, err)
	}
}

// vet makes the checks that need no data, in the order in which Redis does.
func (c *conn) vet(cmd *command, args [][]byte) error {
	switch {
	case cmd == nil:
		return unknownCommand(args)
	case cmd.arity > 0 && len(args) != cmd.arity, len(args) < -cmd.arity:
		return wrongArity(cmd.name)
	case c.access == "" && !cmd.is(beforeAuth):
		return errNoAuth
	case c.access != kv.ReadWrite && cmd.is(writes):
		return refusef("NOPERM the token is read-only, so it cannot run the '%s' command", cmd.name)
	case c.multi != nil && cmd.is(notInMulti):
		return refusal("ERR Command not allowed inside a transaction")
	}
	return cmd.checkSizes(args)
}

func (c *conn) runLocal(cmd *command, args [][]byte) {
	if err := cmd.local(c, args); err != nil {
		writeError(&c.out, err)
	}
}

// writeContext is for one call that writes.
func (c *conn) writeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.calling, c.limits.writing)
}

func (c *conn) sendIfLong() {
	if c.out.Len() >= sendAtBytes {
		c.send()
	}
}

func (c *conn) send() {
	if c.broken == nil && c.out.Len() > 0 {
		c.broken = c.link.send(c.out.Bytes())
	}
	c.out.Reset()
}
