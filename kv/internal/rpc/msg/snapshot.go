package msg

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// PinPatience is how long a pin outlives the last word from its reader.
const PinPatience = time.Minute

// A ReaderStep is what the reader of a snapshot asks of one keeper, about the range of the
// request's Query. A Query with no Limit asks for no page.
type ReaderStep byte

// The steps.
const (
	// AwaitTurn is answered once a Hold would not be refused. It holds nothing.
	AwaitTurn ReaderStep = iota + 1
	// Hold keeps changes out of the range, and gives the first page. It is refused with Busy
	// if it would queue behind the writers of another hold.
	Hold
	// HoldInTurn is Hold for a reader that takes the nests in order, and so may queue.
	HoldInTurn
	// ReadAlone gives the first page with no hold, which is enough for a cluster of one nest.
	ReadAlone
	// Confirm ends the hold, and is refused unless that has lasted until now.
	Confirm
	// Pin is Confirm, and has the range pinned as it was held.
	Pin
	// Checksum is Confirm, and has each replica set a view aside, as the nest was held.
	Checksum
	// ReadPage reads from the pin, which may forget the keys outside the range.
	ReadPage
	// ReadPinned reads from the pin, or counts all the keys of the range in it.
	ReadPinned
	// RenewPin says that the reader is still there.
	RenewPin
	// ReleaseSnapshot ends the hold and the pin.
	ReleaseSnapshot
)

// A Reader is the part of a Snapshot request that says who asks, and for what.
type Reader struct {
	ID   uint64 // Of the hold and the pin. Each attempt takes a new one.
	Step ReaderStep
	// Alone says that a Pin or a Checksum follows ReadAlone, and not a hold.
	Alone bool
	// Lift is what a Pin raises the nest's counter to.
	Lift uint64
}

func (x *Reader) write(w *codec.Writer) {
	w.Uint(x.ID)
	w.Byte(byte(x.Step))
	w.Bool(x.Alone)
	w.Uint(x.Lift)
}

func (x *Reader) read(r *codec.Reader) {
	*x = Reader{ID: r.Uint(), Step: ReaderStep(r.Byte()), Alone: r.Bool(), Lift: r.Uint()}
	if x.ID == 0 || x.Step < AwaitTurn || x.Step > ReleaseSnapshot {
		r.Fail()
	}
}

// hasPage reports whether a Served reply has a Page.
func (x *Reader) hasPage() bool {
	return x.Step == Hold || x.Step == HoldInTurn || x.Step == ReadAlone || x.Step == ReadPage || x.Step == ReadPinned
}

// A Held describes a nest that is held, or as it was pinned.
type Held struct {
	// For is how long the hold is certain to last, from when the reader asked for it.
	For  time.Duration
	Meta state.Meta
}

func (h *Held) write(w *codec.Writer) {
	w.Int(int64(h.For))
	w.Bytes(h.Meta.Encode())
}

func (h *Held) read(r *codec.Reader) {
	var err error
	h.For = time.Duration(r.Int())
	if h.Meta, err = state.DecodeMeta(r.Bytes()); err != nil {
		r.Fail()
	}
}
