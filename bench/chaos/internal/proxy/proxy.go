// Package proxy is a loopback network that can be made to misbehave. Each member
// advertises a front that relays to its real port, and every relayed connection
// knows which two parties it joins. It imports only the standard library.
package proxy

import (
	"context"
	"net"
	"sync"
	"time"
)

// A Route is one direction between two named parties.
type Route struct{ From, To string }

// Weather is what goes wrong in a network. The zero value is nothing.
type Weather struct {
	// Cut routes hold back what is sent on them, and the news of a close too,
	// until the weather changes: to TCP, that is what lost packets look like.
	Cut map[Route]bool
	// Delay holds each chunk of bytes for this long.
	Delay map[Route]time.Duration
	// Refusing names a member whose port looks closed, although it runs.
	Refusing string
}

// A Network is safe for concurrent use.
type Network struct {
	latency time.Duration
	workers sync.WaitGroup

	mu      sync.Mutex
	weather Weather
	changed chan struct{} // Closed and replaced with the weather.
	fronts  map[string]*front
	callers map[string]string // Local addresses of Dialer's connections, to names.
	relays  map[*relay]struct{}
	closed  bool
}

type front struct {
	name, addr, target string
	up                 bool // Its member runs.
	listener           net.Listener
}

// New returns a network with no members, in fair weather. In any weather it holds
// each chunk of bytes for latency.
func New(latency time.Duration) *Network {
	return &Network{
		latency: latency, changed: make(chan struct{}), fronts: map[string]*front{},
		callers: map[string]string{}, relays: map[*relay]struct{}{},
	}
}

// Up relays addr, which the named member advertises, to target.
func (n *Network) Up(name, addr, target string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fronts[name] == nil {
		n.fronts[name] = &front{name: name, addr: addr, target: target}
	}
	n.fronts[name].up = true
	return n.adjustLocked(n.fronts[name])
}

// Down closes a member's front, so that dials are refused as its own port would.
func (n *Network) Down(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if f := n.fronts[name]; f != nil {
		f.up = false
		f.close()
	}
}

func (f *front) close() {
	if f.listener != nil {
		f.listener.Close()
		f.listener = nil
	}
}

func (n *Network) adjustLocked(f *front) error {
	if !f.up || n.closed || n.weather.Refusing == f.name {
		f.close()
		return nil
	}
	if f.listener != nil {
		return nil
	}
	l, err := net.Listen("tcp", f.addr)
	if err != nil {
		return err
	}
	f.listener = l
	n.workers.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			n.workers.Go(func() { n.carry(conn, f) })
		}
	})
	return nil
}

// Set replaces the weather, and takes over its maps.
func (n *Network) Set(w Weather) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.weather = w
	close(n.changed)
	n.changed = make(chan struct{})
	for _, f := range n.fronts {
		if err := n.adjustLocked(f); err != nil {
			return err
		}
	}
	return nil
}

// Reset breaks the connections of which pick approves. It is given each one's
// route from the dialler.
func (n *Network) Reset(pick func(Route) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for r := range n.relays {
		if pick(r.route) {
			r.reset()
		}
	}
}

// Dialer returns a dial function for a party in this process.
func (n *Network) Dialer(name string) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.callers[conn.LocalAddr().String()] = name
		}
		return conn, err
	}
}

// Close closes every front and connection, and waits for their goroutines.
func (n *Network) Close() {
	n.mu.Lock()
	n.closed = true
	for _, f := range n.fronts {
		f.close()
	}
	for r := range n.relays {
		r.reset()
	}
	n.mu.Unlock()
	n.workers.Wait()
}
