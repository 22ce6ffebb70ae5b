package watch

import (
	"cmp"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// A change sums up some edits of one key. Its Before and After are the lowest that any of them
// has, other than zero. So it does not matter in which order the edits come from their nests.
type change cell.Edit

func (c change) with(other change) change {
	lowest := func(a, b uint64) uint64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return change{Key: c.Key, Before: lowest(c.Before, other.Before), After: lowest(c.After, other.After)}
}

func (c change) size() int { return len(c.Key) + 64 }

// existed reports whether the key was present before the first of the edits.
func (c change) existed() bool { return c.Before != 0 && (c.After == 0 || c.Before < c.After) }

// An inbox collects changes until they are taken, one for each key.
type inbox struct {
	maxBytes int
	meter    *meter // Counts its bytes.
	wake     chan struct{}

	mu      sync.Mutex
	changes []change       // In the order of their first edit.
	index   map[string]int // Into changes.
	bytes   int
	missed  bool // Changes may have been missed, here or on the way.
}

func newInbox(maxBytes int, m *meter) *inbox {
	return &inbox{maxBytes: maxBytes, meter: m, wake: make(chan struct{}, 1)}
}

// add never blocks. An inbox that is full forgets its changes, and counts them as missed.
func (in *inbox) add(c change) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch i, listed := in.index[c.Key]; {
	case in.missed:
	case listed:
		in.changes[i] = in.changes[i].with(c)
	case in.bytes > in.maxBytes, in.bytes > spareBytes && in.meter.isFull():
		in.emptyLocked(true)
	default:
		if in.index == nil {
			in.index = map[string]int{}
		}
		in.index[c.Key], in.changes = len(in.changes), append(in.changes, c)
		in.bytes += c.size()
		in.meter.add(c.size())
		notify(in.wake)
	}
}

// miss records that changes may have been missed.
func (in *inbox) miss() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.emptyLocked(true)
	notify(in.wake)
}

// take empties the inbox. A key that changes from now on is listed again.
func (in *inbox) take() (changes []change, missed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	changes, missed = in.changes, in.missed
	in.emptyLocked(false)
	return changes, missed
}

func (in *inbox) emptyLocked(missed bool) {
	in.meter.add(-in.bytes)
	in.changes, in.index, in.bytes, in.missed = nil, nil, 0, missed
}

// peek is take for a caller that leaves the changes where they are.
func (in *inbox) peek() (changes map[string]change, missed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	changes = make(map[string]change, len(in.changes))
	for _, c := range in.changes {
		changes[c.Key] = c
	}
	return changes, in.missed
}

func notify(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
