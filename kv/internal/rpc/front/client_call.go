package front

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/wire"
)

var (
	errOverloaded      = fault.Overloaded("the node has more calls than it can take")
	errLargeTurnedAway = fault.Overloaded("the node has more large writes than it can take")
	errClosing         = errors.New("the node is closing")
	errUnsettled       = errors.New("the node has had no answer from the keeper")
)

// largeBackOff is about how long a large write that was turned away waits to be sent again.
const largeBackOff = 400 * time.Millisecond

// call has a node serve q: the keeper of its key if the client has a direct route
// there, and otherwise or after that the client's main node.
func (c *Client) call(ctx context.Context, q *request) (p response, err error) {
	if conn, report := c.direct.find(q); conn != nil {
		final, err := c.send(ctx, conn, report, q, &p)
		conn.release()
		if final && (q.changes() || !errors.Is(err, fault.ErrUnavailable)) {
			return p, err
		}
	}
	err = c.withFailover(ctx, func(conn *countedConn) (bool, error) { return c.send(ctx, conn, nil, q, &p) })
	return p, err
}

// withFailover calls try with a connection, to one node after another if need be,
// until its result is final. A try that is not final must have changed nothing.
func (c *Client) withFailover(ctx context.Context, try func(*countedConn) (final bool, err error)) error {
	var loop retry.Loop
	start := time.Now()
	for loop.Next(ctx, c.life, nil) {
		conn, err := c.acquire(ctx)
		final := isFinal(err)
		if err == nil {
			final, err = try(conn)
			c.leaveIfCutOff(conn, err)
			conn.release()
		}
		if final {
			return err
		}
		// A call that an overloaded node takes at the last moment would end in doubt.
		if deadline, ok := ctx.Deadline(); ok && isOverload(err) && time.Until(deadline) < time.Since(start) {
			return errOverloaded
		}
		if errors.Is(err, errLargeTurnedAway) {
			loop.BackOffFor(err, largeBackOff)
		} else {
			loop.BackOff(err)
		}
	}
	return loop.Err()
}

func isOverload(err error) bool {
	return errors.Is(err, fault.ErrOverloaded) || errors.Is(err, wire.ErrNoRoom)
}

// leaveIfCutOff sends later calls to the next address after a node has said that the
// cluster is unavailable, since perhaps only that node is cut off.
func (c *Client) leaveIfCutOff(conn *countedConn, err error) {
	if errors.Is(err, fault.ErrUnavailable) && !isOverload(err) && len(c.addrs) > 1 {
		conn.drain()
	}
}

// send has one node serve q, and reads the response into p. Unless the result is final, q
// has certainly changed nothing. report is nil unless conn is a direct route.
func (c *Client) send(ctx context.Context, conn *countedConn, report *keeperReport, q *request, p *response) (final bool, err error) {
	bytes := 0
	for i := range q.ops {
		bytes += q.ops[i].Size()
	}
	if bytes > budget.Large {
		if err := c.sending.Take(ctx, c.life, bytes); err != nil {
			return true, err
		}
		defer func() {
			c.sending.GiveAfterReply(bytes, isOverload(err) || len(p.results) > 0 && isOverload(p.results[0].Err))
			if !final && isOverload(err) {
				err = errLargeTurnedAway
			}
		}()
	}
	if q.changes() {
		return c.sendChange(ctx, conn, report, q, p)
	}
	return c.sendOnce(ctx, conn, report, q, p)
}

// sendOnce is send with one message, which may leave the outcome unknown.
func (c *Client) sendOnce(ctx context.Context, conn *countedConn, report *keeperReport, q *request, p *response) (final bool, err error) {
	body, err := c.roundTrip(ctx, conn.Conn, report, q)
	if err == nil {
		r := codec.Reader{B: body}
		p.read(&r, q)
		err = r.Done()
	}
	if err == nil {
		c.numbering.RaiseHorizon(p.horizon)
		c.numbering.Saw(p.seen)
		if p.openings > c.openings.Load() {
			c.openings.Store(p.openings)
		}
	}
	switch {
	case err != nil && q.changes() && !errors.Is(err, wire.ErrNotSent):
		return true, fault.Unknown(errors.Join(err, context.Cause(c.life)))
	case err != nil:
		return false, err
	case p.admission == overloaded:
		return false, errOverloaded
	case p.admission == leftInDoubt:
		return true, fault.Unknown(errUnsettled)
	case p.admission == cutOff:
		conn.drain()
		return false, errCutOff
	case p.admission != admitted:
		conn.drain()
		return false, errClosing
	case len(p.results) > 0:
		c.leaveIfCutOff(conn, p.results[0].Err)
	}
	return true, p.err
}

func (c *Client) roundTrip(ctx context.Context, conn *wire.Conn, report *keeperReport, q *request) ([]byte, error) {
	if q.timeout = nodeTimeout(ctx, conn); q.verb == verbSettle {
		q.timeout = min(cmp.Or(q.timeout, settleTimeout), settleTimeout)
	}
	if !q.began.IsZero() {
		q.turn.Age = time.Since(q.began)
	}
	w := c.buffers.Get()
	defer c.buffers.Put(w)
	q.write(w)
	if report == nil {
		return conn.Call(ctx, KindCall, w.B)
	}
	return conn.CallUntil(ctx, report.silent, kindDirectCall, w.B)
}

// nodeTimeout is how long the node may try: a little less than the caller waits, so
// that the node can still say that a write was not applied.
func nodeTimeout(ctx context.Context, conn *wire.Conn) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	left := time.Until(deadline)
	return max(left-min(left/10, 500*time.Millisecond)-conn.RTT(), left/2, 1)
}
