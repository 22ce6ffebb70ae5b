package front

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/wire"
)

// directReadTimeout is how long a direct read is tried, and a direct write has one
// round. A node that is cut off would otherwise hold calls that another could serve.
const directReadTimeout = time.Second

// A serverCall is a call of a thin client, from its arrival to its reply.
type serverCall struct {
	server  *Server
	conn    *wire.Conn
	node    Node // The node, behind a guard if the client has a token.
	id      uint64
	direct  bool
	bytes   int64 // What the call adds to Server.bytes while it has a worker.
	request request
	arrived time.Time    // Set if the request has a timeout.
	write   PendingWrite // Set if the connection's reader has started the write.

	// Calls are used again, and these spare a call of one key any allocation here.
	reader       codec.Reader
	key          [1]string
	op           [1]cell.Op
	found        [1]cell.Cell
	result       [1]cell.Result
	onFirstRound func(PendingWrite)
	onWorker     func()
}

// newCall decodes a call. Its reader says whether the body was well formed.
func (s *Server) newCall(conn *wire.Conn, node Node, id uint64, direct bool, body []byte) *serverCall {
	c, _ := s.calls.Get().(*serverCall)
	if c == nil {
		c = &serverCall{server: s}
		c.onFirstRound, c.onWorker = c.afterFirstRound, c.run
	}
	c.conn, c.node, c.id, c.direct, c.bytes, c.reader = conn, node, id, direct, int64(len(body)), codec.Reader{B: body}
	c.request.read(&c.reader, c.key[:0], c.op[:0])
	return c
}

// start runs on the connection's reader, which must wait neither for a nest nor for
// the disk. So only the hot cache answers here, and all that waits gets a worker.
func (c *serverCall) start() {
	q, node := &c.request, c.node
	if q.plainGet() {
		if found := node.Peek(q.keys[0]); found != nil {
			c.reply(&response{cells: append(c.found[:0], *found)})
			return
		}
	}
	if err := c.check(); err != nil {
		c.reply(&response{err: err})
		return
	}
	if q.verb == verbRead && c.direct {
		q.timeout = min(cmp.Or(q.timeout, directReadTimeout), directReadTimeout)
	}
	if q.verb == verbScan {
		c.bytes += scanBytes
	}
	if q.timeout > 0 {
		c.arrived = time.Now()
	}
	if q.smallWrite() && node.SeenIsInRange(q.ticket.Seen) {
		// Most such writes need one round, and so no worker. They need no timer either:
		// one that fired could only say "outcome unknown", as the client's own does.
		node.StartWrite(q.ticket.Call, q.ops, c.result[:], q.timeout, c.onFirstRound)
	} else {
		c.handToWorker()
	}
}

// check returns why the call is refused, or nil.
func (c *serverCall) check() error {
	q := &c.request
	switch err := q.validate(); {
	case err != nil || q.ticket.IsZero():
		return err
	case !c.server.node.Numbering().NumberIsInRange(q.ticket.Call, time.Now().UnixNano()):
		return errWildClock
	}
	return nil
}

// afterFirstRound must not block: it runs on the goroutine that brought the answer.
func (c *serverCall) afterFirstRound(w PendingWrite) {
	c.write = w
	switch {
	case w.Done():
		p := c.serve(c.conn.Context())
		c.reply(&p)
	case c.direct:
		c.returnToClient() // The client turns to its main node.
	default:
		c.handToWorker()
	}
}

func (c *serverCall) handToWorker() {
	s := c.server
	limit := int64(s.memory.Limit.Calls())
	if c.bytes <= budget.Large {
		limit *= 2 // Large calls never keep small ones out.
	}
	if s.bytes.Add(c.bytes)-c.bytes >= limit || !s.workers.Go(c.onWorker) {
		s.bytes.Add(-c.bytes)
		c.returnToClient()
	}
}

// returnToClient answers a call that the node will take no further.
func (c *serverCall) returnToClient() {
	if c.write != nil && c.write.InDoubt() {
		c.reply(&response{admission: leftInDoubt})
	} else {
		c.reply(&response{admission: overloaded})
	}
}

