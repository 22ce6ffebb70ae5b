package replica

import (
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
		marks[f.Staged] = store.Mark{Index: foundingIndex, Term: foundingTerm, Config: encodeConfig(makeID(self, 0), c)}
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
	dropped, err := readDropped(h.o.Store)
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
	id, config, err := decodeConfig(mark.Config)
	if err != nil {
		return nil, fmt.Errorf("%w: the configuration of nest %d is malformed", fault.ErrCorrupt, t.Nest())
	}
	g := &Group{host: h, nest: t.Nest(), id: id}
	r := &replica{
		group: g, driver: h.driver, id: id, logger: h.o.Logger.With("nest", t.Nest()),
		log:   groupLog{tail: newTail(0, 0), group: g, batches: h.driver.log},
		apply: applyStage{jobs: make(chan applyJob, 1), stopped: make(chan struct{})},
	}
	g.replica = r
	if s := states[wal.Replica{Nest: g.nest, ID: uint64(id)}]; s != nil {
		if s.BaseIndex > mark.Index {
			return nil, wal.Damaged(filepath.Join(h.o.Dir, logFolder),
				fmt.Errorf("it resumes nest %d after entry %d, but the cells end at entry %d", g.nest, s.BaseIndex, mark.Index))
		}
		r.log.term, r.log.vote, r.log.commit, r.log.loggedCommit = s.Term, s.Vote, s.Commit, s.Commit
		r.log.tail = newTail(s.BaseIndex, s.BaseTerm)
		r.log.append(s.Entries)
	}
	r.adopt(t, config)
	t.ExpectReplay(r.log.last())
	return g, nil
}

// adopt makes t, which is synced, the replica's table, and fits the log to its mark.
func (r *replica) adopt(t *store.Table, config Config) {
	mark, l := t.Mark(), &r.log
	r.group.table.Store(t)
	r.apply.applied, l.flushed = mark.Index, mark.Index
	r.setConfig(config)
	if !l.fit(mark.Index, mark.Term) {
		l.needsWhole = true
	}
	l.commit = max(l.commit, mark.Index)
	if l.term < mark.Term {
		l.term, l.vote = mark.Term, 0
	}
}

// start makes the machine and Raft, before the driver knows of g.
func (g *Group) start() error {
	r := g.replica
	g.machine = g.host.o.NewMachine(g)
	if err := r.repairIfDamage(g.machine.Load(g.Table(), r.config)); err != nil {
		return err
	}
	r.publishStatus()
	return r.restartRaft()
}
