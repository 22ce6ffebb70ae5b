// Package msg has the messages that nodes send to keepers, and their encodings.
// A node's requests to itself are the same values, never encoded.
package msg

import (
	"math"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/wire"
)

// The kinds of message between nodes. Lower numbers belong to the cluster layer.
const (
	KindRequest wire.Kind = 32 + iota // A Request, answered by a Reply.
	KindNotice                        // A lease.Notice.
	KindSignal                        // A Signal.
)

// A Peer is the node that a request came from, over one connection. Peers are
// compared with ==.
type Peer interface {
	lease.Link
	// Signal never blocks. If the signal is lost, so is everything after it.
	Signal(Signal)
	// Congested reports whether large replies should wait.
	Congested() bool
}

// Buffers lends the scratch space in which messages are encoded, since wire
// copies what it sends. The zero value is ready.
type Buffers struct{ pool sync.Pool }

// Get returns an empty writer.
func (b *Buffers) Get() *codec.Writer {
	if w, ok := b.pool.Get().(*codec.Writer); ok {
		return w
	}
	return &codec.Writer{B: make([]byte, 0, 1024)}
}

// Put takes a writer back, unless a large message has made it large.
func (b *Buffers) Put(w *codec.Writer) {
	if cap(w.B) <= 1<<20 {
		w.B = w.B[:0]
		b.pool.Put(w)
	}
}

// A Remote is the Peer at the other end of a connection.
type Remote struct {
	Conn    *wire.Conn
	Buffers *Buffers
}

// Node returns the id of the peer.
func (p Remote) Node() ident.Node { return ident.Node(p.Conn.Peer().Node) }

// Congested reports whether the connection's queue is long.
func (p Remote) Congested() bool { return p.Conn.Congested() }

// Notify sends a notice.
func (p Remote) Notify(n lease.Notice) {
	w := p.Buffers.Get()
	n.Write(w)
	p.send(KindNotice, w)
}

// Signal sends a signal.
func (p Remote) Signal(s Signal) {
	w := p.Buffers.Get()
	s.Write(w)
	p.send(KindSignal, w)
}

// send closes a connection that loses a message, since notices and signals must
// arrive without a gap.
func (p Remote) send(kind wire.Kind, w *codec.Writer) {
	if p.Conn.Send(kind, w.B) != nil {
		_ = p.Conn.Close()
	}
	p.Buffers.Put(w)
}

func writeFloat(w *codec.Writer, f float32) { w.Uint(uint64(math.Float32bits(f))) }

// readFloat reads a counter, which is finite and not negative.
func readFloat(r *codec.Reader) float32 {
	f := math.Float32frombits(uint32(r.Uint()))
	if !(f >= 0 && f <= math.MaxFloat32) {
		return 0
	}
	return f
}
