package ants

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Deed is a kind of thing that a node's ants do.
type Deed int

// The deeds.
const (
	Copied Deed = iota
	Dropped
	MovedIn
	MovedOut
	deeds
)

// An Activity is a deed done to some cells within one round.
type Activity struct {
	Seq   uint64
	Time  time.Time
	Deed  Deed
	Key   string // The first of them.
	Cells int
	From  ident.Node // Where they moved from.
}

// Totals counts the cells of each deed since the node started.
type Totals [deeds]uint64

const maxActivities = 32

// A diary keeps the latest activities, for those who watch the swarm.
type diary struct {
	totals Totals
	seq    uint64
	round  []Activity // Still being added to.
	recent []Activity
}

func (d *diary) note(deed Deed, key string, cells int, from ident.Node) {
	d.totals[deed] += uint64(cells)
	if deed == MovedOut {
		return // The destination tells of it.
	}
	for i := range d.round {
		if a := &d.round[i]; a.Deed == deed && a.From == from {
			a.Cells += cells
			return
		}
	}
	d.round = append(d.round, Activity{Time: time.Now(), Deed: deed, Key: key, Cells: cells, From: from})
}

// turn ends a round.
func (d *diary) turn() {
	for _, a := range d.round {
		d.seq++
		a.Seq = d.seq
		d.recent = append(d.recent, a)
	}
	d.round = d.round[:0]
	d.recent = slices.Delete(d.recent, 0, max(0, len(d.recent)-maxActivities))
}

// Note records a deed done to some cells, of which key is one.
func (a *Ants) Note(deed Deed, key string, cells int, from ident.Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.diary.note(deed, key, cells, from)
}

// Totals counts all deeds so far.
func (a *Ants) Totals() Totals {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.diary.totals
}

// Recent returns the latest activities, oldest first.
func (a *Ants) Recent() []Activity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.diary.recent)
}
