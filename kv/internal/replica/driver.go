package replica

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

const (
	tickInterval  = 100 * time.Millisecond
	electionTicks = 10
)

// driver is the part of a Host that belongs to the driver's goroutine, apart
// from the atomics.
type driver struct {
	outbox outbox
	next   *batch // Being filled.
	idle   *batch // Nil while the writer has it.
	synced uint64 // The number of the last synced batch.
	// hungry groups have proposals that wait for the next batch.
	hungry    []*Group
	visiting  []*Group
	stall     stall
	gathering gathering
	pacing    pacing
	cutting   cutting
	alarm     *time.Timer // Ends a rest.
	resting   bool        // The log takes no batch until then.
	backlog   int64       // Bytes of unapplied entries, in all groups.

	ticked, flushed atomic.Bool // Since the last pass.
	changed, failed atomic.Bool
}

// A batch is what goes to the log with one sync.
type batch struct {
	number  uint64
	records []wal.Record
	groups  []*Group // Those with records in it.
	cut     bool     // It has a whole record of every group.
	shared  bool     // One of its groups has other voters.

	took     time.Duration // To write and sync.
	appetite appetite      // The log's, afterwards.
}

func (b *batch) empty() bool { return len(b.records) == 0 && !b.cut }

func (b *batch) bytes() (n int) {
	for i := range b.records {
		for _, e := range b.records[i].Entries {
			n += len(e.GetData())
		}
	}
	return n
}

func (b *batch) entries() (n uint64) {
	for i := range b.records {
		n += uint64(len(b.records[i].Entries))
	}
	return n
}

func (d *driver) writing() bool { return d.idle == nil }

// occupied reports whether the next batch has to wait.
func (d *driver) occupied() bool { return d.writing() || d.resting }

// schedule has the driver visit g.
func (h *Host) schedule(g *Group) {
	h.mu.Lock()
	h.scheduleLocked(g)
	h.mu.Unlock()
	signal(h.wake)
}

func (h *Host) scheduleLocked(groups ...*Group) {
	for _, g := range groups {
		if !g.dirty {
			g.dirty = true
			h.dirty = append(h.dirty, g)
		}
	}
}

// drive is the driver's goroutine.
func (h *Host) drive() {
	_ = h.stop(guard(h.loop))
	// The cause is reported first, so that the calls that now fail can give it.
	switch err := context.Cause(h.ctx); {
	case errors.Is(err, errHalted):
	case errors.Is(err, errStale) && h.o.Stale != nil:
		h.o.Stale(err)
	case h.o.Fatal != nil:
		h.o.Fatal(err)
	}
	for _, g := range h.Groups() {
		_ = guard(func() error { g.locked(g.end); return nil }) // The first error is the one to report.
	}
}

// loop waits on one channel, since a select would cost more than a small pass does.
func (h *Host) loop() error {
	defer close(h.batches)
	for <-h.wake; h.ctx.Err() == nil; <-h.wake {
		tick, flushed := take(&h.ticked), take(&h.flushed)
		if flushed {
			h.stall.full = 0
		}
		if err := h.pass(tick, tick || flushed); err != nil {
			return err
		}
	}
	return nil
}

// take clears a flag, and reports whether it was set.
func take(flag *atomic.Bool) bool { return flag.Load() && flag.Swap(false) }

// prompt is the goroutine that tells the driver of ticks, of flushes and of the end.
func (h *Host) prompt() {
	// A Ticker drops the ticks that a frozen process missed. All time is counted
	// in ticks, so on waking no peer seems silent and no election is due.
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for ended := false; !ended; signal(h.wake) {
		select {
		case <-ticker.C:
			h.ticked.Store(true)
		case <-h.o.Store.Flushed():
			h.flushed.Store(true)
		case <-h.ctx.Done():
			ended = true
		}
	}
}

