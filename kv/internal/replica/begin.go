package replica

import (
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// Begin makes a new group whose only voter is this node, with the rows that fill stages.
// It does nothing if this node has, or has ever had, a replica of nest: the group may have
// gone on elsewhere. It reports whether it made the group.
func (h *Host) Begin(nest ident.Nest, fill func(*store.Staging) error) (made bool, err error) {
	id := makeID(h.o.Self, 0)
	if !h.isNew(nest, id) || !h.enter() {
		return false, nil
	}
	defer h.workers.Done()
	staged, err := h.o.Store.Stage(nest)
	if err != nil {
		return false, err
	}
	defer staged.Discard()
	if err := fill(staged); err != nil {
		return false, err
	}
	h.tables.Lock()
	defer h.tables.Unlock()
	if !h.isNew(nest, id) {
		return false, nil
	}
	if err := h.create(id, staged, imageHeader{index: foundingIndex, term: foundingTerm, config: Config{Voters: []ID{id}}}); err != nil {
		return false, err
	}
	h.Group(nest).post(func(r *replica) { r.electAtStart() })
	return true, nil
}

// Abandon drops this node's replica of nest, if any, without asking the other replicas.
// It is for a group that nobody will ever need.
func (h *Host) Abandon(nest ident.Nest) {
	g := h.Group(nest)
	if g == nil || !h.enter() {
		return
	}
	defer h.workers.Done()
	h.tables.Lock()
	defer h.tables.Unlock()
	_ = h.stop(h.drop(g))
}
