package replica

import "slices"

const (
	// hungTicks is how long a sync may take before the disk counts as hung.
	hungTicks = 20
	// slowBytesPerTick gives a large batch more time.
	slowBytesPerTick = 256 << 10
	// stuckTicks is hungTicks for a store that is full and finishes no flush. A
	// leader then writes nothing to the log, and would never notice there.
	stuckTicks = 100
	// maxLeadTicks is the most by which a leader's stall may outlast its peers'.
	maxLeadTicks = 100
)

// A stall is a node's present wait for its disk, in ticks.
type stall struct {
	write   int // Spent on the batch being written.
	excused int // By the size of that batch.
	full    int // Since a full store last flushed.
}

func (s stall) hung() bool  { return s.write-s.excused >= hungTicks || s.full >= stuckTicks }
func (s stall) length() int { return max(s.write, s.full) }

// overlap returns the longest that a peer has waited during s, given what was
// known and the waits that it now reports. A peer whose store is full still syncs
// its log, so that wait counts only if s is mainly the store's too.
func (s stall) overlap(known int, write, full uint64) int {
	if s.full <= s.write {
		full = 0
	}
	return int(min(max(uint64(known), write, full), uint64(s.length())))
}

// outlasts reports whether s is clearly worse than a peer's overlap with it. The
// longer disks stall together, the further apart they come back.
func (s stall) outlasts(overlap int) bool {
	return s.length()-overlap >= min(hungTicks+overlap, maxLeadTicks)
}

func (h *Host) watchDisk() {
	wasHung := h.stall.hung()
	if h.writing() {
		h.stall.write++
	}
	if h.stall.full++; !h.o.Store.Full() {
		h.stall.full = 0
	}
	if h.stall.hung() && !wasHung {
		h.o.Logger.Warn("the disk does not answer; giving up the nests that others can keep")
	}
}

// sidelined reports whether a hung disk rules out this replica as a leader.
func (g *Group) sidelined() bool {
	return g.h.stall.hung() && !g.config.soleVoter(g.id) && !g.stallIsShared()
}

// stallIsShared reports whether other voters have said that they stall with this
// leader, as disks under one load do, and the rest are no majority. To give up
// would then stop reads and leave writes in doubt, for nothing.
//
// A silent voter counts as sound, since the others may hear it. Outgoing voters do
// not count: the others may have left a joint configuration that a hung leader cannot.
func (g *Group) stallIsShared() bool {
	sound, shared := 0, false
	for _, p := range g.peers {
		switch {
		case !slices.Contains(g.config.Voters, p.id):
		case g.h.stall.outlasts(p.stalled):
			sound++
		default:
			shared = true
		}
	}
	return shared && sound <= len(g.config.Voters)/2
}
