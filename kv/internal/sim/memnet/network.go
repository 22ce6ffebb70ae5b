// Package memnet is a network in memory, for clusters under fake time. Its
// connections behave like TCP's: bytes arrive in order and none is lost, so a
// cut route holds them up until it is mended or an end gives up.
package memnet

import (
	"context"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A Route is the way from one host to another, in that direction only.
type Route struct{ From, To string }

// A Condition is what is wrong with a route. The zero value is nothing.
type Condition struct {
	Cut            bool          // Nothing gets through, and dials hang.
	Refused        bool          // Dials are refused, as by a firewall.
	Delay          time.Duration // Added to the route's usual delay.
	BytesPerSecond int           // For each connection. Zero is no limit.
}

// A Network connects hosts, which need only a name. An address is any text,
// and belongs to the host that listened at it last.
type Network struct {
	delay func(Route) time.Duration

	// mu guards the network and all of its connections.
	mu        sync.Mutex
	listeners map[string]*listener
	hosts     map[string]string // By address.
	conns     map[*conn]struct{}
	faults    []*fault
	changed   chan struct{} // Closed and replaced when the faults change.
}

type fault struct {
	Condition
	hits func(Route) bool
}

// New returns a network on which bytes take as long as delay says.
func New(delay func(Route) time.Duration) *Network {
	return &Network{
		delay: delay, listeners: map[string]*listener{}, hosts: map[string]string{}, conns: map[*conn]struct{}{}, changed: make(chan struct{}),
	}
}

// Across picks the routes between the hosts of side and all others, both ways.
func Across(side ...string) func(Route) bool {
	return func(r Route) bool { return slices.Contains(side, r.From) != slices.Contains(side, r.To) }
}

// Impair puts the routes that hits picks in condition c, until mend or Heal is
// called. Conditions add up. The route from a host to itself is never impaired.
func (n *Network) Impair(hits func(Route) bool, c Condition) (mend func()) {
	added := &fault{c, hits}
	n.change(func() { n.faults = append(n.faults, added) })
	return func() {
		n.change(func() { n.faults = slices.DeleteFunc(n.faults, func(f *fault) bool { return f == added }) })
	}
}

// Heal mends every route.
func (n *Network) Heal() { n.change(func() { n.faults = nil }) }

func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	close(n.changed)
	n.changed = make(chan struct{})
	for c := range n.conns {
		c.in.readable.ring()
	}
}

// Reset breaks the connections on the routes that hits picks, and loses the bytes
// that are under way. Only the end at the route's start learns of it at once.
func (n *Network) Reset(hits func(Route) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if hits(c.out.route) {
			c.out.packets = nil
			c.closeLocked(syscall.ECONNRESET)
		}
	}
}

// conditionLocked sums up the faults of r, and its usual delay.
func (n *Network) conditionLocked(r Route) Condition {
	sum := n.faultsLocked(r)
	if r.From != r.To {
		sum.Delay += n.delay(r)
	}
	return sum
}

// faultsLocked sums up the faults of r.
func (n *Network) faultsLocked(r Route) (sum Condition) {
	if r.From == r.To {
		return sum
	}
	for _, f := range n.faults {
		if f.hits(r) {
			sum = Condition{sum.Cut || f.Cut, sum.Refused || f.Refused, sum.Delay + f.Delay, max(sum.BytesPerSecond, f.BytesPerSecond)}
		}
	}
	return sum
}

// travel waits while one packet passes along r.
func (n *Network) travel(ctx context.Context, r Route) (refused bool, err error) {
	for ctx.Err() == nil {
		n.mu.Lock()
		c, changed := n.conditionLocked(r), n.changed
		n.mu.Unlock()
		var arrived <-chan time.Time
		if !c.Cut {
			arrived, changed = time.After(c.Delay), nil
		}
		select {
		case <-arrived:
			return c.Refused, nil
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false, ctx.Err()
}

// Dialer returns the DialContext of a host. A dial takes a round trip.
func (n *Network) Dialer(host string) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		n.mu.Lock()
		to := n.hosts[addr]
		n.mu.Unlock()
		refused, err := n.travel(ctx, Route{host, to})
		if err == nil {
			_, err = n.travel(ctx, Route{to, host})
		}
		if err != nil {
			return nil, err
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		l := n.listeners[addr]
		if refused || l == nil || len(l.backlog) == cap(l.backlog) {
			return nil, &net.OpError{Op: "dial", Net: network, Addr: address(addr), Err: syscall.ECONNREFUSED}
		}
		out, back := newPipe(Route{host, to}), newPipe(Route{to, host})
		l.backlog <- n.newConnLocked(out, back, address(addr), address(host+":0"))
		return n.newConnLocked(back, out, address(host+":0"), address(addr)), nil
	}
}
