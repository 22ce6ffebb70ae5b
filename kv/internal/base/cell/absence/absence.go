// Package absence lets a port learn whether a key has stayed absent, which the
// public API cannot say: there, a key that was created and deleted again looks
// untouched. Redis's WATCH needs the difference.
//
// A read of an absent key also returns a mark, cell.Cell.Deleted. Every version
// that the key gets afterwards is above the mark, and once that version has been
// deleted, so is the key's mark. Marks travel in a context, so that package kv
// needs no name for them.
package absence

import (
	"context"
	"errors"
)

// Marks maps keys to the marks with which they were read as absent.
type Marks map[string]uint64

// ErrBroken ends a transaction in which a required key may have come and gone.
var ErrBroken = errors.New("a key may have been created and deleted again")

// Broken reports whether key has a mark, and may have existed between then and a
// read that found it absent with the mark now.
func (m Marks) Broken(key string, now uint64) bool {
	then, ok := m[key]
	return ok && now > then
}

type (
	recordKey  struct{}
	requireKey struct{}
)

// Record returns a context in which reads of several keys note each absent one in marks.
func Record(ctx context.Context, marks Marks) context.Context {
	return context.WithValue(ctx, recordKey{}, marks)
}

// Note is called by a read that has found key absent.
func Note(ctx context.Context, key string, mark uint64) {
	if marks, ok := ctx.Value(recordKey{}).(Marks); ok {
		marks[key] = mark
	}
}

// Require returns a context for a transaction. If that reads a key of marks as
// absent, it commits only if the key has been absent ever since its mark.
func Require(ctx context.Context, marks Marks) context.Context {
	return context.WithValue(ctx, requireKey{}, marks)
}

// Required returns what Require was given, or nil.
func Required(ctx context.Context) Marks {
	marks, _ := ctx.Value(requireKey{}).(Marks)
	return marks
}
