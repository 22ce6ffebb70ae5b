package wire

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// bulkCall is the size past which a call goes into the bulk outbox.
const bulkCall = 16 << 10

// A pendingCall has either a callback or a channel with room for the result.
type pendingCall struct {
	done   func(reply []byte, err error)
	waiter chan result
}

type result struct {
	reply []byte
	err   error
}

func (c *Conn) finish(p pendingCall, reply []byte, err error) {
	if p.waiter != nil {
		p.waiter <- result{reply, err}
	} else if p.done != nil {
		p.done(reply, err)
	}
}

// Send queues a copy of a one-way message and never blocks. Send, Go, Call and
// Reply are delivered in the order called, except that a call of more than 16 KiB
// may be passed by anything but another such call. Every error matches ErrNotSent: the
// connection has ended, its queue is full or the body is too long.
func (c *Conn) Send(kind Kind, body []byte) error {
	_, err := c.enqueue(message{kind: kind, body: body}, nil)
	return err
}

// SendUrgent is Send for a small message that may overtake those queued by
// other methods. A body of about 64 KiB or more takes its turn like any other.
func (c *Conn) SendUrgent(kind Kind, body []byte) error {
	m := message{kind: kind, body: body}
	if m.maxSize() > maxFrame {
		return c.Send(kind, body)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return c.notSent()
	}
	if c.urgentQueued+m.maxSize() > c.opts.limits.urgentQueue {
		return errQueueFull
	}
	c.urgentQueued += c.urgent.add(m)
	c.wakeWriterLocked()
	return nil
}

// Go starts a call. If it returns an error, nothing was sent and done is never
// called. Otherwise done is called exactly once, on the reader goroutine, with
// the reply or the loss of the connection, and must not block.
func (c *Conn) Go(kind Kind, body []byte, done func(reply []byte, err error)) error {
	_, err := c.enqueue(message{kind: kind, body: body}, &pendingCall{done: done})
	return err
}

// Call sends a request and waits for the reply. Unless the error matches
// ErrNotSent, the peer may have received the request.
func (c *Conn) Call(ctx context.Context, kind Kind, body []byte) ([]byte, error) {
	return c.CallUntil(ctx, nil, kind, body)
}

// CallUntil is Call, but also stops waiting, with [context.Canceled], when giveUp
// is closed, and sends nothing if it is closed already. Many calls can share that
// without a context each.
func (c *Conn) CallUntil(ctx context.Context, giveUp <-chan struct{}, kind Kind, body []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	select {
	case <-giveUp:
		return nil, fmt.Errorf("%w: %w", ErrNotSent, context.Canceled)
	default:
	}
	waiter := c.waiters.Get().(chan result)
	defer c.waiters.Put(waiter)
	id, err := c.enqueue(message{kind: kind, body: body}, &pendingCall{waiter: waiter})
	if err != nil {
		return nil, err
	}
	select {
	case r := <-waiter:
		return r.reply, r.err
	case <-ctx.Done():
	case <-giveUp:
	}
	if _, ok := c.claim(id); ok {
		return nil, cmp.Or(ctx.Err(), context.Canceled)
	}
	r := <-waiter // The reader claimed the call first, and is about to finish it.
	return r.reply, r.err
}

// Reply answers the call with this id, from any goroutine and at any time. It
// copies body and never blocks. A reply that is too long, or that the peer has
// left no room for, closes the connection, so that the caller does not wait for
// ever. A reply to id 0 is dropped.
func (c *Conn) Reply(id uint64, body []byte) {
	if id == 0 {
		return
	}
	_, err := c.enqueue(message{verb: verbReply, id: id, body: body}, nil)
	c.unanswered.Add(-1)
	if err != nil && !c.closed.Load() {
		c.opts.Logger.Warn("closing a connection that cannot take a reply", "addr", c.remote, "err", err)
		// Not wrapped: our own pending calls get this cause, and they were sent.
		c.fail(fmt.Errorf("connection to %s closed: reply %s", c.remote, err.Error()))
	}
}

// Congested reports whether so much is queued that senders should hold back.
func (c *Conn) Congested() bool {
	queued := c.queued.Load()
	return queued > int64(c.opts.limits.softQueue) || queued > maxFrame && c.Crowded()
}

// enqueue puts m in the normal or the bulk outbox. With a call, it gives m an id and returns it.
func (c *Conn) enqueue(m message, call *pendingCall) (uint64, error) {
	if len(m.body) > MaxMessage {
		return 0, fmt.Errorf("%w: a message of %d bytes is past the limit of %d", ErrNotSent, len(m.body), MaxMessage)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.roomLocked(m, call != nil); err != nil {
		return 0, err
	}
	if call != nil {
		c.lastID++
		m.id = c.lastID
	}
	box := &c.normal
	if call != nil && len(m.body) > bulkCall {
		box = &c.bulk
	}
	if m.maxSize() <= maxFrame {
		c.queued.Add(int64(box.add(m)))
	} else {
		// Copying megabytes must not hold up other senders, urgent ones least.
		c.mu.Unlock()
		long := m.appendTo(make([]byte, 0, m.maxSize()))
		c.mu.Lock()
		if err := c.roomLocked(m, call != nil); err != nil {
			return 0, err
		}
		box.chunks = append(box.chunks, long)
		c.queued.Add(int64(len(long)))
	}
	if call != nil {
		c.pending[m.id] = *call
	}
	c.added++
	c.accountQueueLocked(0)
	c.wakeWriterLocked()
	return m.id, nil
}

func (c *Conn) roomLocked(m message, isCall bool) error {
	limit := c.opts.limits.sendQueue
	if m.verb == verbReply {
		limit = c.opts.limits.hardQueue
	}
	switch {
	case c.closed.Load():
		return c.notSent()
	case c.queued.Load()+int64(m.maxSize()) > int64(limit), isCall && len(c.pending) >= c.opts.limits.calls:
		return errQueueFull
	}
	return nil
}

func (c *Conn) notSent() error { return fmt.Errorf("%w: %w", ErrNotSent, context.Cause(c.ctx)) }

// claim removes a pending call. Only one claim of an id succeeds.
func (c *Conn) claim(id uint64) (pendingCall, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	call, ok := c.pending[id]
	delete(c.pending, id)
	return call, ok
}

// failPending ends the calls of a closed connection, oldest first.
func (c *Conn) failPending() {
	c.mu.Lock()
	ids := slices.Sorted(maps.Keys(c.pending))
	c.mu.Unlock()
	for _, id := range ids {
		if call, ok := c.claim(id); ok {
			c.finish(call, nil, context.Cause(c.ctx))
		}
	}
}
