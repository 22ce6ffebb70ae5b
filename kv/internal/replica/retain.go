package replica

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
)

const (
	// defaultRetainBytes bounds the entries that all groups keep only for slow
	// followers. Past it, those followers get a snapshot.
	defaultRetainBytes = 48 << 20
	// pinnedFactor is how much more may be kept for followers that are catching up
	// from a snapshot, which would otherwise be followed by another.
	pinnedFactor = 4
)

// A hoard is the part of a tail that only followers need.
type hoard struct {
	g      *Group
	last   uint64 // Its last entry.
	bytes  int64
	pinned bool
}

// trimTails frees the entries that nobody needs, and then the older half of each
// hoard that is too large to fit the bound beside the others. That gives up the
// slowest follower, and spares one that is only a little behind.
func (h *Host) trimTails() {
	var hoards []hoard
	mayCut := h.mayCut() // A flush that begins later will include all that is applied now.
	for _, g := range h.groups.Load().list {
		g.locked(func() {
			done := g.applied
			if mayCut {
				done = max(g.durableIndex(), g.tail.base)
			}
			pinned := g.reviewPeers()
			g.tail.trim(min(done, g.keepAfter))
			if bytes := g.tail.bytes(g.tail.base, done); bytes > 0 {
				hoards = append(hoards, hoard{g, done, bytes, pinned})
			}
		})
	}
	slices.SortFunc(hoards, func(a, b hoard) int { return cmp.Compare(a.bytes, b.bytes) })
	room := int64(cmp.Or(h.o.Hooks.RetainBytes, defaultRetainBytes))
	pinnedRoom := pinnedFactor * room
	for _, o := range hoards {
		left := &room
		if o.pinned {
			left = &pinnedRoom
		}
		if o.bytes <= *left {
			*left -= o.bytes
		} else {
			o.g.locked(func() { o.g.tail.trim(o.last - (o.last-o.g.tail.base)/2) })
		}
	}
}

// reviewPeers has a leader work out keepAfter, and reports whether it is held
// back by the receiver of a snapshot. Followers keep what their leader keeps,
// since they may take over.
func (g *Group) reviewPeers() (pinned bool) {
	if g.role != raft.StateLeader {
		return false
	}
	keep := g.commit
	for _, p := range g.peers {
		if p.pin != 0 && p.sending == nil && (g.caughtUp(p) || g.silent(p)) {
			p.pin = 0
		}
		has := max(p.match, p.pin)
		if has == 0 && !g.silent(p) {
			has = g.tail.base // It has yet to say.
		} else if has == 0 {
			has = g.keepAfter // As the last leader saw it.
		}
		if has >= g.tail.base {
			keep = min(keep, has)
			pinned = pinned || p.pin != 0
		}
	}
	g.keepAfter = keep
	return pinned
}
