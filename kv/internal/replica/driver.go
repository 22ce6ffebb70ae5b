package replica

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

const (
	tickInterval  = 100 * time.Millisecond
	electionTicks = 10
)

// A driver steps all Raft groups of a host. Apart from its atomics, it and every replica
// belong to one goroutine.
type driver struct {
	host   *Host
	log    *batchLog
	outbox outbox
	stall  stall
	delay  commitDelay
	cuts   cutPlanner

	proposers []*replica // Those whose machines have something to drain.
	applying  int        // Appliers that have a job.
	backlog   int64      // Bytes of unapplied entries, in all groups.
	spare     []*Group   // Memory for the work queue's next list.

	ticked, flushed atomic.Bool // Set by forwardEvents since the last pass.
}

// run is the driver's goroutine.
func (d *driver) run() {
	h := d.host
	_ = h.stop(catchPanic(d.loop))
	// The cause is reported first, so that the calls that now fail can give it.
	switch err := context.Cause(h.ctx); {
	case errors.Is(err, errHalted):
	case errors.Is(err, errStale) && h.o.OldDirectory != nil:
		h.o.OldDirectory(err)
	case h.o.Fatal != nil:
		h.o.Fatal(err)
	}
	for _, g := range h.Groups() {
		_ = catchPanic(func() error { g.replica.end(); return nil }) // The first error is the one to report.
	}
}

// loop waits on one channel, since a select would cost more than a small pass does.
func (d *driver) loop() error {
	defer close(d.log.toWrite)
	wake := d.host.queue.wake
	for <-wake; d.host.ctx.Err() == nil; <-wake {
		if err := d.pass(takeFlag(&d.ticked), takeFlag(&d.flushed)); err != nil {
			return err
		}
	}
	return nil
}

// takeFlag clears a flag, and reports whether it was set.
func takeFlag(flag *atomic.Bool) bool { return flag.Load() && flag.Swap(false) }

// forwardEvents is the goroutine that wakes the driver for ticks, for flushes of the
// store, and for the host's end.
func (d *driver) forwardEvents() {
	// A Ticker drops the ticks that a frozen process missed. All time is counted in
	// ticks, so on waking no peer seems silent and no election is due.
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for ended := false; !ended; signal(d.host.queue.wake) {
		select {
		case <-ticker.C:
			d.ticked.Store(true)
		case <-d.host.o.Store.Flushed():
			d.flushed.Store(true)
		case <-d.host.ctx.Done():
			ended = true
		}
	}
}

// pass steps the groups that have work, then starts the next batch if the log is free,
// and sends what the groups have to say.
func (d *driver) pass(ticked, flushed bool) error {
	h := d.host
	due := d.finishBatch()
	if ticked || flushed {
		due = h.groups.Load().list
		d.watchDisk(ticked, flushed)
	}
	groups := h.queue.take(due, d.spare)
	for _, g := range groups {
		if err := g.replica.step(ticked); err != nil {
			return err
		}
	}
	clear(groups)
	d.spare = groups[:0]

	d.maybeCut()
	if !d.log.busy() && !d.delayBatch() {
		d.startBatch()
	}
	d.outbox.flush()
	if ticked {
		d.trimTails()
	}
	if takeFlag(&h.changed) && h.o.Changed != nil {
		h.o.Changed()
	}
	return nil
}

// finishBatch takes note of a batch that the writer has synced, if there is one, and
// returns the groups that had records in it.
func (d *driver) finishBatch() []*Group {
	b := d.log.takeSynced()
	if b == nil {
		return nil
	}
	d.host.queue.setLogBusy(false)
	d.stall.log = 0
	d.delay.synced(time.Now(), b.took, b.hasOtherVoters)
	if d.cuts.logged(b.number, b.cutNeed) {
		signal(d.host.flushRequests)
	}
	return b.groups
}

// delayBatch reports whether the next batch is to wait for more writers; see commitDelay.
func (d *driver) delayBatch() bool {
	if !d.delay.active() || !d.log.next.empty() ||
		!d.delay.check(time.Now(), d.host.queue.proposals.Load(), d.applying > 0) {
		return false
	}
	// With nothing waiting yet, the first writer to come back wakes the driver.
	if len(d.proposers) > 0 {
		runtime.Gosched()
		signal(d.host.queue.wake)
	}
	return true
}

// startBatch takes the machines' proposals, and gives the writer all that is to be logged.
func (d *driver) startBatch() {
	d.delay.release(d.host.queue.proposals.Load())
	d.proposers = slices.DeleteFunc(d.proposers, (*replica).propose)
	if d.log.next.empty() {
		return
	}
	d.outbox.flush() // The followers sync while this node does.
	d.stall.allowance = d.log.next.bytes() / slowBytesPerTick
	d.host.queue.setLogBusy(true)
	d.log.startWrite()
	// The writer gets this goroutine's processor as soon as the driver waits. If another pass is
	// due, the driver makes way, since waking a second thread takes about as long as a sync. It does
	// so only then: a goroutine that yields waits behind all others, for whole time slices if they never block.
	if len(d.host.queue.wake) > 0 {
		runtime.Gosched()
	}
}
