package replica

import (
	"fmt"
	"maps"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A removal is the last stretch of a replica that has been removed from its group.
type removal struct {
	config   Config // Committed, and without this replica.
	informed []ID   // The voters of config that have applied it.
	askAt    int    // The tick at which to ask them again.
	dropping bool
}

// Removed tells the host of a committed configuration of nest. If that has removed this
// node's replica, the replica is dropped as soon as the others can do without it.
func (h *Host) Removed(nest ident.Nest, committed Config) {
	if g := h.Group(nest); g != nil && len(committed.Voters) > 0 && !committed.Has(g.id) {
		g.post(func(r *replica) { r.noteRemoval(committed) })
	}
}

// noteRemoval begins a removal, if the committed configuration c calls for one.
func (r *replica) noteRemoval(c Config) {
	if c.Has(r.id) || c.Version <= r.id.incarnation() || c.Version < r.config.Version {
		return
	}
	if x := r.removal; x == nil || x.config.Version < c.Version && !x.dropping {
		r.removal = &removal{config: c}
		r.group.host.changed.Store(true)
	}
}

func (r *replica) advanceRemoval() {
	switch x, h := r.removal, r.group.host; {
	case x == nil || x.dropping:
	case len(x.informed) > len(x.config.Voters)/2:
		x.dropping = true
		h.spawn(func() error {
			h.tables.Lock()
			defer h.tables.Unlock()
			return h.drop(r.group)
		})
	case r.ticks >= x.askAt:
		x.askAt = r.ticks + 1
		for _, id := range x.config.Voters {
			r.tellApplied(msgRemoved, id)
		}
	}
}

func (r *replica) tellApplied(kind pb.MessageType, to ID) {
	applied := r.apply.applied
	r.send(&pb.Message{
		Type: &kind, From: new(uint64(r.id)), To: new(uint64(to)), Term: new(r.log.term),
		Index: new(applied), LogTerm: new(r.log.termAt(applied)), Commit: new(r.config.Version),
	})
}

// hearApplied learns of a committed change of configuration from a replica that is not
// the leader. There may be no other way: the voters that the old configuration needs for
// an election may be gone.
func (r *replica) hearApplied(m *message) error {
	from, version := ID(m.from), m.commit
	if x := r.removal; x != nil && version >= x.config.Version &&
		slices.Contains(x.config.Voters, from) && !slices.Contains(x.informed, from) {
		x.informed = append(x.informed, from)
	}
	if m.kind == msgRemoved {
		r.tellApplied(msgApplied, from)
	}
	if version <= r.config.Version || m.index <= r.log.commit {
		return nil
	}
	r.takeReady()
	if r.lead != nil || m.index <= r.log.commit || m.logTerm == 0 || r.log.termAt(m.index) != m.logTerm {
		return nil
	}
	r.log.commit = m.index
	r.electEarly(1 + r.rank(from))
	return r.restartRaft()
}

// droppedIDs holds, for each nest, the greatest id that this node has dropped. It is immutable.
type droppedIDs map[ident.Nest]ID

const droppedMeta = "dropped-replicas"

func readDropped(s *store.Store) (droppedIDs, error) {
	b, err := s.Meta(droppedMeta)
	if err != nil {
		return nil, err
	}
	dropped := droppedIDs{}
	r := codec.Reader{B: b}
	for r.More() {
		nest := readNest(&r)
		dropped[nest] = ID(r.Uint())
	}
	if r.Err() != nil {
		return nil, fmt.Errorf("%w: the list of dropped replicas is malformed", fault.ErrCorrupt)
	}
	return dropped, nil
}

// isNew reports whether id is newer than any replica of nest that was ever here.
func (h *Host) isNew(nest ident.Nest, id ID) bool {
	// In this order, because a replica is recorded as dropped before it leaves the groups.
	g := h.Group(nest)
	return (g == nil || id > g.id) && id > (*h.dropped.Load())[nest]
}

// drop ends a replica for good. That is recorded first, so that a crash cannot bring the
// replica back without the votes that the log no longer carries. The caller holds
// h.tables. An error is fatal.
func (h *Host) drop(g *Group) error {
	if h.Group(g.nest) != g || h.ctx.Err() != nil {
		return nil
	}
	if err := h.at("drop/before-record"); err != nil {
		return err
	}
	dropped := maps.Clone(*h.dropped.Load())
	dropped[g.nest] = g.id
	var w codec.Writer
	for nest, id := range dropped {
		w.Uint(uint64(nest))
		w.Uint(uint64(id))
	}
	if err := h.o.Store.SetMeta(droppedMeta, w.B); err != nil {
		return err
	}
	h.dropped.Store(&dropped)
	if err := h.at("drop/after-record"); err != nil {
		return err
	}
	var applierStopped <-chan struct{}
	if g.call(func(r *replica) error {
		applierStopped = r.apply.stopped
		h.publish(g.nest, nil)
		r.end()
		r.logger.Info("dropping a replica that was removed")
		return nil
	}) != nil {
		return nil // The host has stopped, and Open will finish the job.
	}
	select {
	case <-applierStopped:
		return h.o.Store.Drop(g.Table())
	case <-h.ctx.Done():
		return nil
	}
}
