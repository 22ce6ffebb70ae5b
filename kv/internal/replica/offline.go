package replica

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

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
		r := g.replica
		states = append(states, GroupState{g.nest, r.config, r.apply.applied, r.log.commit, r.log.last(), r.log.termAt(r.log.last())})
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
			g.replica.log.commit = g.replica.log.last()
		}
		if err := catchPanic(func() error { return g.replay(newMachine(g)) }); err != nil {
			return fmt.Errorf("nest %d: %w", g.nest, err)
		}
	}
	if s.ReadOnly() {
		return nil
	}
	return s.Flush(context.Background())
}

func (g *Group) replay(m Machine) error {
	r := g.replica
	g.machine = m
	if err := m.Load(g.Table(), r.config); err != nil {
		return err
	}
	entry := Entry{Mark: g.Table().Mark(), Replicas: r.config}
	for _, e := range r.log.between(r.apply.applied, r.log.commit) {
		if err := g.applyEntry(&entry, e); err != nil {
			return err
		}
		if s := g.host.o.Store; s.Full() && !s.ReadOnly() {
			if err := s.Flush(context.Background()); err != nil {
				return err
			}
		}
	}
	return nil
}
