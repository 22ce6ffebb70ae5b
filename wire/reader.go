package wire

import (
	"encoding/binary"
	"io"
)

// readFrames delivers what the peer sends on the stream of calls, until it fails.
func (c *Conn) readFrames() error {
	d := decoder{r: c.transport, took: c.creditCounter(), account: c.newAccount(), refuse: c.refuse}
	defer d.account.Set(0)
	sawMessages := false // Messages came since the last keepalive.
	for {
		typ, payload, err := d.next()
		if err != nil {
			return err
		}
		if typ == frameCredit {
			c.receiveCredit(int(binary.BigEndian.Uint32(payload)))
			continue
		}
		if typ == frameKeepalive {
			c.receiveKeepalive(parseKeepalive(payload))
			if !sawMessages && d.total == 0 {
				d.block = nil
			}
			sawMessages = false
			continue
		}
		sawMessages = true
		if err := c.deliver(payload); err != nil {
			return err
		}
	}
}

func (c *Conn) deliver(batch []byte) error {
	for len(batch) > 0 {
		m, rest, err := cutMessage(batch)
		if err != nil {
			return err
		}
		batch = rest
		if c.closed.Load() {
			return errClosed
		}
		if m.verb == verbNoRoom {
			if call, ok := c.claim(m.id); ok {
				c.finish(call, nil, ErrNoRoom)
			}
			continue
		}
		if m.verb == verbReply {
			// A call that is not pending was given up by its caller.
			if call, ok := c.claim(m.id); ok {
				c.finish(call, m.body, nil)
			}
			continue
		}
		if m.kind == kindProof && m.id == 0 {
			if err := c.takeProof(m.body); err != nil {
				return err
			}
			continue
		}
		if m.id != 0 {
			if err := c.awaitClientReads(); err != nil {
				return err
			}
			c.unanswered.Add(1)
		}
		c.opts.Handler.Message(c, m.kind, m.id, m.body)
	}
	return nil
}

// refuse tells the peer that its call was dropped.
func (c *Conn) refuse(id uint64) {
	if _, err := c.enqueue(message{verb: verbNoRoom, id: id}, nil); err != nil {
		_ = c.Close() // The caller must not wait for ever.
	}
}

func (c *Conn) servesThin() bool { return !c.dialled && c.peer.Role.thin() }

// awaitClientReads is back-pressure: it takes nothing more from a thin client, on any
// stream, until the client has read its replies. Only listeners wait, so two ends never
// wait for each other.
func (c *Conn) awaitClientReads() error {
	for c.servesThin() && c.Congested() {
		select {
		case <-c.decongested:
		case <-c.transport.broken:
			return io.EOF
		case <-c.session.CloseChan():
			return io.EOF
		}
	}
	return nil
}