// pass visits the groups that have work, and sends off what they produce. It
// applies entries last, so that the disk and the peers are busy meanwhile.
func (h *Host) pass(tick, all bool) error {
	groups := h.collect(all)
	if tick {
		h.watchDisk()
		h.pacing.tick(h.o.Reads, readCoreTime)
	}
	ripe := groups[:0]
	for _, g := range groups {
		if err := g.visit(tick); err != nil {
			return err
		}
		if g.ripe {
			ripe = append(ripe, g)
		}
	}
	h.maybeCut()
	held := h.gathering.holding() && !h.occupied() && !h.next.shared && h.gathering.look(time.Now(), h.next.bytes())
	h.dispatch(held)
	if err := reapAll(ripe); err != nil {
		return err
	}
	clear(groups)
	// With nothing to hold yet, the first writer to come back wakes the driver.
	if h.dispatch(held); held && !h.next.empty() {
		runtime.Gosched()
		signal(h.wake)
	}
	if tick {
		h.trimTails()
	}
	if take(&h.changed) && h.o.Changed != nil {
		h.o.Changed()
	}
	return nil
}

// dispatch gives the writer its next batch unless that is held or it is busy, and
// peers their messages.
func (h *Host) dispatch(held bool) {
	h.outbox.flush()
	if !held && !h.occupied() && !h.next.empty() {
		b := h.next
		h.next, h.idle = h.idle, nil
		h.next.number, h.stall.excused = b.number+1, b.bytes()/slowBytesPerTick
		h.mu.Lock()
		h.lazy = true
		h.mu.Unlock()
		h.batches <- b
		// Otherwise the writer waits for this goroutine's processor, or for another
		// thread to wake up, which takes about as long as a sync.
		runtime.Gosched()
	}
}

// collect takes over what other goroutines have left for the driver.
func (h *Host) collect(all bool) (groups []*Group) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if b := h.written; b != nil {
		h.scheduleLocked(b.groups...)
		h.gathering.synced(time.Now(), b.took, b.bytes(), b.shared)
		h.pacing.survey.batches++
		h.pacing.survey.entries += b.entries()
		if b.shared && (h.pacing.wanted || h.o.Hooks.AlwaysRest) {
			h.restLocked()
		}
		if h.cutting.logged(b.number, b.appetite) {
			signal(h.flushes)
		}
		clear(b.records)
		h.written, h.synced, h.stall.write = nil, b.number, 0
		*b = batch{records: b.records[:0], groups: b.groups[:0]}
		h.idle = b
	}
	if h.resting = h.resting && !h.rested; h.lazy && !h.occupied() {
		h.scheduleLocked(h.hungry...)
		h.lazy, h.hungry = false, h.hungry[:0]
	}
	if all {
		h.scheduleLocked(h.groups.Load().list...)
	}
	groups = h.dirty
	h.dirty, h.visiting, h.inboxBytes = h.visiting[:0], groups, 0
	for _, g := range groups {
		g.dirty = false
		g.inbox, g.mail = g.mail[:0], g.inbox
	}
	return groups
}

// restLocked keeps the next batch back for restLength.
func (h *Host) restLocked() {
	h.resting, h.rested = true, false
	if h.alarm != nil {
		h.alarm.Reset(restLength)
		return
	}
	h.alarm = time.AfterFunc(restLength, func() {
		h.mu.Lock()
		h.rested = true
		h.mu.Unlock()
		signal(h.wake)
	})
}

// writeBatches is the writer's goroutine.
func (h *Host) writeBatches() error {
	for b := range h.batches {
		if h.ctx.Err() != nil {
			break
		}
		h.log.Poll(b.shared)
		write := h.log.Append
		if b.cut {
			write = h.log.Cut
		}
		start := time.Now()
		if err := write(b.records); err != nil {
			return err
		}
		b.took, b.appetite = time.Since(start), h.appetite()
		h.mu.Lock()
		h.written = b
		h.mu.Unlock()
		signal(h.wake)
	}
	return nil
}
