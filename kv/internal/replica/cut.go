package replica

// A cutting decides when the log is cut. A cut carries forward every entry whose
// effect the store has not synced, so it follows a flush, and the groups keep what
// they apply from the start of that flush until the cut is decided.
type cutting struct {
	appetite appetite // As of the last batch.
	asked    bool     // For a flush that has yet to end.
	flush    uint64   // The last one that was considered.
	batch    uint64   // The last one that was a cut.
}

// An appetite is how much the log has grown since its last cut.
type appetite int

const (
	sated    appetite = iota
	welcomes          // A cut would pay after a flush that came anyway.
	wants             // It is worth a flush of its own.
)

// logged takes note of a batch, and reports whether to ask for a flush.
func (c *cutting) logged(batch uint64, a appetite) (ask bool) {
	if batch < c.batch {
		return false // A cut is on its way.
	}
	c.appetite, ask = a, a == wants && !c.asked
	c.asked = c.asked || ask
	return ask
}

// flushed takes note of a flush, and reports whether the next batch is to be a cut.
func (c *cutting) flushed(flush, next uint64) (cut bool) {
	if cut = c.appetite >= welcomes; cut {
		c.batch, c.appetite = next, sated
	}
	c.flush, c.asked = flush, false
	return cut
}

func (h *Host) appetite() appetite {
	switch {
	case h.log.WantsCut():
		return wants
	case h.log.WelcomesCut():
		return welcomes
	}
	return sated
}

// mayCut reports whether a flush has begun after which the log may yet be cut.
func (h *Host) mayCut() bool {
	begun, _ := h.o.Store.Flushes()
	return begun > h.cutting.flush
}

// maybeCut makes the next batch a cut, if a flush has ended and the log has grown.
func (h *Host) maybeCut() {
	_, ended := h.o.Store.Flushes()
	if ended == h.cutting.flush {
		return
	}
	if groups := h.groups.Load().list; canCarry(groups) && h.cutting.flushed(ended, h.next.number) {
		h.next.cut = true
		for _, g := range groups {
			g.locked(g.logWhole)
		}
	}
}

// canCarry reports whether the groups have all the entries that their tables have not
// synced. After a flush they do, but for one whose table is being replaced or dropped.
func canCarry(groups []*Group) bool {
	all := true
	for _, g := range groups {
		g.locked(func() { all = all && g.tail.base <= g.durableIndex() })
	}
	return all
}

// flushForCuts is a goroutine, since the driver must not wait for the store.
func (h *Host) flushForCuts() error {
	for {
		select {
		case <-h.flushes:
		case <-h.ctx.Done():
			return nil
		}
		if err := h.o.Store.Flush(h.ctx); err != nil && h.ctx.Err() == nil {
			return err
		}
		signal(h.wake)
	}
}
