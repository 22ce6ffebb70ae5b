package replica

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// A cutPlanner decides when the log is cut: when its old segments are given up. A cut
// first logs again every entry whose effect the store has not synced. So it follows a
// flush, and the groups keep what they apply from the start of that flush until the cut.
type cutPlanner struct {
	need       cutNeed // As of the last batch.
	askedFlush bool    // For a flush that has yet to end.
	lastFlush  uint64  // Number of the last flush after which a cut was considered.
	lastCut    uint64  // Number of the last batch that was a cut.
}

// A cutNeed says how much the log has grown since its last cut.
type cutNeed int

const (
	noCut         cutNeed = iota
	cutAfterFlush         // A cut would pay after a flush that came anyway.
	cutSoon               // A cut is worth a flush of its own.
)

func cutNeedOf(log *wal.Log) cutNeed {
	switch {
	case log.WantsCut():
		return cutSoon
	case log.WantsCutAfterFlush():
		return cutAfterFlush
	}
	return noCut
}

// logged takes note of a batch, and reports whether to ask for a flush.
func (c *cutPlanner) logged(batch uint64, need cutNeed) (ask bool) {
	if batch < c.lastCut {
		return false // A cut is on its way.
	}
	c.need, ask = need, need == cutSoon && !c.askedFlush
	c.askedFlush = c.askedFlush || ask
	return ask
}

// flushed takes note of a flush, and reports whether the batch next is to be a cut.
func (c *cutPlanner) flushed(flush, next uint64) (cut bool) {
	if cut = c.need >= cutAfterFlush; cut {
		c.lastCut, c.need = next, noCut
	}
	c.lastFlush, c.askedFlush = flush, false
	return cut
}

// mayCut reports whether a flush has begun after which the log may yet be cut.
func (d *driver) mayCut() bool {
	begun, _ := d.host.o.Store.Flushes()
	return begun > d.cuts.lastFlush
}

// maybeCut makes the next batch a cut, if a flush has ended and the log has grown.
func (d *driver) maybeCut() {
	_, ended := d.host.o.Store.Flushes()
	if ended == d.cuts.lastFlush {
		return
	}
	if groups := d.host.groups.Load().list; haveUnflushedEntries(groups) && d.cuts.flushed(ended, d.log.next.number) {
		d.log.next.cut = true
		for _, g := range groups {
			g.replica.log.writeWhole()
		}
	}
}

// haveUnflushedEntries reports whether the groups have in memory all the entries that their
// tables have not synced. After a flush they do, but for one whose table is being
// replaced or dropped.
func haveUnflushedEntries(groups []*Group) bool {
	for _, g := range groups {
		if l := &g.replica.log; l.base > l.flushedIndex() {
			return false
		}
	}
	return true
}

// flushForCuts is a goroutine, since the driver must not wait for the store.
func (h *Host) flushForCuts() error {
	for {
		select {
		case <-h.flushRequests:
		case <-h.ctx.Done():
			return nil
		}
		// Damage is for watchForDamage, or else the store has reported it as fatal.
		if err := h.o.Store.Flush(h.ctx); err != nil && h.ctx.Err() == nil && !errors.Is(err, fault.ErrCorrupt) {
			return err
		}
		signal(h.queue.wake)
	}
}
