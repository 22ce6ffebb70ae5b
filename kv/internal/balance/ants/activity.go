package ants

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Kind says what happened to a cell at this node.
type Kind int

// The kinds of activity.
const (
	Copied Kind = iota
	Dropped
	MovedIn
	MovedOut
	kindCount
)

// An Activity sums up the events of one kind within one round.
type Activity struct {
	Seq   uint64
	Time  time.Time
	Kind  Kind
	Key   string // The first of the cells.
	Cells int
	From  ident.Node // Where they moved from.
}

// Totals counts the cells of each kind of activity since the node started.
type Totals [kindCount]uint64

const maxActivities = 32

// An activityLog keeps the latest activities, for the status and the live page.
type activityLog struct {
	totals Totals
	seq    uint64
	round  []Activity // Still being added to.
	recent []Activity
}

func (l *activityLog) note(kind Kind, key string, cells int, from ident.Node) {
	l.totals[kind] += uint64(cells)
	if kind == MovedOut {
		return // The destination lists the move.
	}
	for i := range l.round {
		if a := &l.round[i]; a.Kind == kind && a.From == from {
			a.Cells += cells
			return
		}
	}
	l.round = append(l.round, Activity{Time: time.Now(), Kind: kind, Key: key, Cells: cells, From: from})
}

// endRound numbers the round's activities, and adds them to the recent ones.
func (l *activityLog) endRound() {
	for _, a := range l.round {
		l.seq++
		a.Seq = l.seq
		l.recent = append(l.recent, a)
	}
	l.round = l.round[:0]
	l.recent = slices.Delete(l.recent, 0, max(0, len(l.recent)-maxActivities))
}

// Note records what happened to some cells, of which key is one.
func (a *Ants) Note(kind Kind, key string, cells int, from ident.Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.activity.note(kind, key, cells, from)
}

// Totals counts all activity so far.
func (a *Ants) Totals() Totals {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.activity.totals
}

// Recent returns the latest activities, oldest first.
func (a *Ants) Recent() []Activity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.activity.recent)
}