// run serves the call on a worker.
func (c *serverCall) run() {
	defer c.server.bytes.Add(-c.bytes)
	if v := c.request.verb; v == verbAwaitLock || v == verbReserve {
		defer c.server.waiting.Add(-1)
		if c.server.waiting.Add(1) > maxWaiting {
			c.returnToClient()
			return
		}
	}
	ctx := c.conn.Context()
	if timeout := c.request.timeout; timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithDeadline(ctx, c.arrived.Add(timeout))
		defer cancel()
	}
	if c.request.verb == verbRead {
		hold := c.server.memory.Replies.NewHold(nil) // Needs no eviction callback: it ends with this function, however slow the client is.
		defer hold.Set(0)
		ctx = budget.ChargeReads(ctx, hold)
	}
	ctx, stop := untilCutOff(ctx, c.server.node)
	defer stop()
	p := c.serve(ctx)
	if errors.Is(context.Cause(ctx), errCutOff) {
		_ = c.conn.Send(kindDraining, nil) // If it is lost, so is the reply.
		p.sendElsewhere()
	}
	if c.conn.Congested() && !c.request.changes() {
		p = response{admission: overloaded} // Many large replies at once would close the connection.
	}
	c.reply(&p)
}

// serve has the node do what is left of the call.
func (c *serverCall) serve(ctx context.Context) (p response) {
	q, node := &c.request, c.node
	if c.write == nil && q.changes() {
		p.err = node.CheckSeen(ctx, q.ticket.Seen)
	}
	switch {
	case p.err != nil:
	case c.write != nil:
		c.write.Finish(ctx)
		p.results = c.result[:]
	case q.verb == verbWrite:
		p.results = node.WriteCall(ctx, q.ticket.Call, q.ops)
	case q.verb == verbRead:
		p.cells, p.err = readCharged(ctx, node, q.keys, q.quorum)
	case q.ranges != nil:
		p.results = make([]cell.Result, len(q.ops))
		ctx = rights.WithCaller(ctx, rights.OfTrusted(c.conn).Name) // For a client with a named token, guard replaces this with that name.
		p.rangeCells, p.err = node.CommitRangesCall(ctx, q.ticket.Call, q.ops, q.ranges, q.turn.ID)
	case q.verb == verbCommit:
		p.results, p.err = node.CommitCall(ctx, q.ticket.Call, q.ops, q.turn.ID)
	case q.isOfLock():
		p.results, p.err = serveLock(ctx, node, q)
	case q.verb == verbReserve:
		p.results, p.err = node.Reserve(ctx, q.turn, q.ops)
	case q.verb == verbSettle:
		p.results, p.err = node.Settle(ctx, q.ticket.Call, q.places)
	case q.verb == verbScan:
		p.page, p.err = node.Scan(ctx, q.query)
	}
	nothingApplied := len(p.results) > 0
	for i := range p.results {
		nothingApplied = nothingApplied && stoppedBeforeApplying(p.results[i].Err)
		p.results[i].Err = forClient(p.results[i].Err)
	}
	if nothingApplied || stoppedBeforeApplying(p.err) {
		return response{admission: closing}
	}
	p.err = forClient(p.err)
	return p
}

// reply answers the client, and keeps c for another call.
func (c *serverCall) reply(p *response) {
	s := c.server
	w := s.buffers.Get()
	p.horizon, p.openings, p.seen = s.node.Numbering().Horizon(), s.node.Openings(), s.node.Seen()
	p.write(w, c.request.verb)
	if len(w.B) > budget.Large && !c.request.changes() && c.conn.Crowded() {
		w.B = w.B[:0]
		(&response{admission: overloaded}).write(w, c.request.verb)
	}
	c.conn.Reply(c.id, w.B)
	s.buffers.Put(w)
	*c = serverCall{server: s, onFirstRound: c.onFirstRound, onWorker: c.onWorker}
	s.calls.Put(c)
}

// stoppedBeforeApplying reports whether the node stopped before it did anything, so that the
// client can take its call to another.
func stoppedBeforeApplying(err error) bool {
	return errors.Is(err, fault.ErrClosed) && !errors.Is(err, fault.ErrUnknownOutcome)
}

var errNodeStopped = errors.New("the node has stopped")

// forClient rewords fault.ErrClosed for a client, whose own DB is still open.
func forClient(err error) error {
	switch {
	case !errors.Is(err, fault.ErrClosed):
		return err
	case errors.Is(err, fault.ErrUnknownOutcome) && errors.Is(err, fault.ErrNoSpace):
		return fault.Unknown(fmt.Errorf("%w: %w", errNodeStopped, fault.ErrNoSpace))
	case errors.Is(err, fault.ErrUnknownOutcome):
		return fault.Unknown(errNodeStopped)
	default:
		return fault.Unavailable(fmt.Errorf("%w: %s", errNodeStopped, err.Error()))
	}
}
