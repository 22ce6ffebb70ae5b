// Package cell has the vocabulary that every layer shares: a cell, an
// operation on one, and its result, with their limits and encodings.
package cell

import (
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// The limits on what users may store.
const (
	MaxKey      = 4 << 10
	MaxValue    = 8 << 20
	MaxTxnKeys  = 10_000
	MaxTxnBytes = 16 << 20
)

// A Cell is what a key holds. Value is shared, and nobody changes it.
type Cell struct {
	Value   []byte
	Version uint64 // Zero: the key is absent.
	Expires int64  // Nanoseconds since 1970, or zero for never. For a negative one, see NewLock.
	// Deleted is set only by a read of an absent key. It is at least the version at which the
	// key was last deleted, and below any that the key will get. See package absence.
	Deleted uint64
}

// Overdue reports whether the cell's deadline has passed at the wall time now.
func (c Cell) Overdue(now int64) bool { return c.Expires > 0 && c.Expires <= now }

// A Range holds the keys from Start up to, but without, End. An empty End
// means that there is none.
type Range struct{ Start, End string }

// Contains reports whether key lies in r.
func (r Range) Contains(key string) bool { return key >= r.Start && (r.End == "" || key < r.End) }

// Write appends the range.
func (r *Range) Write(w *codec.Writer) {
	w.Text(r.Start)
	w.Text(r.End)
}

// Read reads a range.
func (r *Range) Read(from *codec.Reader) { r.Start, r.End = from.Text(), from.Text() }

// Overlaps reports whether some key lies in both ranges.
func (r Range) Overlaps(other Range) bool {
	first := max(r.Start, other.Start)
	return r.Contains(first) && other.Contains(first)
}

// Covers reports whether inner lies between the ends of r.
func (r Range) Covers(inner Range) bool {
	return inner.Start >= r.Start && (r.End == "" || inner.End != "" && inner.End <= r.End)
}

// After returns the least key that is greater than key.
func After(key string) string { return key + "\x00" }

// CheckKey refuses a key that cannot be stored.
func CheckKey(key string) error {
	switch {
	case key == "":
		return fmt.Errorf("%w: the key is empty", fault.ErrInvalid)
	case len(key) > MaxKey:
		return fmt.Errorf("%w: the key has %d bytes, and the limit is %d (4 KiB)", fault.ErrTooLarge, len(key), MaxKey)
	}
	return nil
}

// CheckTxn refuses a transaction past the limits.
func CheckTxn(keys, bytes int) error {
	switch {
	case keys > MaxTxnKeys:
		return fmt.Errorf("%w: the limit of a transaction is %d keys", fault.ErrTooLarge, MaxTxnKeys)
	case bytes > MaxTxnBytes:
		return fmt.Errorf("%w: the limit of a transaction is %d bytes (16 MiB)", fault.ErrTooLarge, MaxTxnBytes)
	}
	return nil
}
