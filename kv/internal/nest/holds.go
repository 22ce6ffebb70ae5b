package nest

import (
	"maps"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// minGap is the shortest time for which writers are left alone after a hold has held them up.
const minGap = time.Millisecond

// A hold keeps changes out of a range, so that a reader can see all nests at one moment. It is
// a lease: it lapses by itself, and the keeper does not surrender before that.
type hold struct {
	call  incoming // The reader's request.
	keys  cell.KeySet
	stage holdStage
	// overdue finds the cells that were overdue when the reader asked.
	overdue state.OverdueSearch

	arrived      time.Duration
	since, until time.Duration // Set when it leaves the queue.
	// waitedFor and refused say what it has done to writers.
	waitedFor, refused bool
}

type holdStage int

const (
	holdQueued   holdStage = iota // Behind the writers of another hold.
	holdStilling                  // Keeps new changes out, and waits for those under way.
	holdExpiring                  // Removes the overdue cells that those have left, and is then stilling again.
	holdReading                   // Reads its first page.
	holdGranted                   // The reader has its answer.
	holdEnded
)

// keepsOut reports whether p has to stay out of the log while h is active.
func (h *hold) keepsOut(p *proposal) bool {
	return (!p.forSnapshot || h.stage >= holdReading) && p.mayChange(h.keys)
}

func (h *hold) isContended() bool { return h.waitedFor || h.refused }

// A gap is a time in which no hold of these keys begins.
type gap struct {
	keys  cell.Range
	until time.Duration
}

// holds decides whose turn it is, among readers and writers. It reads no clock and answers nobody.
type holds struct {
	queued  []*hold
	active  []*hold
	writers []*proposal // They wait for active holds, in this order.
	gaps    []gap
	// turnedAway has the ranges whose readers met a deletion, and until when they go before the next.
	turnedAway map[cell.Range]time.Duration

	timer *time.Timer // Has the keeper review the holds.
}

func (hs *holds) idle() bool { return len(hs.queued)+len(hs.active)+len(hs.writers)+len(hs.gaps) == 0 }

func (hs *holds) find(id uint64) *hold {
	for _, list := range [...][]*hold{hs.active, hs.queued} {
		if i := slices.IndexFunc(list, func(h *hold) bool { return h.call.Reader.ID == id }); i >= 0 {
			return list[i]
		}
	}
	return nil
}

// cover reports whether p may change a key that is held.
func (hs *holds) cover(p *proposal) bool {
	return slices.ContainsFunc(hs.active, func(h *hold) bool { return h.keepsOut(p) })
}

// writersGoFirst reports whether a new hold of keys has to wait. Holds that keep nobody waiting
// share a range.
func (hs *holds) writersGoFirst(keys cell.KeySet, now time.Duration) bool {
	return anyMayChange(hs.writers, keys) ||
		slices.ContainsFunc(hs.active, func(h *hold) bool { return h.isContended() && h.keys.Range.Overlaps(keys.Range) }) ||
		slices.ContainsFunc(hs.gaps, func(g gap) bool { return now < g.until && g.keys.Overlaps(keys.Range) })
}

// turnAway notes that a reader of keys has met a deletion, and is expected back before until.
func (hs *holds) turnAway(keys cell.Range, now, until time.Duration) {
	if hs.turnedAway == nil {
		hs.turnedAway = map[cell.Range]time.Duration{}
	}
	maps.DeleteFunc(hs.turnedAway, func(_ cell.Range, end time.Duration) bool { return end <= now })
	if len(hs.turnedAway) < maxHolds {
		hs.turnedAway[keys] = until
	}
}

// readersGoFirst reports whether spans delete keys whose reader an earlier deletion has turned away.
func (hs *holds) readersGoFirst(spans state.Spans, now time.Duration) bool {
	for keys, until := range hs.turnedAway {
		if now < until && slices.ContainsFunc(spans, func(p state.Span) bool { return p.Deletes && p.Keys.Overlaps(keys) }) {
			return true
		}
	}
	return false
}

// remove ends a hold. Writers that it held up get a gap as long as the hold, but at most
// longest. A transaction that it refused has to be aborted and sent again, so that gets more.
func (hs *holds) remove(h *hold, now, longest time.Duration) {
	same := func(other *hold) bool { return other == h }
	hs.queued, hs.active = slices.DeleteFunc(hs.queued, same), slices.DeleteFunc(hs.active, same)
	h.stage = holdEnded
	if !h.isContended() {
		return
	}
	length := max(now-h.since, minGap)
	if h.refused {
		length *= 3
	}
	hs.gaps = append(hs.gaps, gap{h.keys.Range, now + min(length, longest)})
}

// nextDue returns when the next hold that keeps writers waiting lapses, or the next gap ends
// that keeps readers waiting.
func (hs *holds) nextDue() time.Duration {
	due := never
	for _, h := range hs.active {
		if h.isContended() {
			due = min(due, h.until)
		}
	}
	if len(hs.queued) > 0 {
		for _, g := range hs.gaps {
			due = min(due, g.until)
		}
	}
	return due
}
