package cell

import "time"

// A user's lock is a cell whose Expires is its TTL, negated. So it is stored, moved and handed
// over like any other, and no wall clock rules it: its keeper deletes it when it has not been
// renewed for so long. A renewal is not logged and changes nothing in the cell, so its version
// is its token.

// The limits of a lock's TTL.
const (
	MinLockTTL = 100 * time.Millisecond
	MaxLockTTL = 24 * time.Hour
)

// NewLock returns the cell of a lock.
func NewLock(value []byte, ttl time.Duration) Cell { return Cell{Value: value, Expires: -int64(ttl)} }

// LockTTL returns the TTL of a lock, or zero if the cell is none.
func (c Cell) LockTTL() time.Duration { return time.Duration(max(-c.Expires, 0)) }
