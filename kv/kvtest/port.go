package kvtest

import (
	"net"
	"sync"
)

// A port is a node's address, which stays bound while the node is stopped: were
// it given up, another test could take it before the node came back. Meanwhile
// the other nodes' dials are refused, and anyone else is hung up on.
type port struct {
	node   int
	addr   string
	socket net.Listener

	mu      sync.Mutex
	current *listener
}

func (p *port) accept() {
	for {
		conn, err := p.socket.Accept()
		if err != nil {
			return
		}
		l := p.listening()
		if l == nil {
			_ = conn.Close()
			continue
		}
		select {
		case l.conns <- conn:
		case <-l.closed:
			_ = conn.Close()
		}
	}
}

// listening returns the running node's listener, or nil.
func (p *port) listening() *listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

func (p *port) listen() (net.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		return nil, errRunning
	}
	p.current = &listener{port: p, conns: make(chan net.Conn), closed: make(chan struct{})}
	return p.current, nil
}

// A listener is one run's use of a port.
type listener struct {
	port   *port
	conns  chan net.Conn
	closed chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.port.mu.Lock()
	defer l.port.mu.Unlock()
	if l.port.current == l {
		l.port.current = nil
		close(l.closed)
	}
	return nil
}

func (l *listener) Addr() net.Addr { return l.port.socket.Addr() }
