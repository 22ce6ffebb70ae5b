package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"time"
)

const (
	// windowBytes is how much may be written and not yet read before Write waits.
	windowBytes = 1 << 20
	packetBytes = 16 << 10
)

// A pipe is one direction of a connection.
type pipe struct {
	route   Route
	packets []packet
	bytes   int       // In packets.
	sent    time.Time // When a route of limited speed has sent the last packet.

	readable, writable *bell
}

// A packet with no data says that the writer has closed the connection.
type packet struct {
	data []byte
	due  time.Time
}

func newPipe(r Route) *pipe {
	return &pipe{route: r, readable: newBell(), writable: newBell()}
}

// A conn is one end of a connection, for one reader and one writer at a time.
type conn struct {
	network       *Network
	in, out       *pipe
	local, remote address

	err                         error // Why this end is closed, or nil.
	readDeadline, writeDeadline time.Time
}

func (n *Network) newConnLocked(in, out *pipe, local, remote address) *conn {
	c := &conn{network: n, in: in, out: out, local: local, remote: remote}
	n.conns[c] = struct{}{}
	return c
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// nextLocked returns when the next packet arrives, or the zero time if none is on
// its way.
func (c *conn) nextLocked() time.Time {
	if len(c.in.packets) == 0 || c.network.faultsLocked(c.in.route).Cut {
		return time.Time{}
	}
	return c.in.packets[0].due
}

func (c *conn) Read(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		next := c.nextLocked()
		switch {
		case c.err != nil:
			return 0, c.err
		case passed(c.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case passed(next):
			return c.in.take(p)
		case next.IsZero() || !c.readDeadline.IsZero() && c.readDeadline.Before(next):
			next = c.readDeadline
		}
		c.in.readable.wait(&c.network.mu, next)
	}
}

// take reads from the packets that have arrived, of which there is at least one.
func (p *pipe) take(to []byte) (n int, err error) {
	if p.packets[0].data == nil {
		return 0, io.EOF
	}
	for n < len(to) && len(p.packets) > 0 && p.packets[0].data != nil && passed(p.packets[0].due) {
		first := &p.packets[0]
		copied := copy(to[n:], first.data)
		if n, first.data = n+copied, first.data[copied:]; len(first.data) == 0 {
			p.packets = p.packets[1:]
		}
	}
	p.bytes -= n
	p.writable.ring()
	return n, nil
}

func (c *conn) Write(p []byte) (n int, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for n < len(p) {
		switch {
		case c.err != nil:
			return n, c.err
		case passed(c.writeDeadline):
			return n, os.ErrDeadlineExceeded
		case c.out.bytes >= windowBytes:
			c.out.writable.wait(&c.network.mu, c.writeDeadline)
		default:
			data := bytes.Clone(p[n:min(len(p), n+packetBytes)])
			c.sendLocked(data)
			n += len(data)
		}
	}
	return n, nil
}

func (c *conn) sendLocked(data []byte) {
	p, route := c.out, c.network.conditionLocked(c.out.route)
	if now := time.Now(); p.sent.Before(now) || route.BytesPerSecond == 0 {
		p.sent = now
	}
	if route.BytesPerSecond > 0 {
		p.sent = p.sent.Add(time.Duration(len(data)) * time.Second / time.Duration(route.BytesPerSecond))
	}
	p.packets, p.bytes = append(p.packets, packet{data, p.sent.Add(route.Delay)}), p.bytes+len(data)
	if len(p.packets) == 1 {
		p.readable.ringBy(p.packets[0].due)
	}
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.closeLocked(net.ErrClosed)
	return nil
}

func (c *conn) closeLocked(why error) {
	if c.err == nil {
		c.err = why
		delete(c.network.conns, c)
		c.sendLocked(nil)
		c.in.readable.ring()
		c.out.writable.ring()
	}
}

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t) // Neither can fail.
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.readDeadline = t
	c.in.readable.ring()
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.writeDeadline = t
	c.out.writable.ring()
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }
