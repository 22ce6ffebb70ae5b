package kv

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// A Version numbers the states of one key. It only grows: through moves,
// restarts, deletion and re-creation, restores and recoveries. It is never below
// the time of the write in microseconds, so a new cluster does not repeat the
// versions of one that it replaces.
// All writes of a transaction share one version, which is above every version
// that its [DB] had read or written before. Zero means absent.
type Version uint64

// A Cell is a key with what it holds. The caller owns Value.
type Cell struct {
	Key     string
	Value   []byte
	Version Version
	// Expires is the zero time if the cell never does. For a [Lock] it is one TTL from now.
	Expires time.Time
}

// newCell hands c to a user, with a value of its own.
func newCell(key string, c cell.Cell) Cell {
	out := Cell{Key: key, Version: Version(c.Version), Expires: expiryTime(c.Expires)}
	if c.Version != 0 {
		out.Value = cloneValue(c.Value)
	}
	return out
}

func expiryTime(expires int64) time.Time {
	if expires == 0 {
		return time.Time{}
	}
	if ttl := (cell.Cell{Expires: expires}).LockTTL(); ttl > 0 {
		return time.Now().Add(ttl).Round(0)
	}
	return time.Unix(0, expires)
}

// cloneValue copies a value. An empty one stays empty, and is never nil.
func cloneValue(value []byte) []byte {
	out := make([]byte, len(value))
	copy(out, value)
	return out
}

// A Range holds the keys from Start up to, but without, End, in byte order. An
// empty End means that there is none, so the zero Range holds every key.
type Range struct {
	Start, End string
}

// Prefix returns the range of the keys that begin with p.
func Prefix(p string) Range {
	for i := len(p) - 1; i >= 0; i-- {
		if p[i] != 0xff {
			return Range{Start: p, End: p[:i] + string([]byte{p[i] + 1})}
		}
	}
	return Range{Start: p}
}

// After returns the part of r that lies above key: the next page of a scan whose
// last cell had that key. An empty key leaves r as it is, for the first page.
func (r Range) After(key string) Range {
	if key != "" {
		r.Start = max(r.Start, cell.After(key))
	}
	return r
}

// Before returns the part of r that lies below key. It is [Range.After] for a scan
// in [Reverse].
func (r Range) Before(key string) Range {
	if key != "" && (r.End == "" || key < r.End) {
		r.End = key
	}
	return r
}

// bounded cuts both ends to a length that a request can carry. No key is longer
// than the limit, so the range holds the same keys as before.
func (r Range) bounded() cell.Range {
	cut := func(s string) string { return s[:min(len(s), cell.MaxKey+1)] }
	return cell.Range{Start: cut(r.Start), End: cut(r.End)}
}
