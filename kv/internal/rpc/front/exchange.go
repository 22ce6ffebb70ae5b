package front

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/wire"
)

// persist calls try with a link until it says that it is done. Otherwise try has
// certainly changed nothing, and says why it failed.
func (c *Client) persist(ctx context.Context, try func(*link) (done bool, err error)) error {
	var backoff retry.Backoff
	var cause error
	ended := retry.Ended(ctx, c.life)
	for ended == nil {
		l, err := c.acquire(ctx)
		done := isFinal(err)
		if err == nil {
			done, err = try(l)
			if errors.Is(err, fault.ErrUnavailable) && len(c.addrs) > 1 {
				l.retire() // Perhaps it is only this node that is cut off.
			}
			l.release()
		}
		if done {
			return err
		}
		cause, ended = err, backoff.Wait(ctx, c.life, nil)
	}
	if c.life.Err() != nil {
		return context.Cause(c.life)
	}
	if cause != nil && !errors.Is(cause, ended) {
		ended = fmt.Errorf("%w (%w)", cause, ended)
	}
	return fault.Unavailable(ended)
}

var (
	errFull    = errors.New("the node has more calls than it can take")
	errClosing = errors.New("the node is closing")
)

// An exchange is one call. Its room spares one with a single key any allocation.
type exchange struct {
	request  request
	response response
	reader   codec.Reader
	key      [1]string
	op       [1]cell.Op
	found    [1]cell.Cell
	result   [1]cell.Result
}

func (c *Client) newExchange() *exchange {
	if x, ok := c.exchanges.Get().(*exchange); ok {
		return x
	}
	return new(exchange)
}

func (c *Client) recycle(x *exchange) {
	*x = exchange{}
	c.exchanges.Put(x)
}

func (c *Client) call(ctx context.Context, q request) (response, error) {
	x := &exchange{request: q}
	err := c.carryOut(ctx, x)
	return x.response, err
}

func (c *Client) carryOut(ctx context.Context, x *exchange) error {
	if l, by := c.shortcuts.to(&x.request); l != nil {
		done, err := c.try(ctx, l, by, x)
		if l.release(); done && (x.request.changes() || !errors.Is(err, fault.ErrUnavailable)) {
			return err
		}
	}
	return c.persist(ctx, func(l *link) (bool, error) { return c.try(ctx, l, nil, x) })
}

// send sends one request, as a shortcut if that is by a claim, and returns the reply.
func (c *Client) send(ctx context.Context, conn *wire.Conn, by *claim, q *request) ([]byte, error) {
	q.timeout = nodeTime(ctx, conn)
	w := c.buffers.Get()
	defer c.buffers.Put(w)
	switch q.write(w); {
	case by == nil:
		return conn.Call(ctx, KindCall, w.B)
	case q.verb == verbRead:
		return conn.CallUntil(ctx, by.silent, kindShortcut, w.B)
	}
	return conn.Call(ctx, kindShortcut, w.B)
}

// try sends the request once. Unless it is done, it has certainly changed nothing.
func (c *Client) try(ctx context.Context, l *link, by *claim, x *exchange) (done bool, err error) {
	q, p := &x.request, &x.response
	body, err := c.send(ctx, l.conn, by, q)
	if err == nil {
		x.reader = codec.Reader{B: body}
		p.read(&x.reader, q, x.found[:0], x.result[:0])
		err = x.reader.Done()
	}
	switch {
	case err != nil && q.changes() && !errors.Is(err, wire.ErrNotSent):
		return true, fault.Unknown(errors.Join(err, context.Cause(c.life)))
	case err != nil:
		return false, err
	case p.standing == full:
		return false, errFull
	case p.standing != taken:
		l.retire()
		return false, errClosing
	case len(p.results) > 0 && errors.Is(p.results[0].Err, fault.ErrUnavailable) && len(c.addrs) > 1:
		l.retire()
	}
	return true, p.err
}

// nodeTime is how long the node may try: a little less than the caller waits, so
// that it can still say that a write was not applied.
func nodeTime(ctx context.Context, conn *wire.Conn) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	left := time.Until(deadline)
	return max(left-min(left/10, 500*time.Millisecond)-conn.RTT(), left/2, 1)
}
