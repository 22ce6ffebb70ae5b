package kvtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var errRunning = errors.New("the node is running already")

// sockets is a network on loopback. It adds delay and partitions, and does
// so on the dialling side, for both directions.
type sockets struct {
	rtt     func(a, b int) time.Duration
	workers sync.WaitGroup
	cut     atomic.Pointer[partition] // Nil while nobody is isolated.
	slow    atomic.Pointer[throttle]  // Nil while no link is slow.

	mu    sync.Mutex
	ports map[string]*port
}

type partition struct {
	isolated map[int]bool
	healed   chan struct{}
}

type throttle struct{ node, bytesPerSecond int }

func newSockets(rtt func(a, b int) time.Duration) *sockets {
	return &sockets{rtt: rtt, ports: map[string]*port{}}
}

func (n *sockets) reserve(node int) (string, error) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	p := &port{node: node, addr: socket.Addr().String(), socket: socket}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports[p.addr] = p
	n.workers.Go(p.accept)
	return p.addr, nil
}

func (n *sockets) listen(_ int, addr string) (net.Listener, error) {
	n.mu.Lock()
	p := n.ports[addr]
	n.mu.Unlock()
	return p.listen()
}

func (n *sockets) clientDialer() dialFunc { return new(net.Dialer).DialContext }

func (n *sockets) throttle(node, bytesPerSecond int) { n.slow.Store(&throttle{node, bytesPerSecond}) }

func (n *sockets) close() {
	n.mu.Lock()
	for _, p := range n.ports {
		_ = p.socket.Close()
		if l := p.listening(); l != nil {
			_ = l.Close()
		}
	}
	n.mu.Unlock()
	n.workers.Wait()
}

func (n *sockets) isolate(node int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	next := &partition{isolated: map[int]bool{node: true}, healed: make(chan struct{})}
	if old := n.cut.Load(); old != nil {
		maps.Copy(next.isolated, old.isolated)
		next.healed = old.healed
	}
	n.cut.Store(next)
}

func (n *sockets) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.slow.Store(nil)
	if old := n.cut.Swap(nil); old != nil {
		close(old.healed)
	}
}

// pass waits while the way between two nodes is cut, and reports whether it has
// opened before giveUp did.
func (n *sockets) pass(from, to int, giveUp <-chan struct{}) bool {
	for {
		cut := n.cut.Load()
		if cut == nil || from == to || !cut.isolated[from] && !cut.isolated[to] {
			return true
		}
		select {
		case <-cut.healed:
		case <-giveUp:
			return false
		}
	}
}

// dialer returns the DialContext of whoever sits beside node from.
func (n *sockets) dialer(from int) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		n.mu.Lock()
		p := n.ports[addr]
		n.mu.Unlock()
		switch {
		case p == nil:
			return nil, fmt.Errorf("%s is not part of this cluster", addr)
		case !n.pass(from, p.node, ctx.Done()):
			return nil, ctx.Err()
		case p.listening() == nil:
			return nil, &net.OpError{Op: "dial", Net: network, Addr: p.socket.Addr(), Err: syscall.ECONNREFUSED}
		}
		socket, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		conn := socket
		if rtt := n.rtt(from, p.node); rtt > 0 && from != p.node {
			conn = n.delay(socket, rtt)
		}
		return &cuttable{Conn: conn, network: n, from: from, to: p.node, closed: make(chan struct{})}, nil
	}
}

// A cuttable connection stands still while its ends are apart.
type cuttable struct {
	net.Conn
	network  *sockets
	from, to int
	once     sync.Once
	closed   chan struct{}
}

func (c *cuttable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:c.portion(len(p))])
	if !c.carry(n) {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *cuttable) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		rest := p[written:]
		rest = rest[:c.portion(len(rest))]
		if !c.carry(len(rest)) {
			return written, net.ErrClosed
		}
		var n int
		n, err = c.Conn.Write(rest)
		written += n
	}
	return written, err
}

// rate returns the bytes that the connection carries in a second, or 0 for any number.
func (c *cuttable) rate() int {
	if t := c.network.slow.Load(); t != nil && c.from != c.to && (t.node == c.from || t.node == c.to) {
		return t.bytesPerSecond
	}
	return 0
}

// portion returns how many of n bytes travel together. A slow link trickles.
func (c *cuttable) portion(n int) int {
	if rate := c.rate(); rate > 0 {
		return min(n, rate/50+1)
	}
	return n
}

// carry waits while n bytes travel, and reports whether the connection is still open.
func (c *cuttable) carry(n int) bool {
	if rate := c.rate(); rate > 0 {
		time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
	}
	return c.network.pass(c.from, c.to, c.closed)
}

func (c *cuttable) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// delay returns a connection whose bytes take half the round trip to reach
// socket, and half to come back.
func (n *sockets) delay(socket net.Conn, rtt time.Duration) net.Conn {
	near, far := net.Pipe()
	n.relay(socket, far, rtt/2)
	n.relay(far, socket, rtt/2)
	return near
}

func (n *sockets) relay(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 4096)
	n.workers.Go(func() {
		defer close(inFlight)
		for buf := make([]byte, 64<<10); ; {
			size, err := from.Read(buf)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buf[:size]), time.Now().Add(delay)}
		}
	})
	n.workers.Go(func() {
		for p := range inFlight {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // If it has closed, so will from.
		}
		_ = to.Close()
	})
}
