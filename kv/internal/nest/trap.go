package nest

import (
	"context"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A Trap opens a view of a replica as it passes one entry, so that it can be
// compared with the keeper's without holding up writes until it has caught up.
type Trap struct {
	nest  *Nest
	index uint64

	view *store.View
	err  error
	late bool // A snapshot took the replica past the entry.
}

// SetTrap is called while the nest is frozen at index. A replica that is further
// already then differs only in its commit records. Call Take on every path.
func (n *Nest) SetTrap(index uint64) *Trap {
	n.mu.Lock()
	defer n.unlock()
	t := &Trap{nest: n, index: index}
	if table := n.group.Table(); table.Mark().Index >= index {
		t.view, t.err = table.View()
	} else {
		n.traps = append(n.traps, t)
	}
	return t
}

// springTraps is called between two entries.
func (n *Nest) springTraps() {
	if len(n.traps) == 0 {
		return
	}
	table := n.group.Table()
	n.traps = slices.DeleteFunc(n.traps, func(t *Trap) bool {
		at := table.Mark().Index
		if t.late = at > t.index; at == t.index {
			t.view, t.err = table.View()
		}
		return at >= t.index
	})
}

// Take waits for the view. It returns none if ctx ends first, or if the replica
// has skipped the entry.
func (t *Trap) Take(ctx context.Context) (*store.View, error) {
	n := t.nest
	for {
		n.mu.Lock()
		n.springTraps()
		over := t.view != nil || t.err != nil || t.late || ctx.Err() != nil
		if over {
			n.traps = slices.DeleteFunc(n.traps, func(other *Trap) bool { return other == t })
		}
		n.unlock()
		if over {
			return t.view, t.err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
