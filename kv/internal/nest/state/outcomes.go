package state

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// These are part of what an entry means, so changing them would make replicas disagree.
const (
	// A nest's time gains a tick with each try whose wall time is tickLength or more from
	// that of the last tick, either way. So it never goes back, and a step of a clock counts once.
	tickLength = int64(time.Second)
	// keptTicks is how long a page that nobody acknowledges is kept.
	keptTicks = 600
	// sweepTicks is how often such pages are looked for.
	sweepTicks = 60
	// maxOutcomeBytes bounds all pages of a nest. Past it, the oldest go early.
	maxOutcomeBytes = 16 << 20
)

// outcomes is what a nest remembers of recent calls, in memory and in the space Outcomes.
type outcomes struct {
	table   *store.Table
	callers map[uint64]*caller
	bytes   int // The sizes of all pages, as of the last save.

	// These are the row at the empty key.
	tick     uint64
	tickWall int64
	// horizon is above every call of every client that has been forgotten.
	horizon uint64

	changed []*caller    // By the entry being applied.
	note    note         // The one being written.
	body    codec.Writer // Memory for its body.
}

func loadOutcomes(table *store.Table) (*outcomes, error) {
	o := &outcomes{table: table, callers: map[uint64]*caller{}}
	var bad error
	err := table.Range(Outcomes, "", "", func(key string, value []byte) bool {
		r := &codec.Reader{B: value}
		switch len(key) {
		case 0:
			o.tick, o.tickWall, o.horizon = r.Uint(), r.Int(), r.Uint()
		case len(pageKey(0, 0)):
			client, index := binary.BigEndian.Uint64([]byte(key)), binary.BigEndian.Uint64([]byte(key[8:]))
			if o.callers[client] == nil {
				o.callers[client] = newCaller(client, 0)
			}
			o.bytes += o.callers[client].loadPage(index, r).size()
		default:
			r.Fail()
		}
		bad = stored("outcomes", r.Done())
		return bad == nil
	})
	return o, errors.Join(err, bad)
}

// caller returns the record of the call's client, which save will store. It returns nil if
// the call is acknowledged, or may have been forgotten.
func (o *outcomes) caller(call once.Call) *caller {
	c := o.callers[call.Client]
	switch {
	case c == nil && call.Number < o.horizon, c != nil && call.Number < c.lowest:
		return nil
	case c == nil:
		c = newCaller(call.Client, o.horizon)
		o.callers[call.Client] = c
	case !c.changed:
		o.bytes -= c.open.size()
	}
	if !c.changed {
		c.changed, o.changed = true, append(o.changed, c)
	}
	c.lowest = max(c.lowest, call.Acked)
	return c
}

// beginNote returns the writer of a note's body, for addNote.
func (o *outcomes) beginNote(kind noteKind) *codec.Writer {
	o.note.kind, o.body.B = kind, o.body.B[:0]
	return &o.body
}

// addNote puts the note on the caller's open page, unless its body is empty.
func (o *outcomes) addNote(c *caller, number uint64) {
	if len(o.body.B) == 0 {
		return
	}
	o.note.number, o.note.body = number, o.body.B
	w := codec.Writer{B: c.open.notes}
	o.note.write(&w)
	c.open.notes, c.open.highest = w.B, max(c.open.highest, number)
}

// save stores what an entry with this wall time has changed, and keeps the bounds.
func (o *outcomes) save(wall int64) {
	if len(o.changed) == 0 {
		return
	}
	ticked := max(wall-o.tickWall, o.tickWall-wall) >= tickLength
	if ticked {
		o.tick, o.tickWall = o.tick+1, wall
	}
	for _, c := range o.changed {
		o.saveCaller(c)
	}
	clear(o.changed)
	o.changed = o.changed[:0]

	if ticked && o.tick%sweepTicks == 0 {
		o.forgetPages(keptTicks)
		o.forgetCallers(keptTicks)
	}
	overfull := o.bytes > maxOutcomeBytes
	if overfull {
		// Full pages go first, so that one busy client does not cost the others their outcomes.
		o.shrink(o.forgetPages)
		o.shrink(o.forgetCallers)
	}
	if ticked || overfull {
		var w codec.Writer
		w.Uint(o.tick)
		w.Int(o.tickWall)
		w.Uint(o.horizon)
		o.table.Set(Outcomes, "", w.B)
	}
}

func (o *outcomes) saveCaller(c *caller) {
	for len(c.full) > 0 && c.full[0].highest < c.lowest {
		o.dropOldestPage(c)
	}
	c.trim()
	c.changed, c.open.tick = false, o.tick
	if p := c.open; len(p.notes) >= fullPage {
		if p.index = 1; len(c.full) > 0 {
			p.index += c.full[len(c.full)-1].index
		}
		row := c.encodePage(&p)
		o.table.Set(Outcomes, pageKey(c.client, p.index), row)
		p.notes = row[len(row)-len(p.notes):]
		c.full, o.bytes = append(c.full, p), o.bytes+p.size()
		c.open = page{tick: o.tick}
	}
	o.bytes += c.open.size()
	o.table.Set(Outcomes, c.openKey, c.encodePage(&c.open))
}

func (o *outcomes) dropOldestPage(c *caller) {
	p := &c.full[0]
	c.lowest = max(c.lowest, p.highest+1)
	o.bytes -= p.size()
	o.table.Delete(Outcomes, pageKey(c.client, p.index))
	*p, c.full = page{}, c.full[1:]
}

// shrink has ever younger pages forgotten, until there is room again.
func (o *outcomes) shrink(forget func(age uint64)) {
	for age := uint64(keptTicks); age > 0 && o.bytes > maxOutcomeBytes*3/4; {
		age /= 2
		forget(age)
	}
}

// forgetPages drops the full pages that are age ticks old or more.
func (o *outcomes) forgetPages(age uint64) {
	for _, c := range o.callers {
		had := len(c.full)
		for len(c.full) > 0 && o.tick-c.full[0].tick >= age {
			o.dropOldestPage(c)
		}
		if len(c.full) < had {
			o.table.Set(Outcomes, c.openKey, c.encodePage(&c.open))
		}
	}
}

// forgetCallers drops the clients that have been silent for age ticks or more.
func (o *outcomes) forgetCallers(age uint64) {
	for _, c := range o.callers {
		if o.tick-c.open.tick < age {
			continue
		}
		for len(c.full) > 0 {
			o.dropOldestPage(c)
		}
		o.horizon = max(o.horizon, c.lowest, c.open.highest+1)
		o.bytes -= c.open.size()
		o.table.Delete(Outcomes, c.openKey)
		delete(o.callers, c.client)
	}
}
