package replica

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

func (s stall) hung() bool { return s.write-s.excused >= hungTicks || s.full >= stuckTicks }

// length puts both kinds of wait on the scale of a sync.
func (s stall) length() int { return max(s.write, s.full*hungTicks/stuckTicks) }

// overlap returns the longest that a peer has waited during s, given what was
// known and what it now reports.
func (s stall) overlap(known int, reported uint64) int {
	return int(min(max(uint64(known), reported), uint64(s.length())))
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

// sidelined reports whether a hung disk rules out this replica as a leader. To
// give up leaves writes in doubt and stops reads, so one that leads stays unless
// that would help. It does not when the disks share a load or a device, and
// stall together.
func (g *Group) sidelined() bool {
	if !g.h.stall.hung() {
		return false
	}
	if g.peersTerm == 0 {
		return !g.config.soleVoter(g.id)
	}
	return g.outrunByMostOf(g.config.Voters) && (!g.config.Joint() || g.outrunByMostOf(g.config.Outgoing))
}

// outrunByMostOf reports whether a majority of voters is up, with disks that do
// clearly better than this leader's.
func (g *Group) outrunByMostOf(voters []ID) bool {
	sound := 0
	for _, id := range voters {
		if p := g.peer(id); p != nil && g.isUp(p) && g.h.stall.outlasts(p.stalled) {
			sound++
		}
	}
	return sound > len(voters)/2
}
