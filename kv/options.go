package kv

import (
	"fmt"
	"math"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// A ReadOption changes how Get or GetMany reads.
type ReadOption struct{ quorum bool }

// Quorum makes a read ask a majority of the key's replicas instead of relying
// on a lease. It is slower, and is right even if clocks misbehave.
func Quorum() ReadOption { return ReadOption{quorum: true} }

func wantsQuorum(opts []ReadOption) bool {
	for _, o := range opts {
		if o.quorum {
			return true
		}
	}
	return false
}

// A WriteOption gives a write a condition or an expiry, and takes at most one of each.
// [Tx.Add] also takes bounds.
type WriteOption struct {
	condition cell.Condition
	version   Version
	expiry    expiryKind
	ttl       time.Duration
	at        time.Time
	bound     boundKind
	limit     int64
}

type boundKind byte

const (
	lowerBound boundKind = iota + 1
	upperBound
)

type expiryKind byte

const (
	expiryAfter expiryKind = iota + 1
	expiryAt
	expiryKept
)

// IfVersion writes only if the key is at version v. Zero means absent.
func IfVersion(v Version) WriteOption { return WriteOption{condition: cell.IfVersion, version: v} }

// IfAbsent writes only if the key is absent.
func IfAbsent() WriteOption { return IfVersion(0) }

// IfExists writes only if the key is present.
func IfExists() WriteOption { return WriteOption{condition: cell.IfExists} }

// TTL makes the cell expire d after its keeper takes the write. d must be
// positive.
func TTL(d time.Duration) WriteOption { return WriteOption{expiry: expiryAfter, ttl: d} }

// ExpiresAt makes the cell expire at t, by its keeper's clock. The zero time
// means never, so a [Cell.Expires] can be passed on as it is. Deadlines reach to
// the year 2262, and a later one counts as that.
func ExpiresAt(t time.Time) WriteOption { return WriteOption{expiry: expiryAt, at: t} }

// KeepTTL keeps the expiry that the key has. Without it, a Put clears it.
func KeepTTL() WriteOption { return WriteOption{expiry: expiryKept} }

// Min makes [Tx.Add] fail its transaction if the sum is below n.
func Min(n int64) WriteOption { return WriteOption{bound: lowerBound, limit: n} }

// Max makes [Tx.Add] fail its transaction if the sum is above n.
func Max(n int64) WriteOption { return WriteOption{bound: upperBound, limit: n} }

// An Op is one write in a [DB.Batch].
type Op struct {
	op  cell.Op
	err error
}

// PutOp is [DB.Put] as part of a batch. value is read when the batch runs.
func PutOp(key string, value []byte, opts ...WriteOption) Op {
	return newOp(cell.Op{Action: cell.Put, Key: key, Cell: cell.Cell{Value: value}}, opts)
}

// DeleteOp is [DB.Delete] as part of a batch.
func DeleteOp(key string, opts ...WriteOption) Op {
	return newOp(cell.Op{Action: cell.Delete, Key: key}, opts)
}

// AddOp is [DB.Add] as part of a batch.
func AddOp(key string, delta int64) Op {
	return newOp(cell.Op{Action: cell.Add, Key: key, Delta: delta}, nil)
}

func newOp(op cell.Op, opts []WriteOption) Op {
	var conditions, expiries int
	for _, o := range opts {
		if o.bound != 0 && op.Action != cell.Adjust {
			return Op{err: fmt.Errorf("%w: Min and Max are for Tx.Add", ErrInvalid)}
		}
		if o.condition != cell.Always {
			conditions++
			op.If, op.Version = o.condition, uint64(o.version)
		}
		switch o.expiry {
		case expiryAfter:
			if o.ttl <= 0 {
				return Op{err: fmt.Errorf("%w: the TTL must be positive, and is %v", ErrInvalid, o.ttl)}
			}
			op.TTL = o.ttl
		case expiryAt:
			op.Expires = deadline(o.at)
		case expiryKept:
			op.KeepTTL = true
		default:
			continue
		}
		expiries++
	}
	switch {
	case conditions > 1 || expiries > 1:
		return Op{err: fmt.Errorf("%w: a write takes at most one condition and one expiry", ErrInvalid)}
	case expiries > 0 && op.Action == cell.Delete:
		return Op{err: fmt.Errorf("%w: a delete takes no expiry", ErrInvalid)}
	}
	return Op{op: op, err: op.Validate()}
}

// deadline returns t as a cell stores it, where zero means never.
func deadline(t time.Time) int64 {
	switch {
	case t.IsZero():
		return 0
	case t.Before(time.Unix(0, 1)):
		return 1
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64
	}
	return t.UnixNano()
}

// A ScanOption changes what Scan returns.
type ScanOption struct {
	limit      int
	keysOnly   bool
	reverse    bool
	noSnapshot bool
}

// Limit ends a scan after n cells, and reads little more than those. Zero or less
// means no limit.
func Limit(n int) ScanOption { return ScanOption{limit: n} }

// KeysOnly leaves the values out of a scan.
func KeysOnly() ScanOption { return ScanOption{keysOnly: true} }

// Reverse scans from the last key to the first.
func Reverse() ScanOption { return ScanOption{reverse: true} }

// NoSnapshot makes a scan read each page as it is at the time, so that it never holds
// up a write and keeps no old values. A key that exists throughout appears exactly once,
// with a value that was current at some moment of the scan. It may show part of a transaction.
func NoSnapshot() ScanOption { return ScanOption{noSnapshot: true} }
