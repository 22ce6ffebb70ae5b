package nest

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// throttleLapse is how long writers stay throttled after the latest batch of a handover of homes.
// So a handover that has stalled does not block them.
const throttleLapse = 2 * time.Second

// A writeThrottle keeps writers from outrunning a handover of homes, which ends only when its cursor has passed the
// old home's last key. Once the batches have read twice what the nest held at the first of them,
// the cursor is chasing new keys. Writers may then add, ahead of the cursor, half of what the
// batches read. All amounts are in the unit of state.RowWeight.
type writeThrottle struct {
	cursor    string
	untilSlow int64 // What the batches may still read before writers are slowed.
	credit    int64 // What writers may still add. One large write can overdraw it.
	lapses    time.Duration
}

// writeThrottles has the throttle of each handover of homes from a keeper's nest. The zero value has none.
type writeThrottles struct {
	of map[ident.Handover]*writeThrottle
}

// noteBatch takes note of a batch that has read so much of a nest with these counts, and moves
// the cursor to next.
func (ps *writeThrottles) noteBatch(h ident.Handover, next string, read int64, nest state.Meta, now time.Duration) {
	if next == "" {
		delete(ps.of, h)
		return
	}
	p := ps.of[h]
	if p == nil {
		if ps.of == nil {
			ps.of = map[ident.Handover]*writeThrottle{}
		}
		p = &writeThrottle{untilSlow: 2*(nest.Bytes+(nest.Cells+nest.Trails)*state.RowWeight(0)) + state.BatchBytes}
		ps.of[h] = p
	}
	if next > p.cursor { // Otherwise an aborted batch is being tried again.
		p.cursor, p.untilSlow, p.lapses = next, p.untilSlow-read, now+throttleLapse
		p.credit = min(p.credit, 0) + read/2
	}
}

// admit reports whether c may be proposed now, and if so charges what it adds ahead of the cursors.
func (ps *writeThrottles) admit(c *state.Command, now time.Duration) bool {
	for _, p := range ps.of {
		if p.credit <= 0 && p.cost(c, now) > 0 {
			return false
		}
	}
	for _, p := range ps.of {
		p.credit -= p.cost(c, now)
	}
	return true
}

// cost counts keys of any hash, since a batch has to read past them all.
func (p *writeThrottle) cost(c *state.Command, now time.Duration) (weight int64) {
	if p.untilSlow > 0 || now >= p.lapses {
		return 0
	}
	for i := range c.Ops {
		if op := &c.Ops[i]; op.Action.Grows() && op.Key >= p.cursor {
			weight += state.RowWeight(len(op.Key) + len(op.Value))
		}
	}
	return weight
}
