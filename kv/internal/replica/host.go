package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

const (
	logFolder       = "log"
	spoolFolder     = "spool"
	maxSegmentBytes = 8 << 20
	// The log has about six segments, and should take a fifth of the store's reserve.
	segmentsPerReserve = 32
)

// A Host runs the replicas of one node. It is safe for concurrent use.
type Host struct {
	o       Options
	log     *wal.Log
	ctx     context.Context // Its cause is fault.ErrClosed, or the fatal error.
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	closing sync.Once

	groups  atomic.Pointer[roster]
	dropped atomic.Pointer[graves]
	// tables is held to install or drop a table, and to replace the two above.
	tables sync.Mutex
	// receiving is full while a snapshot comes in.
	receiving chan struct{}

	wake    chan struct{} // For the driver.
	batches chan *batch   // For the writer.
	flushes chan struct{} // For flushForCuts.

	mu         sync.Mutex // Taken after a group's lock, and briefly.
	dirty      []*Group
	inboxBytes int
	written    *batch // Synced, and not yet seen by the driver.
	lazy       bool   // The log is writing or resting, and the end of that will wake the driver.
	rested     bool   // The latest rest is over.

	driver
}

// A roster is an immutable set of groups.
type roster struct {
	list   []*Group // In the order of their nests.
	byNest []*Group // By slot.
}

// slot numbers the registry 0, and the other nests from 1.
func slot(nest ident.Nest) int { return int(nest + 1) }

func (r *roster) find(nest ident.Nest) *Group {
	if slot(nest) >= len(r.byNest) {
		return nil
	}
	return r.byNest[slot(nest)]
}

// with returns a roster in which g, which may be nil, is the replica of nest.
func (r *roster) with(nest ident.Nest, g *Group) *roster {
	byNest := make([]*Group, max(len(r.byNest), slot(nest)+1))
	copy(byNest, r.byNest)
	byNest[slot(nest)] = g
	list := slices.DeleteFunc(slices.Clone(byNest), func(g *Group) bool { return g == nil })
	slices.SortFunc(list, func(a, b *Group) int { return cmp.Compare(a.nest, b.nest) })
	return &roster{list, byNest}
}

func newHost(o Options) *Host {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Hooks == nil {
		o.Hooks = &hooks.Hooks{}
	}
	if o.Reads == nil {
		o.Reads = func() uint64 { return 0 }
	}
	h := &Host{
		o: o, receiving: make(chan struct{}, 1),
		wake: make(chan struct{}, 1), batches: make(chan *batch, 1), flushes: make(chan struct{}, 1),
		driver: driver{outbox: outbox{transport: o.Transport}, next: &batch{number: 1}, idle: &batch{}},
	}
	h.groups.Store(&roster{})
	return h
}

// Open replays the log and starts a group for every table of the store.
func Open(o Options) (*Host, error) {
	h := newHost(o)
	if err := os.RemoveAll(filepath.Join(o.Dir, spoolFolder)); err != nil {
		return nil, err
	}
	if err := requireLog(o.Dir, o.Store); err != nil {
		return nil, err
	}
	log, states, err := wal.Open(filepath.Join(o.Dir, logFolder), h.segmentBytes(), h.o.Hooks)
	if err != nil {
		return nil, err
	}
	h.log = log
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
	if err := guard(func() error { return h.start(states) }); err != nil {
		h.cancel(err)
		log.Abort()
		return nil, err
	}
	h.workers.Go(h.drive)
	h.workers.Go(h.prompt)
	h.spawn(h.writeBatches)
	h.spawn(h.flushForCuts)
	return h, nil
}

// segmentBytes keeps the log to a small share of a small disk.
func (h *Host) segmentBytes() int {
	return cmp.Or(h.o.Hooks.SegmentBytes, int(min(h.o.Store.Reserve()/segmentsPerReserve, maxSegmentBytes)))
}

func (h *Host) start(states wal.States) error {
	groups, leftovers, err := h.recoverGroups(states)
	if err != nil {
		return err
	}
	for _, t := range leftovers {
		if err := h.o.Store.Drop(t); err != nil {
			return err
		}
	}
	for _, g := range groups {
		if g.id.Node() != h.o.Self {
			return fmt.Errorf("%w: nest %d in %s belongs to node %v, not to %v", fault.ErrCorrupt, g.nest, h.o.Dir, g.id.Node(), h.o.Self)
		}
		if err := g.start(); err != nil {
			return err
		}
		g.hurryAtStart()
	}
	for _, g := range groups {
		h.publish(g.nest, g)
	}
	return nil
}

// publish makes g, which may be nil, the replica of nest.
func (h *Host) publish(nest ident.Nest, g *Group) {
	h.groups.Store(h.groups.Load().with(nest, g))
	h.changed.Store(true)
	if g != nil {
		h.schedule(g)
	}
	signal(h.wake)
}

// Group returns this node's replica of nest, or nil. It takes no lock.
func (h *Host) Group(nest ident.Nest) *Group { return h.groups.Load().find(nest) }

// Groups returns this node's replicas, in the order of their nests.
func (h *Host) Groups() []*Group { return slices.Clone(h.groups.Load().list) }

// LogBytes returns the size of the log on disk.
func (h *Host) LogBytes() uint64 { return h.log.Bytes() }

// Close stops all groups and flushes the store, so that the next start has
// nothing to apply again. It leaves the store open. After a fatal stop it is
// the same as Abort.
func (h *Host) Close() (err error) {
	h.closing.Do(func() {
		defer h.log.Abort()
		if !h.halt() {
			return
		}
		if err = h.o.Store.Flush(context.Background()); err != nil || !canCarry(h.Groups()) {
			return
		}
		var records []wal.Record
		for _, g := range h.Groups() {
			g.locked(func() { records = append(records, g.wholeRecord()) })
		}
		err = h.log.Close(records)
	})
	return err
}

// Abort stops all groups and writes nothing more, as a crash would.
func (h *Host) Abort() {
	h.closing.Do(func() {
		h.halt()
		h.log.Abort()
	})
}

// errHalted is the cause of a stop that was asked for.
var errHalted = fmt.Errorf("%w", fault.ErrClosed)

// halt ends all goroutines, and reports whether the host was sound until then.
func (h *Host) halt() bool {
	h.mu.Lock()
	h.cancel(errHalted)
	h.mu.Unlock()
	h.workers.Wait()
	_ = os.RemoveAll(filepath.Join(h.o.Dir, spoolFolder)) // Otherwise Open removes it.
	return errors.Is(context.Cause(h.ctx), errHalted) && !h.failed.Load()
}

// stop ends the host because of err, if that is not nil, and returns err.
func (h *Host) stop(err error) error {
	if err != nil {
		h.failed.Store(true)
		h.cancel(err)
	}
	return err
}

// at is a point at which a test may crash the node.
func (h *Host) at(point string) error { return h.stop(h.o.Hooks.At(point)) }

// enter counts the caller among the workers, unless the host has stopped.
func (h *Host) enter() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return false
	}
	h.workers.Add(1)
	return true
}

// spawn runs work, whose error or panic is fatal, unless the host has stopped.
func (h *Host) spawn(work func() error) {
	if h.enter() {
		go func() {
			defer h.workers.Done()
			_ = h.stop(guard(work))
		}()
	}
}

// guard turns a panic, which is how Raft reports a broken invariant, into an error.
func guard(work func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("replication stopped on an internal error: %v\n%s", r, debug.Stack())
		}
	}()
	return work()
}
