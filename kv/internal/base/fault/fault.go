// Package fault declares the errors that callers can act on, once, and carries
// them across the wire.
package fault

import (
	"context"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// Package kv documents each of these.
var (
	ErrNotFound        = errors.New("key not found")
	ErrConditionFailed = errors.New("condition failed")
	ErrConflict        = errors.New("transaction conflict")
	ErrUnavailable     = errors.New("unavailable")
	ErrUnknownOutcome  = errors.New("outcome unknown")
	ErrTooLarge        = errors.New("too large")
	ErrNoSpace         = errors.New("disk is full")
	ErrCorrupt         = errors.New("data is damaged")
	ErrDenied          = errors.New("access denied")
	ErrClosed          = errors.New("database is closed")
	ErrInvalid         = errors.New("invalid input")
	ErrInUse           = errors.New("directory is in use")
	ErrNotInteger      = errors.New("value is not a 64-bit decimal integer")
	ErrOverflow        = errors.New("counter would overflow")
	ErrSnapshotGone    = errors.New("snapshot is gone")
	ErrFeedGone        = errors.New("the feed's changes are gone")
)

// ErrOverloaded marks an ErrUnavailable from a node that works, and has too much to do.
var ErrOverloaded = errors.New("overloaded")

// kinds gives each error its bit on the wire. Append only.
var kinds = [...]error{
	ErrNotFound, ErrConditionFailed, ErrConflict, ErrUnavailable, ErrUnknownOutcome,
	ErrTooLarge, ErrNoSpace, ErrCorrupt, ErrDenied, ErrClosed, ErrInvalid, ErrInUse,
	ErrNotInteger, ErrOverflow, context.DeadlineExceeded, ErrOverloaded, ErrSnapshotGone, ErrFeedGone,
}

// Unavailable says that a request was not applied, because of cause.
func Unavailable(cause error) error {
	if errors.Is(cause, ErrUnavailable) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// Overloaded says that a request was refused, and so not applied, for want of time or memory.
func Overloaded(why string) error {
	return fmt.Errorf("%w: %w: %s", ErrUnavailable, ErrOverloaded, why)
}

// Reword returns an error with this text that matches the same kinds as err.
func Reword(err error, text string) error { return &carried{text: text, bits: bitsOf(err)} }

// Unknown says that a write may yet be applied. It never matches
// ErrUnavailable, even if cause does: that would invite a second try.
func Unknown(cause error) error {
	return unsafeToRepeat(fmt.Sprintf("%v (the write may or may not be applied): %v", ErrUnknownOutcome, cause), cause)
}

// Partial is Unknown for a call of many writes that failed after some were, or may
// be, applied. It keeps the text of cause.
func Partial(cause error) error { return unsafeToRepeat(cause.Error(), cause) }

func unsafeToRepeat(text string, cause error) error {
	return &carried{
		text: text,
		bits: bitsOf(cause)&^bitsOf(ErrUnavailable) | bitsOf(ErrUnknownOutcome),
		ctx:  errors.Is(cause, context.Canceled),
	}
}

// A carried error matches the same kinds as the one that it was made from.
type carried struct {
	text string
	bits uint64
	ctx  bool // It also matches context.Canceled, which is never sent.
}

func (e *carried) Error() string { return e.text }

func (e *carried) Unwrap() []error {
	var errs []error
	for i, kind := range kinds {
		if e.bits&(1<<i) != 0 {
			errs = append(errs, kind)
		}
	}
	if e.ctx {
		errs = append(errs, context.Canceled)
	}
	return errs
}

func bitsOf(err error) (bits uint64) {
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			bits |= 1 << i
		}
	}
	return bits
}

// Write appends err, which may be nil.
func Write(w *codec.Writer, err error) {
	w.Bool(err != nil)
	if err != nil {
		w.Uint(bitsOf(err))
		w.Text(err.Error())
	}
}

// Read reads what Write wrote. A fault in the bytes is left in r.
func Read(r *codec.Reader) error {
	if !r.Bool() {
		return nil
	}
	return &carried{bits: r.Uint(), text: r.Text()}
}
