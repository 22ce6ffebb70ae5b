// Package front is the seam between a DB and whoever does its work: the node in
// the same process, or for a thin client the one at the other end of a
// connection. It has both ends of that protocol.
//
// It may import cell, codec, crew, fault, ident, msg, retry and wire.
package front

import (
	"context"
	"io"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/wire"
)

// A Service does the work of a DB. Its callers have checked keys and values, and
// nobody changes the values that it returns.
type Service interface {
	// Peek returns a cell if that takes no waiting, or else nil. Nobody changes it.
	Peek(key string) *cell.Cell
	// Read returns the cells of the first keys: at least one, and as many as fit.
	Read(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error)
	// ReadOne is Read for one key.
	ReadOne(ctx context.Context, key string, quorum bool) (cell.Cell, error)
	// Write applies each op on its own. They must Fit.
	Write(ctx context.Context, ops []cell.Op) []cell.Result
	// WriteOne is Write for one op.
	WriteOne(ctx context.Context, op cell.Op) cell.Result
	// Commit applies all ops or none; fault.ErrConflict means none, this time.
	Commit(ctx context.Context, ops []cell.Op) ([]cell.Result, error)
	// Scan returns the next page of a range.
	Scan(ctx context.Context, q cell.Query) (cell.Page, error)
	// Watch reports events until yield returns false, and then returns nil.
	Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error
	// Operate does one of the rare, administrative things, and writes what comes
	// of it to out.
	Operate(ctx context.Context, order Order, out io.Writer) error
}

// A Node is a Service that thin clients can share.
type Node interface {
	Service
	// Glance reads a key that Peek has missed, if that waits for nothing but the disk.
	Glance(key string) (cell.Cell, bool)
	// TryWrite sends op once without waiting, and calls done once, maybe under a
	// lock. After a result of Again it was not applied, and is one for Write.
	TryWrite(op *cell.Op, done func(cell.Result))
	// Keeps says of each nest whether this node believes that it keeps it.
	Keeps() []bool
}

// An Order names an administrative operation. This package only carries it.
type Order struct {
	Verb string
	Args []byte
	// Rights are those of whoever gave the order. The server sets them.
	Rights Rights
	// Repeatable says that a client may send it again if nothing came of it.
	Repeatable bool
}

// Rights say what a caller may do. Each includes those before it.
type Rights int

// The rights.
const (
	MayRead Rights = iota + 1
	MayWrite
	MayManage
)

// The kinds of message between a thin client and its node.
const (
	// KindCall and all kinds above it belong to this package.
	KindCall    wire.Kind = 64 + iota
	kindGoodbye           // The node is closing: make new calls elsewhere.
	kindWatch
	kindOperate
	kindSurvey   // Which nests does the node keep?
	kindShortcut // A KindCall that the client takes elsewhere, unless it succeeds soon.
)

// fitBytes is about how much one call carries.
const fitBytes = 4 << 20

// Fit returns how many of n items, of the given sizes, go into one call.
func Fit(n int, size func(i int) int) int {
	total := 0
	for i := range min(n, cell.MaxPage) {
		if total += size(i); i > 0 && total > fitBytes {
			return i
		}
	}
	return min(n, cell.MaxPage)
}

// ReadAll reads every key, in as many calls as that takes, and hands each cell to
// fn in order.
func ReadAll(ctx context.Context, s Service, keys []string, quorum bool, fn func(string, cell.Cell)) error {
	for len(keys) > 0 {
		if len(keys) == 1 && !quorum {
			if c := s.Peek(keys[0]); c != nil {
				fn(keys[0], *c)
				return nil
			}
		}
		cells, err := s.Read(ctx, keys[:Fit(len(keys), func(i int) int { return len(keys[i]) })], quorum)
		if err != nil {
			return err
		}
		for i, c := range cells {
			fn(keys[i], c)
		}
		keys = keys[len(cells):]
	}
	return nil
}
