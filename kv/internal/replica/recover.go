package replica

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// A new group starts as if from a snapshot at this index and term.
const foundingIndex, foundingTerm = 1, 1

// A Founding describes a new group. All its voters must be given the same.
type Founding struct {
	Nest ident.Nest
	// Voters must include this node. The first campaigns until the rest are up.
	Voters []ident.Node
	// Staged is the first content of the table, or nil for none.
	Staged *store.Staging
}

// Found makes the tables of new groups, in one commit, for Open to find.
func Found(s *store.Store, self ident.Node, groups []Founding) (err error) {
	marks := map[*store.Staging]store.Mark{}
	defer func() {
		if err != nil {
			for staged := range marks {
				staged.Discard()
			}
		}
	}()
	for _, f := range groups {
		if !slices.Contains(f.Voters, self) {
			return fmt.Errorf("%w: node %v is not a founder of nest %d", fault.ErrInvalid, self, f.Nest)
		}
		var c Config
		for _, n := range f.Voters {
			c.Voters = append(c.Voters, makeID(n, 0))
		}
		if f.Staged == nil {
			if f.Staged, err = s.Stage(f.Nest); err != nil {
				return err
			}
		}
		marks[f.Staged] = store.Mark{Index: foundingIndex, Term: foundingTerm, Config: encodeSeat(makeID(self, 0), c)}
	}
	_, err = s.Install(marks)
	return err
}

// requireLog refuses tables that have lost their log, and with it their votes.
func requireLog(dir string, s *store.Store) error {
	path := filepath.Join(dir, logFolder)
	used := slices.ContainsFunc(s.Tables(), func(t *store.Table) bool { return t.Durable().Index > foundingIndex })
	if files, err := os.ReadDir(path); used && len(files) == 0 && (err == nil || errors.Is(err, os.ErrNotExist)) {
		return wal.Damaged(path, errors.New("it is missing"))
	}
	return nil
}

// recoverGroups pairs each table with what the log says of its replica. The
// leftovers belong to replicas that were being dropped.
func (h *Host) recoverGroups(states wal.States) (groups []*Group, leftovers []*store.Table, err error) {
	dropped, err := readGraves(h.o.Store)
	if err != nil {
		return nil, nil, err
	}
	h.dropped.Store(&dropped)
	for _, t := range h.o.Store.Tables() {
		g, err := h.newGroup(t, states)
		switch {
		case err != nil:
			return nil, nil, err
		case g.id <= dropped[g.nest]:
			leftovers = append(leftovers, t)
		default:
			groups = append(groups, g)
		}
	}
	return groups, leftovers, nil
}

func (h *Host) newGroup(t *store.Table, states wal.States) (*Group, error) {
	mark := t.Mark()
	id, config, err := decodeSeat(mark.Config)
	if err != nil {
		return nil, fmt.Errorf("%w: the configuration of nest %d is malformed", fault.ErrCorrupt, t.Nest())
	}
	g := &Group{h: h, nest: t.Nest(), id: id, logger: h.o.Logger.With("nest", t.Nest()), tail: newTail(0, 0)}
	if s := states[wal.Replica{Nest: g.nest, ID: uint64(id)}]; s != nil {
		if s.BaseIndex > mark.Index {
			return nil, wal.Damaged(filepath.Join(h.o.Dir, logFolder),
				fmt.Errorf("it resumes nest %d after entry %d, but the cells end at entry %d", g.nest, s.BaseIndex, mark.Index))
		}
		g.term, g.vote, g.commit, g.loggedCommit = s.Term, s.Vote, s.Commit, s.Commit
		g.tail = newTail(s.BaseIndex, s.BaseTerm)
		g.tail.append(s.Entries)
	}
	g.adopt(t, config)
	return g, nil
}

// adopt makes t, which is synced, the group's table, and fits the rest to its mark.
func (g *Group) adopt(t *store.Table, config Config) {
	mark := t.Mark()
	g.table, g.applied, g.durable = t, mark.Index, mark.Index
	g.setConfig(config)
	if !g.tail.fit(mark.Index, mark.Term) {
		g.needsWhole = true
	}
	g.commit = max(g.commit, mark.Index)
	if g.term < mark.Term {
		g.term, g.vote = mark.Term, 0
	}
}

// GroupState is what a stopped node's directory holds of one replica.
type GroupState struct {
	Nest                                 ident.Nest
	Config                               Config // As applied.
	Applied, Commit, LastIndex, LastTerm uint64
}

func offlineGroups(dir string, s *store.Store) ([]*Group, error) {
	if err := requireLog(dir, s); err != nil {
		return nil, err
	}
	states, err := wal.Read(filepath.Join(dir, logFolder))
	if err != nil {
		return nil, err
	}
	groups, _, err := newHost(Options{Dir: dir, Store: s}).recoverGroups(states)
	return groups, err
}

// Inspect checks the log of a stopped node and describes its replicas. It
// changes nothing.
func Inspect(dir string, s *store.Store) ([]GroupState, error) {
	groups, err := offlineGroups(dir, s)
	var states []GroupState
	for _, g := range groups {
		states = append(states, GroupState{g.nest, g.config, g.applied, g.commit, g.tail.last(), g.tail.term(g.tail.last())})
	}
	return states, err
}

// Replay applies the log of a stopped node to its tables, and flushes them
// unless the store is read-only. If uncommitted is set it also applies entries
// that may never have committed, and a directory that has flushed those must not
// rejoin its cluster.
func Replay(dir string, s *store.Store, newMachine func(*Group) Machine, uncommitted bool) error {
	groups, err := offlineGroups(dir, s)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if uncommitted {
			g.commit = g.tail.last()
		}
		if err := guard(func() error { return g.replay(newMachine(g)) }); err != nil {
			return fmt.Errorf("nest %d: %w", g.nest, err)
		}
	}
	if s.ReadOnly() {
		return nil
	}
	return s.Flush(context.Background())
}

func (g *Group) replay(m Machine) error {
	g.Lock()
	defer g.Unlock()
	g.machine = m
	if err := m.Load(); err != nil {
		return err
	}
	for _, e := range g.tail.between(g.applied, g.commit) {
		if err := g.applyEntry(e); err != nil {
			return err
		}
		if s := g.h.o.Store; s.Full() && !s.ReadOnly() {
			if err := s.Flush(context.Background()); err != nil {
				return err
			}
		}
	}
	return nil
}
