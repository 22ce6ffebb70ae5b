package nest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

const (
	// viewLife is how long a view waits to be taken. An open view keeps the file from reusing pages.
	viewLife = 15 * time.Second
	// maxViews bounds the views that wait. The oldest makes room.
	maxViews = 8
)

// checkViews has the views that a replica has set aside at Checksum commands. All replicas open
// theirs at the same entry, so they can be compared while the nest goes on.
type checkViews struct {
	mu      sync.Mutex
	waiting []checkView
}

type checkView struct {
	id     uint64
	view   *store.View
	expiry *time.Timer
}

// setViewAside is called between two entries. A replica that is applied offline sets none aside.
func (n *Nest) setViewAside(id uint64) {
	if n.env.Clock == nil {
		return
	}
	view, err := n.group.Table().View()
	if err != nil {
		return // The check reports that this replica could not be compared.
	}
	v := &n.views
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.waiting) == maxViews {
		v.remove(0).Close()
	}
	v.waiting = append(v.waiting, checkView{id, view, time.AfterFunc(viewLife, func() {
		if unused := v.take(id); unused != nil {
			unused.Close()
		}
	})})
}

func (v *checkViews) remove(i int) *store.View {
	found := v.waiting[i]
	found.expiry.Stop()
	v.waiting = slices.Delete(v.waiting, i, i+1)
	return found.view
}

func (v *checkViews) take(id uint64) *store.View {
	v.mu.Lock()
	defer v.mu.Unlock()
	if i := slices.IndexFunc(v.waiting, func(w checkView) bool { return w.id == id }); i >= 0 {
		return v.remove(i)
	}
	return nil
}

// TakeView waits until the replica has applied the Checksum command with this id, and returns its
// view as of then, which the caller closes. It returns nil if ctx ends first.
func (n *Nest) TakeView(ctx context.Context, id uint64) *store.View {
	for {
		if view := n.views.take(id); view != nil || ctx.Err() != nil {
			return view
		}
		time.Sleep(5 * time.Millisecond)
	}
}
