package memnet

import (
	"net"
	"syscall"
)

// maxBacklog bounds the connections that wait for Accept. More are refused.
const maxBacklog = 128

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

type listener struct {
	network *Network
	addr    string
	backlog chan *conn // Closed with the listener.
}

// Listen opens a port of host. Once it is closed, dials are refused until the next Listen.
func (n *Network) Listen(host, addr string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[addr] != nil {
		return nil, &net.OpError{Op: "listen", Addr: address(addr), Err: syscall.EADDRINUSE}
	}
	l := &listener{n, addr, make(chan *conn, maxBacklog)}
	n.listeners[addr], n.hosts[addr] = l, host
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	if c, ok := <-l.backlog; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	n := l.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[l.addr] == l {
		delete(n.listeners, l.addr)
		close(l.backlog)
		for c := range l.backlog {
			c.closeLocked(net.ErrClosed)
		}
	}
	return nil
}

func (l *listener) Addr() net.Addr { return address(l.addr) }
