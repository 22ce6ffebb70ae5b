package replica

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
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
	o      Options
	log    *wal.Log
	driver *driver
	queue  workQueue

	groups  atomic.Pointer[groupSet]
	dropped atomic.Pointer[droppedIDs]
	// tables is held to install or drop a table, and to replace the two above.
	tables vfs.Lock
	// receiving is full while a snapshot comes in.
	receiving     chan struct{}
	flushRequests chan struct{}
	changed       atomic.Bool // The driver is to call Options.Changed.
	counters      Counters

	lifetime
	closing sync.Once
}

func newHost(o Options) *Host {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Hooks == nil {
		o.Hooks = &hooks.Hooks{}
	}
	h := &Host{o: o, tables: vfs.NewLock(), receiving: make(chan struct{}, 1), flushRequests: make(chan struct{}, 1)}
	h.queue.wake = make(chan struct{}, 1)
	h.driver = &driver{host: h, log: newBatchLog(), outbox: outbox{transport: o.Transport}}
	h.groups.Store(&groupSet{})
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
	if err := catchPanic(func() error { return h.start(states) }); err != nil {
		h.cancel(err)
		log.Abort()
		return nil, err
	}
	for _, g := range h.Groups() {
		h.spawnApplier(g)
	}
	h.workers.Go(h.driver.run)
	h.workers.Go(h.driver.forwardEvents)
	h.spawn(func() error { return h.driver.log.write(h.ctx, log, h.queue.wake, &h.counters.Syncs) })
	h.spawn(h.flushForCuts)
	h.spawn(h.watchForDamage)
	h.spawn(h.scrubForever)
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
		g.replica.electAtStart()
	}
	for _, g := range groups {
		h.publish(g.nest, g)
	}
	return nil
}

func (h *Host) spawnApplier(g *Group) {
	jobs, stopped := g.replica.apply.jobs, g.replica.apply.stopped
	h.spawn(func() error { return g.runApplier(jobs, stopped) })
}

// publish makes g, which may be nil, the replica of nest.
func (h *Host) publish(nest ident.Nest, g *Group) {
	h.groups.Store(h.groups.Load().with(nest, g))
	h.changed.Store(true)
	if g != nil {
		h.queue.schedule(g)
	}
	signal(h.queue.wake)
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
		if err = h.o.Store.Flush(context.Background()); err != nil || !haveUnflushedEntries(h.Groups()) {
			return
		}
		var records []wal.Record
		for _, g := range h.Groups() {
			records = append(records, g.replica.log.wholeRecord())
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

// halt ends all goroutines, and reports whether the host was sound until then.
func (h *Host) halt() bool {
	sound := h.endAndWait()
	_ = os.RemoveAll(filepath.Join(h.o.Dir, spoolFolder)) // Otherwise Open removes it.
	return sound
}

// at is a point at which a test may crash the node.
func (h *Host) at(point string) error { return h.stop(h.o.Hooks.At(point)) }
