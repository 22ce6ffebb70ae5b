package replica

import (
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A retirement is the last stretch of a replica that has been removed.
type retirement struct {
	config   Config // Committed, and without this replica.
	informed []ID   // Its voters that have applied it.
	askAt    int
	dropping bool
}

// Removed tells the host of a committed configuration of nest. If that has
// removed this node's replica, the replica is dropped as soon as the others can
// do without it.
func (h *Host) Removed(nest ident.Nest, committed Config) {
	if g := h.Group(nest); g != nil && len(committed.Voters) > 0 && !committed.Has(g.id) {
		g.locked(func() { g.retire(committed) })
		h.schedule(g)
	}
}

func (g *Group) retire(c Config) {
	if c.Has(g.id) || c.Version <= g.id.incarnation() || c.Version < g.config.Version {
		return
	}
	if r := g.retirement; r == nil || r.config.Version < c.Version && !r.dropping {
		g.retirement = &retirement{config: c}
		g.h.changed.Store(true)
	}
}

func (g *Group) tendRetirement() {
	r := g.retirement
	switch {
	case r == nil || r.dropping:
	case len(r.informed) > len(r.config.Voters)/2:
		r.dropping = true
		g.h.spawn(func() error {
			g.h.tables.Lock()
			defer g.h.tables.Unlock()
			return g.h.drop(g)
		})
	case g.ticks >= r.askAt:
		r.askAt = g.ticks + 1
		for _, id := range r.config.Voters {
			g.tellApplied(msgRetiring, id)
		}
	}
}

func (g *Group) tellApplied(kind pb.MessageType, to ID) {
	g.send(&pb.Message{
		Type: &kind, From: new(uint64(g.id)), To: new(uint64(to)), Term: new(g.term),
		Index: new(g.applied), LogTerm: new(g.tail.term(g.applied)), Commit: new(g.config.Version),
	})
}

// hearApplied learns of a committed change of configuration from a replica that
// is not the leader. There may be no other way: the voters that the old
// configuration needs for an election may be gone.
func (g *Group) hearApplied(m *message) error {
	from, version := ID(m.from), m.commit
	if r := g.retirement; r != nil && version >= r.config.Version &&
		slices.Contains(r.config.Voters, from) && !slices.Contains(r.informed, from) {
		r.informed = append(r.informed, from)
	}
	if m.kind == msgRetiring {
		g.tellApplied(msgApplied, from)
	}
	if version <= g.config.Version || m.index <= g.commit {
		return nil
	}
	g.takeReady()
	if g.role == raft.StateLeader || m.index <= g.commit || m.logTerm == 0 || g.tail.term(m.index) != m.logTerm {
		return nil
	}
	g.commit = m.index
	g.startHurry(1 + g.rank(from))
	return g.restartRaft()
}

// graves holds, for each nest, the greatest id that this node has dropped. It
// is immutable.
type graves map[ident.Nest]ID

const gravesMeta = "dropped-replicas"

func readGraves(s *store.Store) (graves, error) {
	b, err := s.Meta(gravesMeta)
	if err != nil {
		return nil, err
	}
	dropped := graves{}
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

// awaited reports whether id is newer than any replica of nest that was ever here.
func (h *Host) awaited(nest ident.Nest, id ID) bool {
	// In this order, because a replica gets its grave before it leaves the roster.
	g := h.Group(nest)
	return (g == nil || id > g.id) && id > (*h.dropped.Load())[nest]
}

// drop ends a replica for good. Its grave comes first, so that a crash cannot
// bring it back without the votes that the log no longer carries. The caller
// holds h.tables. An error is fatal.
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
	if err := h.o.Store.SetMeta(gravesMeta, w.B); err != nil {
		return err
	}
	h.dropped.Store(&dropped)
	if err := h.at("drop/after-record"); err != nil {
		return err
	}
	var table *store.Table
	if g.once(func() error {
		table = g.table
		h.publish(g.nest, nil)
		g.end()
		return nil
	}) != nil {
		return nil // The host has stopped, and Open will finish the job.
	}
	g.logger.Info("dropped a replica that was removed")
	return h.o.Store.Drop(table)
}
