package replica

import "slices"

const (
	// maxSyncTicks is how long a sync of the log may take before the stall is severe.
	maxSyncTicks = 20
	// slowBytesPerTick gives a large batch more time.
	slowBytesPerTick = 256 << 10
	// maxStoreTicks is the same for a store that is full and finishes no flush, or for
	// one read of it. A leader then soon writes nothing to the log, and would never
	// notice there.
	maxStoreTicks = 100
	// maxOutlastTicks is the most by which a leader's stall may outlast its peers'.
	maxOutlastTicks = 100
)

// A stall is a node's present wait for its disk, in ticks. During a severe one the node
// takes no entries, stays out of elections, and gives up the nests that others can keep.
type stall struct {
	log       int // Spent on the batch being written.
	allowance int // How long that batch may take, for its size, before it counts as a stall.
	store     int // The longer of the next two.
	flush     int // Since a full store last flushed.
	read      int // Spent on the oldest read of the store that is under way.

	oldestRead uint64 // That read's number at the last tick.
}

func (s stall) severe() bool { return s.log-s.allowance >= maxSyncTicks || s.store >= maxStoreTicks }
func (s stall) length() int  { return max(s.log, s.store) }

// overlap returns the longest that a peer has waited during s, given what was known and
// the waits that the peer now reports. A peer whose store is stalled still syncs its log,
// so that wait counts only if s is mainly the store's too.
func (s stall) overlap(known int, log, store uint64) int {
	if s.store <= s.log {
		store = 0
	}
	return int(min(max(uint64(known), log, store), uint64(s.length())))
}

// outlasts reports whether s is clearly worse than a peer's overlap with it. The longer
// disks stall together, the further apart they come back.
func (s stall) outlasts(overlap int) bool {
	return s.length()-overlap >= min(maxSyncTicks+overlap, maxOutlastTicks)
}

// watchDisk brings the stall up to date after a tick, a flush of the store, or both.
func (d *driver) watchDisk(ticked, flushed bool) {
	s, store := &d.stall, d.host.o.Store
	wasSevere := s.severe()
	if flushed {
		s.flush = 0
	}
	if ticked {
		if d.log.busy() {
			s.log++
		}
		if s.flush++; !store.Full() {
			s.flush = 0
		}
		oldest := store.OldestRead()
		if s.read++; oldest == 0 || oldest != s.oldestRead {
			s.read, s.oldestRead = 0, oldest
		}
	}
	s.store = max(s.flush, s.read)
	if s.severe() && !wasSevere {
		d.host.o.Logger.Warn("the disk does not answer; giving up the nests that others can keep")
	}
}

// diskRulesOutLeading reports whether a leader must step down for its stalled disk.
func (r *replica) diskRulesOutLeading() bool {
	s := r.driver.stall
	return s.severe() && !r.config.soleVoter(r.id) && !s.isShared(r.peers(), r.config)
}

// isShared reports whether other voters have said that their disks stall with this
// leader's, as disks under one load do, and the rest are no majority. Nobody could then
// take over, and stepping down would only stop reads and leave writes in doubt.
//
// A silent voter counts as sound, since the others may hear it. Outgoing voters do not
// count: the others may have left a joint configuration that a stalled leader cannot.
func (s stall) isShared(peers peerList, c Config) bool {
	sound, shared := 0, false
	for _, p := range peers {
		switch {
		case !slices.Contains(c.Voters, p.id):
		case s.outlasts(p.stalled):
			sound++
		default:
			shared = true
		}
	}
	return shared && sound <= len(c.Voters)/2
}
