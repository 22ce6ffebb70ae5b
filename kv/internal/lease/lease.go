// Package lease is the keeper's side of demand copies: who holds which key,
// under what lease, and when a write to it may go ahead. It reads no clock and
// does no I/O.
//
// A holder's copies from one nest share one lease, within an epoch. The keeper
// numbers its grants and invalidations, and sends them down one connection, so
// they take effect in order. It ends an epoch when it has waited out the lease,
// or when the holder says that it has dropped it; and it never goes ahead with a
// write unless each holder has confirmed or its epoch has ended. So a holder
// whose lease is extended in the same epoch has missed nothing.
package lease

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// WaitOut returns how long to wait for another node's lease of length d to end, when
// either clock may run 5% fast or slow.
func WaitOut(d time.Duration) time.Duration { return d + d*12/100 }

// An Epoch is one unbroken run of grants from a keeper to a holder, over one
// connection. Those of a nest are ordered, and the zero Epoch is before all.
type Epoch struct{ Term, Serial uint64 }

// Before reports whether e began before other.
func (e Epoch) Before(other Epoch) bool {
	return e.Term < other.Term || e.Term == other.Term && e.Serial < other.Serial
}

// Write appends the epoch.
func (e *Epoch) Write(w *codec.Writer) {
	w.Uint(e.Term)
	w.Uint(e.Serial)
}

// Read reads an epoch.
func (e *Epoch) Read(r *codec.Reader) { e.Term, e.Serial = r.Uint(), r.Uint() }

// Extension extend a lease. The holder counts the duration For from when it sent its request.
type Extension struct {
	Epoch Epoch
	For   time.Duration
}

// A Kind says what a Notice is for.
type Kind byte

// From the keeper to a holder.
const (
	Invalidate Kind = iota + 1 // Stop reading Key, and confirm Number.
	Refresh                    // Key is granted again under Number, as Cell.
	Gone                       // Key, which was invalidated, will not be refreshed.
	Recall                     // Drop the epoch, and say so.
)

// From a holder to the keeper.
const (
	Confirm Kind = iota + 5 // Every notice up to Number has taken effect.
	Return                  // The copy of Key granted under Number is dropped.
	Drop                    // Every copy of the epoch is dropped.
)

// A Notice passes between a keeper and a holder, and has no reply.
type Notice struct {
	Kind   Kind
	Nest   ident.Nest
	Epoch  Epoch
	Number uint64
	Key    string
	Cell   cell.Cell
	// InvalidatedHolders is how many holders another node's write made stale, in a Refresh. It
	// is zero for a holder that wrote the cell itself.
	InvalidatedHolders int
	// Writes is how many writes a Refresh covers.
	Writes int
}

// Write appends the notice.
func (n *Notice) Write(w *codec.Writer) {
	w.Byte(byte(n.Kind))
	w.Uint(uint64(n.Nest))
	n.Epoch.Write(w)
	w.Uint(n.Number)
	w.Text(n.Key)
	if n.Kind == Refresh {
		w.Bytes(n.Cell.Value)
		w.Uint(n.Cell.Version)
		w.Int(n.Cell.Expires)
		w.Len(n.InvalidatedHolders)
		w.Len(n.Writes)
	}
}

// Read reads a notice. Its value shares the reader's memory.
func (n *Notice) Read(r *codec.Reader) {
	*n = Notice{Kind: Kind(r.Byte()), Nest: ident.Nest(r.Uint())}
	n.Epoch.Read(r)
	n.Number, n.Key = r.Uint(), r.Text()
	if n.Kind == Refresh {
		n.Cell = cell.Cell{Value: r.Bytes(), Version: r.Uint(), Expires: r.Int()}
		n.InvalidatedHolders, n.Writes = int(uint16(r.Uint())), int(uint16(r.Uint()))
	}
	if n.Kind < Invalidate || n.Kind > Drop {
		r.Fail()
	}
}

// A Link is one connection to another node. Links are compared with ==.
type Link interface {
	Node() ident.Node
	// Notify never blocks. If a notice is lost, so are all later ones on this link.
	Notify(Notice)
}
