package proxy

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"time"
)

// A relay is one connection through a front.
type relay struct {
	route           Route // From the dialler.
	dialler, target net.Conn
	ctx             context.Context
	cancel          func()
}

func (r *relay) close() {
	r.cancel()
	r.dialler.Close()
	r.target.Close()
}

func (r *relay) reset() {
	for _, conn := range []net.Conn{r.dialler, r.target} {
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // It fails only if already closed.
		}
	}
	r.close()
}

func (n *Network) carry(conn net.Conn, f *front) {
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 64<<10)
	_ = conn.SetReadDeadline(time.Now().Add(helloTime))
	hello, err := peekHello(in)
	if err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	r := &relay{route: Route{n.identify(conn, hello), f.name}, dialler: conn}
	if r.target, err = net.DialTimeout("tcp", f.target, helloTime); err != nil {
		return
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	defer r.close()

	n.mu.Lock()
	n.relays[r] = struct{}{}
	if n.closed {
		r.close()
	}
	n.mu.Unlock()
	n.workers.Go(func() { n.pump(r, Route{r.route.To, r.route.From}, r.target, conn) })
	n.pump(r, r.route, in, r.target)
	<-r.ctx.Done()
	n.mu.Lock()
	delete(n.relays, r)
	n.mu.Unlock()
}

// helloTime bounds the start of a connection.
const helloTime = 5 * time.Second

// peekHello returns the first record of a connection without TLS, and leaves it
// unread. Package wire has the format: a preamble, a type, and a length.
func peekHello(in *bufio.Reader) ([]byte, error) {
	const headSize = 11 + 1 + 2
	head, err := in.Peek(headSize)
	if err != nil {
		return nil, err
	}
	return in.Peek(headSize + int(binary.BigEndian.Uint16(head[headSize-2:])))
}

// identify names a dialler. A member's hello quotes the address that it
// advertises, which is its front. Strangers have the empty name.
func (n *Network) identify(conn net.Conn, hello []byte) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	caller := n.callers[conn.RemoteAddr().String()]
	delete(n.callers, conn.RemoteAddr().String())
	for _, f := range n.fronts {
		if bytes.Contains(hello, []byte(strconv.Quote(f.addr))) {
			return f.name
		}
	}
	return caller
}

// pump carries one direction. A failed write is left to the opposite pump, which
// will find the same end closed and pass that on when its route allows.
func (n *Network) pump(r *relay, route Route, from io.Reader, to io.Writer) {
	chunk := make([]byte, 32<<10)
	for {
		size, err := from.Read(chunk)
		if !n.pass(r.ctx, route) || err != nil {
			r.close()
			return
		}
		if _, err := to.Write(chunk[:size]); err != nil {
			return
		}
	}
}

// pass waits for as long as the weather says, and reports false if ctx ends.
func (n *Network) pass(ctx context.Context, route Route) bool {
	for {
		n.mu.Lock()
		cut, delay, changed := n.weather.Cut[route], n.latency+n.weather.Delay[route], n.changed
		n.mu.Unlock()
		var elapsed <-chan time.Time
		if !cut {
			if delay == 0 {
				return true
			}
			elapsed = time.After(delay)
		}
		select {
		case <-elapsed:
			return true
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
