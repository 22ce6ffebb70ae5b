package msg

import (
	"math"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Position is an index in a nest's log. A subscriber that is at a position has heard of the
// edits of all entries up to it.
type Position uint64

const (
	// BeforeOpening is the position of a subscriber in a nest that opened while it was watching.
	BeforeOpening Position = 0
	// Present asks for no edits but those that are still to come.
	Present Position = math.MaxUint64
)

// A SubscriptionUpdate changes a node's one subscription in a nest. The keeper replies after it
// has sent the signals of all entries so far, or with Refused if it lacks the subscription.
type SubscriptionUpdate struct {
	ID uint64
	// New replaces the node's subscription, if that has a lower ID, with one that has no ranges.
	New         bool
	Add, Remove []cell.Range
	// Start begins the signals, with the edits after From. Until then the keeper sends none.
	Start bool
	From  Position
}

func (u *SubscriptionUpdate) write(w *codec.Writer) {
	w.Uint(u.ID)
	w.Bool(u.New)
	codec.WriteList(w, u.Add, (*cell.Range).Write)
	codec.WriteList(w, u.Remove, (*cell.Range).Write)
	w.Bool(u.Start)
	w.Uint(uint64(u.From))
}

func (u *SubscriptionUpdate) read(r *codec.Reader) {
	u.ID, u.New = r.Uint(), r.Bool()
	u.Add, u.Remove = codec.ReadList(r, (*cell.Range).Read), codec.ReadList(r, (*cell.Range).Read)
	u.Start, u.From = r.Bool(), Position(r.Uint())
}

// A SignalKind says what a Signal means.
type SignalKind byte

// The kinds of signal. The keeper sends all but the last.
const (
	// Progress has the edits in the subscription's ranges since the signal before, if there are any.
	Progress SignalKind = iota
	// Gap says that the keeper no longer has the edits from where the subscription was to start.
	Gap
	// Ended says that the keeper has dropped the subscription.
	Ended
	// Unsubscribe ends a subscription, or with an ID of zero whichever the sender has.
	Unsubscribe
)

// A Signal passes between a keeper and a subscriber.
type Signal struct {
	Kind     SignalKind
	Nest     ident.Nest
	ID       uint64   // Of the subscription.
	Position Position // Where a Progress or a Gap leaves the subscriber.
	Edits    []cell.Edit
}

// Write appends the signal.
func (s *Signal) Write(w *codec.Writer) {
	w.Byte(byte(s.Kind))
	w.Uint(uint64(s.Nest))
	w.Uint(s.ID)
	w.Uint(uint64(s.Position))
	codec.WriteList(w, s.Edits, (*cell.Edit).Write)
}

// Read reads a signal.
func (s *Signal) Read(r *codec.Reader) {
	*s = Signal{Kind: SignalKind(r.Byte()), Nest: ident.Nest(r.Uint()), ID: r.Uint(), Position: Position(r.Uint())}
	if s.Edits = codec.ReadList(r, (*cell.Edit).Read); s.Kind > Unsubscribe {
		r.Fail()
	}
}
