package replica

import (
	"cmp"
	"slices"
)

// pinnedFactor is how much more may be kept for followers that are catching up
// from a snapshot, which would otherwise be followed by another.
const pinnedFactor = 3

// retained describes the entries at the start of a tail that only followers need.
type retained struct {
	tail   *tail
	last   uint64
	bytes  int64
	pinned bool // By a follower that is catching up from a snapshot.
}

// trimTails frees the entries that nobody needs. Where a group retains more for its
// followers than fits the bound beside the others, it frees the older half of that too.
// That gives up the slowest follower, and spares one that is only a little behind.
func (d *driver) trimTails() {
	var all []retained
	mayCut := d.mayCut() // A flush that begins later will include all that is applied now.
	for _, g := range d.host.groups.Load().list {
		r := g.replica
		done := r.apply.applied
		if mayCut {
			done = min(done, max(r.log.flushedIndex(), r.log.base))
		}
		pinned := r.updateKeepAfter()
		r.log.trim(min(done, r.retainAfter))
		if bytes := r.log.bytes(r.log.base, done); bytes > 0 {
			all = append(all, retained{&r.log.tail, done, bytes, pinned})
		}
	}
	slices.SortFunc(all, func(a, b retained) int { return cmp.Compare(a.bytes, b.bytes) })
	room := int64(cmp.Or(d.host.o.Hooks.RetainBytes, d.host.o.Memory.Retained()))
	pinnedRoom := pinnedFactor * room
	for _, x := range all {
		left := &room
		if x.pinned {
			left = &pinnedRoom
		}
		if x.bytes <= *left {
			*left -= x.bytes
		} else {
			x.tail.trim(x.last - (x.last-x.tail.base)/2)
		}
	}
}

// updateKeepAfter has a leader work out which entries its followers lack, and reports
// whether one of those is catching up from a snapshot. Followers keep what their leader
// keeps, since they may take over.
func (r *replica) updateKeepAfter() (pinned bool) {
	if r.lead == nil {
		return false
	}
	keep := r.log.commit
	for _, p := range r.lead.peers {
		silent := p.silent(r.ticks)
		if p.pin != 0 && p.sending == nil && (silent || p.caughtUp(r.ticks, r.catchUp.goal)) {
			p.pin = 0
		}
		has := max(p.match, p.pin)
		if has == 0 && !silent {
			has = r.log.base // It has yet to say.
		} else if has == 0 {
			has = r.retainAfter // As the last leader saw it.
		}
		if has >= r.log.base {
			keep = min(keep, has)
			pinned = pinned || p.pin != 0
		}
	}
	r.retainAfter = keep
	return pinned
}
