package cell

import (
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Status says how a read or an Op ended for one key.
type Status byte

// The statuses. With any but OK, Absent and InDoubt, the op itself has certainly not been applied.
// Even so, a write that ends as Failed may have removed an overdue cell that it found.
const (
	OK          Status = iota
	Absent             // There is no cell to read or delete.
	Failed             // The condition does not hold.
	NotInteger         // Add found something other than a counter.
	Overflow           // Add would pass the range of an int64.
	Damaged            // The record fails its checksum, and no replica can mend it.
	Elsewhere          // The key does not live in this nest: ask Result.Nest.
	Locked             // A transaction or a move has the key.
	Retryable          // Certainly not applied, and worth another try.
	InDoubt            // Proposed, and then the keeper lost its nest.
	Withheld           // The value, of Number bytes, did not fit the reply.
	Same               // The reader has this version already.
	StaleCall          // Not applied, and the nest no longer accepts the call's number: send the op in a new call. Number is the nest's horizon.
	OutOfBounds        // The sum of an Adjust would pass its bounds.
)

// FailsCounter reports whether the status says that a counter cannot take an addition.
func (s Status) FailsCounter() bool { return s == NotInteger || s == Overflow || s == OutOfBounds }

// EndsOp reports whether a write with this status has its final result, and must not be sent again.
func (s Status) EndsOp() bool { return s <= Damaged }

// A Result is the answer for one key.
type Result struct {
	Status Status
	Cell
	Number int64      // The sum after an Add, or the size of a Withheld value.
	Nest   ident.Nest // Where to ask next, after Elsewhere.
	Grant  uint64     // If not zero, the reader may keep a copy under this number.
	Err    error      // Why no keeper's answer could be had, with Retryable or InDoubt.
}

// Error returns what a user is told about the result for key, or nil.
func (res *Result) Error(key string) error {
	var kind error
	switch res.Status {
	case Failed:
		kind = fault.ErrConditionFailed
	case NotInteger:
		kind = fault.ErrNotInteger
	case Overflow:
		kind = fault.ErrOverflow
	case OutOfBounds:
		return fmt.Errorf("key %q: %w: the sum would be out of bounds", key, fault.ErrConditionFailed)
	case Damaged:
		return fmt.Errorf("%w: key %q is damaged on disk; write it again or delete it, and if that fails too, restore a backup", fault.ErrCorrupt, key)
	default:
		return res.Err
	}
	return fmt.Errorf("key %q: %w", key, kind)
}

// Write appends the result.
func (res *Result) Write(w *codec.Writer) {
	w.Byte(byte(res.Status))
	w.Bytes(res.Value)
	w.Uint(res.Version)
	w.Int(res.Expires)
	w.Uint(res.Deleted)
	w.Int(res.Number)
	w.Uint(uint64(res.Nest))
	w.Uint(res.Grant)
	fault.Write(w, res.Err)
}

// Read reads a result. Its value shares the reader's memory.
func (res *Result) Read(r *codec.Reader) {
	res.Status = Status(r.Byte())
	res.Value = r.Bytes()
	res.Version = r.Uint()
	res.Expires = r.Int()
	res.Deleted = r.Uint()
	res.Number = r.Int()
	res.Nest = ident.Nest(r.Uint())
	res.Grant = r.Uint()
	res.Err = fault.Read(r)
	if res.Status > OutOfBounds {
		r.Fail()
	}
}

// An Item is a key with its result, as scans and watches list them.
type Item struct {
	Key string
	Result
}

// Write appends the item.
func (it *Item) Write(w *codec.Writer) {
	w.Text(it.Key)
	it.Result.Write(w)
}

// Read reads an item. Its value shares the reader's memory.
func (it *Item) Read(r *codec.Reader) {
	it.Key = r.Text()
	it.Result.Read(r)
}

// An EventKind says what a watch has to tell.
type EventKind byte

// The kinds of event. Package kv documents them.
const (
	EventPut EventKind = iota + 1
	EventDelete
	EventSynced
	EventReset
)

// An Event is one report of a watch.
type Event struct {
	Kind EventKind
	Item
}
