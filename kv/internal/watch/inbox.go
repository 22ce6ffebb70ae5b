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

// existed reports whether the key was present before the first of the edits.
func (c change) existed() bool { return c.Before != 0 && (c.After == 0 || c.Before < c.After) }

// An inbox collects changes until they are taken, one for each key.
type inbox struct {
	maxBytes int
	wake     chan struct{}

	mu      sync.Mutex
	changes []change       // In the order of their first edit.
	index   map[string]int // Into changes.
	bytes   int
	missed  bool // Changes may have been missed, here or on the way.
}

func newInbox(maxBytes int) *inbox { return &inbox{maxBytes: maxBytes, wake: make(chan struct{}, 1)} }

// add never blocks. An inbox that is full forgets its changes, and counts them as missed.
func (in *inbox) add(c change) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch i, listed := in.index[c.Key]; {
	case in.missed:
	case listed:
		in.changes[i] = in.changes[i].with(c)
	case in.bytes > in.maxBytes:
		in.changes, in.index, in.missed = nil, nil, true
	default:
		if in.index == nil {
			in.index = map[string]int{}
		}
		in.index[c.Key], in.changes = len(in.changes), append(in.changes, c)
		in.bytes += len(c.Key) + 64
		notify(in.wake)
	}
}

// miss records that changes may have been missed.
func (in *inbox) miss() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.changes, in.index, in.missed = nil, nil, true
	notify(in.wake)
}

// take empties the inbox. A key that changes from now on is listed again.
func (in *inbox) take() (changes []change, missed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	changes, missed = in.changes, in.missed
	in.changes, in.index, in.bytes, in.missed = nil, nil, 0, false
	return changes, missed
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
