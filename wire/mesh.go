package wire

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The time between the starts of two dials of a peer doubles from minRedial
	// to maxRedial, and a connection resets it.
	minRedial = 2 * time.Millisecond
	maxRedial = 400 * time.Millisecond
	// raceWindow, plus a few round trips, is how far apart two connections can
	// be made by ends that dialled each other at once.
	raceWindow = time.Second
)

// MeshEvents tell a Mesh's owner what happens. Either may be nil. They may run
// concurrently, and must not wait for a connection or close the Mesh.
type MeshEvents struct {
	// Up says that c has become the connection to node, possibly in place of
	// another whose Handler.Closed is yet to come.
	Up func(node uint64, c *Conn)
	// Failed reports each failed dial. See IsRefused.
	Failed func(node uint64, err error)
}

// A Mesh keeps one connection to each peer, whichever end dialled it. It is
// safe for concurrent use.
type Mesh struct {
	opts    Options
	events  MeshEvents
	workers sync.WaitGroup
	current atomic.Pointer[map[uint64]*Conn] // Replaced under mu, never changed.

	mu      sync.Mutex
	closed  bool
	wanted  map[uint64]wantedPeer
	adopted map[*Conn]struct{} // Current and draining.
}

type wantedPeer struct {
	addr string
	stop context.CancelFunc
	up   chan struct{} // Signalled when the peer has dialled us.
}

// NewMesh returns a Mesh that dials with o. The owner passes it the connections
// that Serve accepts from nodes, through Adopt.
func NewMesh(o Options, ev MeshEvents) *Mesh {
	m := &Mesh{opts: o.withDefaults(), events: ev, wanted: map[uint64]wantedPeer{}, adopted: map[*Conn]struct{}{}}
	m.current.Store(&map[uint64]*Conn{})
	return m
}

// Conn returns the connection to node, or nil. It takes no lock.
func (m *Mesh) Conn(node uint64) *Conn {
	if c := (*m.current.Load())[node]; c != nil && !c.closed.Load() {
		return c
	}
	return nil
}

// Want sets the peers to dial, by node and address, and does not block. A peer
// that is left out is no longer dialled, but a connection to it stays until
// either end closes it.
func (m *Mesh) Want(peers map[uint64]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for node, w := range m.wanted {
		if peers[node] != w.addr {
			w.stop()
			delete(m.wanted, node)
		}
	}
	for node, addr := range peers {
		if _, ok := m.wanted[node]; !ok && addr != "" && !m.closed {
			ctx, stop := context.WithCancel(context.Background())
			up := make(chan struct{}, 1)
			m.wanted[node] = wantedPeer{addr, stop, up}
			m.workers.Go(func() { m.keepConnected(ctx, node, addr, up) })
		}
	}
}

// Adopt offers a connection to a member or visitor, wanted or not, and makes the
// Mesh its owner. Of two connections to one node both ends keep the same, and the
// other is closed once its calls and streams have finished. Connections to thin
// clients, and to peers whose Hello names no node, are ignored.
func (m *Mesh) Adopt(c *Conn) {
	if !c.peer.Role.thin() && c.peer.Node != 0 && m.install(c) && m.events.Up != nil {
		m.events.Up(c.peer.Node, c)
	}
}

// Close stops dialling, closes every connection and waits for them.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.closed = true
	for _, w := range m.wanted {
		w.stop()
	}
	for c := range m.adopted {
		c.Close()
	}
	m.mu.Unlock()
	m.workers.Wait()
}

// install reports whether c became the connection to its peer.
func (m *Mesh) install(c *Conn) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		c.Close()
		return false
	}
	if _, ok := m.adopted[c]; ok {
		return false
	}
	m.adopted[c] = struct{}{}
	m.workers.Go(func() { m.forgetWhenClosed(c) })
	if c.closed.Load() {
		return false
	}
	switch old := m.Conn(c.peer.Node); {
	case old == nil:
	case old.transport.age() > raceWindow+4*c.RTT():
		// A peer only dials when it has no connection, so the old one is dead.
		old.Close()
	case old.dialledByLower() && !c.dialledByLower():
		c.drain()
		return false
	default:
		old.drain()
	}
	next := maps.Clone(*m.current.Load())
	next[c.peer.Node] = c
	m.publishLocked(next)
	if !c.dialled {
		signal(m.wanted[c.peer.Node].up)
	}
	return true
}

// dialledByLower breaks the tie when two nodes dial each other at once.
func (c *Conn) dialledByLower() bool { return c.dialled == (c.self.Node < c.peer.Node) }

func (m *Mesh) forgetWhenClosed(c *Conn) {
	c.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.adopted, c)
	if current := *m.current.Load(); current[c.peer.Node] == c {
		next := maps.Clone(current)
		delete(next, c.peer.Node)
		m.publishLocked(next)
	}
}

// keepConnected dials node whenever there is no connection to it.
func (m *Mesh) keepConnected(ctx context.Context, node uint64, addr string, up <-chan struct{}) {
	if m.opts.Hello().Node == node {
		return
	}
	var pause time.Duration // From the start of one dial to the next.
	var brief int           // Connections in a row that ended at once.
	for ctx.Err() == nil {
		start := time.Now()
		if m.Conn(node) == nil {
			m.dial(ctx, node, addr)
		}
		pause = min(max(2*pause, minRedial), maxRedial)
		if c := m.Conn(node); c != nil {
			select {
			case <-c.ctx.Done():
			case <-ctx.Done():
			}
			if brief++; c.transport.age() > maxRedial {
				brief = 0
			}
			// Back off only from a peer that keeps admitting us and hanging up.
			pause = min(minRedial<<min(brief, 8), maxRedial)
		}
		select {
		case <-time.After(pause - time.Since(start)):
		case <-up:
		case <-ctx.Done():
		}
	}
}

func (m *Mesh) dial(ctx context.Context, node uint64, addr string) {
	o := m.opts
	o.Admit = func(peer Hello) error {
		if peer.Node != node || peer.Role.thin() {
			return refusef(CodeWrongNode, "node %d was expected at %s, but node %d answered", node, addr, peer.Node)
		}
		return m.opts.Admit(peer)
	}
	c, err := dial(ctx, addr, o)
	if err != nil {
		if ctx.Err() == nil && m.events.Failed != nil {
			m.events.Failed(node, err)
		}
		return
	}
	m.Adopt(c)
	m.workers.Go(c.run)
}
