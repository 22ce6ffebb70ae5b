package nest

import (
	"cmp"
	"fmt"
	"math"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// maxPageRows bounds the rows that are visited for one page, under the nest's lock.
	maxPageRows = 2 * cell.MaxPage
	// maxPinBytes bounds the old records that the pins of one nest keep together.
	maxPinBytes = 1 << 30
)

var errSnapshotGone = fmt.Errorf("%w: more changed during the scan than a nest keeps for it (1 GiB of old values, or less on a full disk), "+
	"or its reader was cut off for %v; start again", fault.ErrSnapshotGone, msg.PinPatience)

// serveReader serves one step of the reader of a snapshot.
func (k *keeper) serveReader(c incoming) {
	switch step, id := c.Reader.Step, c.Reader.ID; {
	case step == msg.AwaitTurn:
		k.takeTurn(c, state.OverdueSearch{})
	case step == msg.RenewPin:
		k.hearFrom(id)
		c.reply(msg.Reply{})
	case step == msg.Confirm || step == msg.Pin && !c.Reader.Alone || step == msg.Checksum:
		k.concludeHold(c)
	case c.from.Congested():
		c.replyWithOutcome(msg.Busy)
	case step == msg.ReadPage || step == msg.ReadPinned:
		k.readPinned(c)
	default:
		k.beginSnapshot(c)
	}
}

// beginSnapshot first logs the expiries that are overdue. What remains is present for as long as
// the snapshot is read, and what is left out cannot return under a keeper with a slower clock.
func (k *keeper) beginSnapshot(c incoming) {
	search := state.OverdueSearch{Keys: c.Query.Range, Wall: k.now().Wall}
	k.expireRange(search, c.Reader.Step != msg.Hold, func(refusal msg.Reply) {
		switch {
		case refusal.Outcome != msg.Served:
			c.reply(refusal)
		case c.Reader.Step != msg.ReadAlone:
			k.takeTurn(c, search)
		default:
			k.listFirst(c, func(l *state.Listing) {
				if l.Soonest <= search.Wall { // It was written meanwhile.
					k.takeTurn(c, search)
				} else {
					c.reply(msg.Reply{Page: &l.Page})
				}
			})
		}
	})
}

// concludeHold lets writers go on, behind the pin or the checksum if one is asked for.
func (k *keeper) concludeHold(c incoming) {
	id := c.Reader.ID
	switch {
	case !c.Reader.Alone && !k.isHeld(id), k.pipeline.queued.len() >= maxQueued:
		c.replyWithOutcome(msg.Busy)
	case c.Reader.Step == msg.Pin:
		change := &state.PinChange{ID: id, Keys: c.Query.Range, Limit: cmp.Or(k.env.PinBytes, maxPinBytes), Lift: c.Reader.Lift}
		k.propose(&state.Command{Step: state.AddPin, Pin: change}, func(_ state.CommandResult, end msg.Outcome) {
			if pin, added := k.state.Pin(id); end == msg.Served && added {
				c.reply(msg.Reply{Held: &msg.Held{Meta: pin.Meta}})
			} else {
				c.replyWithOutcome(max(end, msg.Busy))
			}
		})
	case c.Reader.Step == msg.Checksum:
		// The views are of a whole entry, so no write may follow the command in it.
		k.propose(&state.Command{Step: state.Checksum, Pin: &state.PinChange{ID: id}}, func(_ state.CommandResult, end msg.Outcome) {
			if !c.Reader.Alone && !k.isHeld(id) {
				end = max(end, msg.Busy)
			}
			c.replyWithOutcome(end)
			if h := k.holds.find(id); h != nil {
				k.endHold(h, k.env.Clock.Mono()) // The entry's last step resumes the writers.
			}
		})
		return
	default:
		c.reply(msg.Reply{})
	}
	k.releaseHold(id)
}

// letGo ends a reader's hold and its pin.
func (k *keeper) letGo(id uint64) {
	k.releaseHold(id)
	if r := k.hearFrom(id); r != nil {
		r.gone = true
		k.tidyPin(id, r)
	}
}

// listFirst lists the first page of a range as it is now, if c asks for one.
func (k *keeper) listFirst(c incoming, then func(*state.Listing)) {
	if c.Query.Limit == 0 {
		then(&state.Listing{Soonest: math.MaxInt64})
		return
	}
	l := newListing(c, 0)
	k.list(c, l, func() { then(l) })
}

func newListing(c incoming, pin uint64) *state.Listing {
	l := &state.Listing{Query: c.Query, Pin: pin, Rows: c.Query.Limit + 1, Budget: max(c.Budget, 1)}
	if c.Query.Step == cell.ScanCount {
		l.Rows = maxPageRows
	}
	return l
}

// list fills a listing, or else refuses c. Trails and deleted keys may leave the page short, and
// it is then made again from more rows.
func (k *keeper) list(c incoming, l *state.Listing, then func()) {
	k.fetchFor(c, func() { k.state.FetchListing(l) }, func() {
		if pin, ok := k.state.Pin(l.Pin); l.Pin != 0 && (!ok || pin.Ended || !pin.Keys.Covers(l.Query.Range)) {
			c.reply(msg.Reply{Outcome: msg.Errored, Err: errSnapshotGone})
			return
		}
		if l.Pin == 0 {
			if k.state.IsClearing(l.Query.Range) {
				k.yieldToDeletion(c)
				return
			}
			delete(k.holds.turnedAway, l.Query.Range)
		}
		switch current, err := k.state.List(l); {
		case err != nil:
			k.refuseUnreadable(c, err)
		case !current:
			k.list(c, l, then)
		case !l.Full && l.Page.Next != "" && l.Rows < maxPageRows && l.Counted.Bytes < int64(l.Budget):
			l.Rows = min(8*l.Rows, maxPageRows)
			k.list(c, l, then)
		default:
			l.Page.Next = l.Query.PastHoles(l.Page.Next)
			then()
		}
	})
}

// yieldToDeletion refuses a reader whose range is being deleted, and lets it go before the next deletion.
func (k *keeper) yieldToDeletion(c incoming) {
	now := k.env.Clock.Mono()
	k.holds.turnAway(c.Query.Range, now, now+k.holdLength())
	c.replyWithOutcome(msg.Busy)
}

func (k *keeper) readPinned(c incoming) {
	r := k.hearFrom(c.Reader.ID)
	if r != nil && c.Reader.Step == msg.ReadPage && r.needs.Covers(c.Query.Range) {
		r.needs = c.Query.Range
	}
	l := newListing(c, c.Reader.ID)
	if c.Query.Step == cell.ScanCount {
		k.count(c, l, new(state.Census))
	} else {
		k.list(c, l, func() { c.reply(msg.Reply{Page: &l.Page}) })
	}
}

// count counts the rest of a pinned range, a page at a time. A count of all keys is compared with
// the nest's own, which shows a loss that no checksum can.
func (k *keeper) count(c incoming, l *state.Listing, census *state.Census) {
	k.list(c, l, func() {
		if census.AddCounts(l.Counted); l.Page.Next != "" {
			l.Query.Skip(l.Page.Next)
			k.count(c, l, census)
			return
		}
		pin, _ := k.state.Pin(l.Pin)
		census.Stored = pin.Meta
		if err := census.Check(); err != nil && c.Query.Range == (cell.Range{}) && len(c.Query.Holes) == 0 {
			k.refuseUnreadable(c, fmt.Errorf("nest %d: %w", k.id, err))
		} else {
			c.reply(msg.Reply{Page: &cell.Page{Count: int(census.Counted.Cells)}})
		}
	})
}
