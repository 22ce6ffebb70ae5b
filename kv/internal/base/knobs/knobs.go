// Package knobs carries what only tests and benchmarks may set, from kvtest to
// Open, inside a context. It may import clock.
package knobs

import (
	"context"
	"io"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/clock"
)

// Knobs changes how one node runs. The zero value changes nothing.
type Knobs struct {
	// Clock replaces the clock of leases and expiry.
	Clock *clock.Clock
	// Point is called at each named step of a log write, flush, snapshot,
	// change of membership, move or transaction. An error stops the node
	// there, as a crash would.
	Point func(name string) error
	// WrapLog stands between the log and each of its segment files.
	WrapLog func(path string, f File) File
	// FreeSpace replaces the file system's count of free bytes.
	FreeSpace func() uint64
	// FlushBytes, SegmentBytes and RetainBytes shrink the write buffer, the
	// log's segments, and the log kept for a slow follower.
	FlushBytes, SegmentBytes, RetainBytes int
	// AlwaysRest has the log rest between batches, whatever the load.
	AlwaysRest bool
	// ElectionTicks replaces how many ticks of 100 ms a keeper may stay silent.
	ElectionTicks int
	// Round replaces the time between rounds of placement.
	Round time.Duration
	// Crash stops the node, with nothing flushed or surrendered, when closed.
	Crash <-chan struct{}
}

// File is what the log needs of a segment.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Sync() error
}

// At calls Point, if there is one.
func (k *Knobs) At(name string) error {
	if k.Point == nil {
		return nil
	}
	return k.Point(name)
}

type key struct{}

// With returns a context that gives k to Open.
func With(ctx context.Context, k *Knobs) context.Context { return context.WithValue(ctx, key{}, k) }

// From returns the knobs in ctx. It is never nil.
func From(ctx context.Context) *Knobs {
	if k, ok := ctx.Value(key{}).(*Knobs); ok {
		return k
	}
	return &Knobs{}
}
