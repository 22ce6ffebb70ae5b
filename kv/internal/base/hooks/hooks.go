// Package hooks is the one seam through which tests and benchmarks reach into a
// node: its files, clock, randomness and named steps. Every part of a node is
// given the node's Hooks in its options.
package hooks

import (
	"context"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

// Hooks change how one node runs. The zero value changes nothing.
type Hooks struct {
	// Clock replaces the clock of leases and expiry.
	Clock *clock.Clock
	// Random replaces the source of the node's id and of its random choices. It
	// must be safe for concurrent use.
	Random func() uint64
	// Disk replaces the file system that holds the log.
	Disk vfs.FS
	// FreeSpace replaces the file system's count of free bytes.
	FreeSpace func() uint64
	// Late delays the timer by which a member finds out that it is starved of CPU time.
	Late func() time.Duration

	// BeforeRead is called before every read of records from bbolt. bbolt maps a
	// real file, so a test that wants a slow read waits here.
	BeforeRead func()
	// Point is called at each named step of a log write, commit to bbolt,
	// snapshot, change of membership, move or transaction. An error stops the
	// node there, as a crash would.
	Point func(name string) error
	// Crash stops the node, with nothing flushed or surrendered, when closed.
	Crash <-chan struct{}

	// FlushBytes, SegmentBytes and RetainBytes shrink the write buffer, the
	// log's segments, and the log kept for a slow follower.
	FlushBytes, SegmentBytes, RetainBytes int
	// ElectionTicks replaces how many ticks of 100 ms a keeper may stay silent.
	ElectionTicks int
	// Round replaces the time between rounds of placement.
	Round time.Duration
	// BatchRows shrinks the batches in which homes are handed over.
	BatchRows int
	// PageRows shrinks the pages of scans, so that short ones need pins too.
	PageRows int
	// PinBytes lowers the limit on the old records that a nest keeps for snapshots.
	PinBytes int64
	// Started is called once the node can serve.
	Started func(HomeControl)
}

// A HomeControl lets a test have homes handed over where placement would not.
type HomeControl interface {
	// Homes returns what the node has heard of the homes, and of the open nests.
	Homes() (homes ident.Homes, open []ident.Nest)
	// Handovers lists those that have not ended.
	Handovers() []ident.Handover
	// HandOver numbers a handover, and has the registry ask for it.
	HandOver(context.Context, ident.Handover) error
}

// At calls Point, if there is one.
func (h *Hooks) At(name string) error {
	if h.Point == nil {
		return nil
	}
	return h.Point(name)
}

// Lateness returns what Late does, or zero.
func (h *Hooks) Lateness() time.Duration {
	if h.Late == nil {
		return 0
	}
	return h.Late()
}

// Reading calls BeforeRead, if there is one.
func (h *Hooks) Reading() {
	if h.BeforeRead != nil {
		h.BeforeRead()
	}
}

// FS returns Disk, or else the operating system's files.
func (h *Hooks) FS() vfs.FS {
	if h.Disk == nil {
		return vfs.OS{}
	}
	return h.Disk
}

// Uint64 returns 64 bits from Random, or else unpredictable ones. It makes
// Hooks a source for math/rand/v2.
func (h *Hooks) Uint64() uint64 {
	if h.Random == nil {
		return ident.Random()
	}
	return h.Random()
}

// An Attachment holds a node's Hooks. kv.Config embeds one under a private name, so
// that only our own packages can fill it.
type Attachment struct{ hooks *Hooks }

func (s *Attachment) attachment() *Attachment { return s }

// A Config is a pointer to a struct that embeds an Attachment.
type Config interface{ attachment() *Attachment }

// Set gives h to the node that c describes.
func Set(c Config, h *Hooks) { c.attachment().hooks = h }

// Of returns the Hooks that Set gave to c, or else ones that change nothing.
func Of(c Config) *Hooks {
	if h := c.attachment().hooks; h != nil {
		return h
	}
	return new(Hooks)
}
