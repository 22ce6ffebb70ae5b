package cell

import (
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// An Action is what an Op does to its key. The numbers are stored in logs.
type Action byte

// The actions. Users ask for those up to Fetch, and for Adjust; the rest are the keepers' own.
const (
	Put             Action = iota + 1
	Delete                 // Removes the cell, if there is one.
	Add                    // Adds Delta to a decimal counter.
	Check                  // Only tests the condition, in a transaction.
	Fetch                  // Hands back the cell, in a transaction.
	Expire                 // Removes the cell if it is overdue.
	Leave                  // In a move's source: hands back the cell, which goes to To.
	Redirect               // In a move's home: turns the trail from From to To.
	Arrive                 // In a move's destination: takes the cell in from From.
	ArriveTombstone        // As Arrive, for a tombstone.
	Give                   // In a handover's old home: drops the cell or trail.
	Take                   // In a handover's new home: takes the cell in.
	TakeTrail              // As Take, for a trail that names To.
	Adjust                 // In a transaction: adds each Addition in Value to a decimal counter.
)

// IsUsers reports whether users ask for the action.
func (a Action) IsUsers() bool { return a <= Fetch || a == Adjust }

// Changes reports whether the action may make a copy of the cell stale.
func (a Action) Changes() bool { return a != Check && a != Fetch }

// Grows reports whether the action may need more space on disk.
func (a Action) Grows() bool { return a == Put || a == Add || a == Adjust || a == Arrive || a == Take }

// A Condition must hold for an Op to take effect. The numbers are stored.
type Condition byte

// The conditions.
const (
	Always    Condition = iota
	IfVersion           // The key has the Op's Version; zero means absent.
	IfExists
	IfHome // For a part of a move: the nest is the key's home.
	IfAway // For a part of a move: it is not.
	// IfStillAbsent is for a transaction: the key is absent, and its Deleted is at most the Op's Version.
	IfStillAbsent
)

// An Op is one operation on one key.
type Op struct {
	Action Action
	If     Condition
	Key    string
	// Cell has the value and deadline to store, and the version that If names
	// or that an arriving cell keeps.
	Cell
	TTL      time.Duration // If positive, the deadline counts from the keeper's clock.
	KeepTTL  bool
	Delta    int64
	From, To ident.Nest
	// Place is the op's index in its call, under which its outcome is stored. Write leaves it out.
	Place uint16
}

// ConditionMet reports whether the op's condition holds for a key at version.
func (o *Op) ConditionMet(version uint64) bool {
	switch o.If {
	case IfVersion:
		return version == o.Version
	case IfExists:
		return version != 0
	default:
		return true
	}
}

// Size is the op's weight against a limit in bytes.
func (o *Op) Size() int { return len(o.Key) + len(o.Value) }

// Validate refuses a key or a value that cannot be stored.
func (o *Op) Validate() error {
	if len(o.Value) > MaxValue {
		return fmt.Errorf("%w: the value has %d bytes, and the limit is %d (8 MiB)", fault.ErrTooLarge, len(o.Value), MaxValue)
	}
	if o.Expires < -int64(MaxLockTTL) {
		return fmt.Errorf("%w: the limit of a lock's TTL is %v", fault.ErrInvalid, MaxLockTTL)
	}
	return CheckKey(o.Key)
}

// Most ops are plain puts and deletes, which end after their value. The others
// set this bit beside their action.
const detailed = 0x80

// Write appends the op.
func (o *Op) Write(w *codec.Writer) {
	plain := o.If == Always && o.Version == 0 && o.Expires == 0 && o.TTL == 0 &&
		!o.KeepTTL && o.Delta == 0 && o.From == 0 && o.To == 0
	if plain {
		w.Byte(byte(o.Action))
	} else {
		w.Byte(byte(o.Action) | detailed)
	}
	w.Text(o.Key)
	w.Bytes(o.Value)
	if plain {
		return
	}
	w.Byte(byte(o.If))
	w.Uint(o.Version)
	w.Int(o.Expires)
	w.Int(int64(o.TTL))
	w.Bool(o.KeepTTL)
	w.Int(o.Delta)
	w.Uint(uint64(o.From))
	w.Uint(uint64(o.To))
}

// Read reads an op. Its value shares the reader's memory.
func (o *Op) Read(r *codec.Reader) {
	head := r.Byte()
	*o = Op{Action: Action(head &^ detailed), Key: r.Text()}
	o.Value = r.Bytes()
	if head&detailed != 0 {
		o.If = Condition(r.Byte())
		o.Version = r.Uint()
		o.Expires = r.Int()
		o.TTL = time.Duration(r.Int())
		o.KeepTTL = r.Bool()
		o.Delta = r.Int()
		o.From = ident.Nest(r.Uint())
		o.To = ident.Nest(r.Uint())
	}
	if o.Action < Put || o.Action > Adjust || o.Action == Adjust && len(o.Value)%additionSize != 0 || o.If > IfStillAbsent || o.Key == "" {
		r.Fail()
	}
}
