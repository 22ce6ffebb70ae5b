package redis

import (
	"context"
	"errors"
	"time"

	memory "github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

const (
	// A connection may have freeBytes of commands, and as much of replies, without asking.
	// So small commands never wait for large ones.
	freeBytes = memory.Large
	// bytesPerClient is the node's memory for each client that the port accepts.
	bytesPerClient = 100 << 10
	// A command in a batch takes about callBytes on its way through the DB. A batch asks
	// for the memory of batchStep commands at a time.
	callBytes, batchStep = 512, 16
)

// holds has a connection's parts of the node's memory.
type holds struct {
	// requests covers the reader's buffer, the batch, the commands after MULTI and the watched keys.
	requests *memory.Hold
	replies  *memory.Hold // Covers the values that were read, and the replies not yet sent.
	ahead    *memory.Hold // Covers what the transport has read ahead.
}

func (s *server) newHolds(evict func()) *holds {
	pools := memory.Of(s.db)
	return &holds{pools.Requests.NewHold(evict), pools.Replies.NewHold(evict), s.readAhead.NewHold(evict)}
}

func (h *holds) all() [3]*memory.Hold { return [...]*memory.Hold{h.requests, h.replies, h.ahead} }

func (h *holds) release() {
	for _, hold := range h.all() {
		hold.Set(0)
	}
}

// awaitClient and clientMoved enclose a wait for the client, which is evicted if it is too
// slow while others need its memory.
func (h *holds) awaitClient() {
	for _, hold := range h.all() {
		hold.AwaitClient()
	}
}

func (h *holds) clientMoved(bytes int) {
	for _, hold := range h.all() {
		hold.ClientMoved(bytes)
	}
}

// chargeFor returns what so many bytes count for.
func chargeFor(bytes int) int {
	if bytes <= freeBytes {
		return 0
	}
	return bytes
}

// requestBytes is the size of holds.requests, given that of the reader's buffer.
func (c *conn) requestBytes(buffer int) int {
	bytes := buffer + c.batchRoom*callBytes + c.watched.bytes
	if c.multi != nil {
		bytes += c.multi.bytes
	}
	return chargeFor(bytes)
}

// reserveRequests makes holds.requests cover what the connection has, with a buffer of
// this size. The time that it waits counts against the pipeline's budget.
func (c *conn) reserveRequests(buffer int) error {
	bytes := c.requestBytes(buffer)
	if c.holds.requests.TryResize(bytes) {
		return nil
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(c.inputCtx, c.limits.pipelineBudget)
	defer cancel()
	defer func() { c.waitedForMemory += time.Since(began) }()
	return c.holds.requests.Resize(ctx, bytes)
}

// reserveBuffer is the reader's Reserve.
func (c *conn) reserveBuffer(size int, needed bool) bool {
	if needed {
		return c.reserveRequests(size) == nil
	}
	return c.holds.requests.TryResize(c.requestBytes(size))
}

// batchMayGrow reports whether there is memory for a batch of more than so many commands.
func (c *conn) batchMayGrow(commands int) bool {
	if commands < c.batchRoom+batchStep {
		return true
	}
	c.batchRoom += batchStep
	if !c.holds.requests.TryResize(c.requestBytes(c.in.Size())) {
		c.batchRoom -= batchStep
		return false
	}
	return true
}

// fill reads from the client once. While it waits, it gives back the memory that only
// made the connection faster: soon, or at once if others need it.
func (c *conn) fill() error {
	if !c.in.Partial() || !c.budget.fixed && c.budget.progress > 0 {
		c.waitedForMemory = 0
	}
	for idle := false; ; idle = true {
		if idle || c.holds.requests.Crowded() {
			c.in.Shrink()
			c.batch, c.batchRoom = batch{}, 0
		}
		c.holds.requests.Set(c.requestBytes(c.in.Size()))
		switch err := c.in.Fill(c.transport); {
		case errors.Is(err, errIdle):
		case errors.Is(err, resp.ErrNoRoom):
			c.reject(memory.ErrFull)
			return nil
		default:
			arrival := c.transport.arrival
			arrival.at = arrival.at.Add(-c.waitedForMemory)
			c.budget.received(arrival)
			return err
		}
	}
}

// reserveReplies makes holds.replies cover at least so many bytes.
func (c *conn) reserveReplies(ctx context.Context, bytes int) error {
	if chargeFor(bytes) <= c.holds.replies.Size() {
		return nil
	}
	return c.holds.replies.Resize(ctx, bytes)
}

// releaseValues says that of what was read, only the replies in out are left.
func (c *conn) releaseValues() { c.holds.replies.Set(chargeFor(c.out.Len())) }
