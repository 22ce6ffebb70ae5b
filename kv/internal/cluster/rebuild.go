package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// A survivingReplica is one survivor's replica of a nest.
type survivingReplica struct {
	owner *survivor
	state replica.GroupState
	// final is its configuration once its whole log is applied.
	final replica.Config
}

// readable ranks a replica that can be read above one that cannot.
func (r survivingReplica) readable() int {
	if r.owner.damage[r.state.Nest] != nil {
		return 0
	}
	return 1
}

// checkReadable notes which tables are damaged, and refuses if rebuild would
// need one. Past this point a failure leaves directories that cannot start.
func checkReadable(survivors []*survivor) error {
	replicas := map[ident.Nest][]survivingReplica{}
	for _, s := range survivors {
		states, err := replica.Inspect(s.dir, s.store)
		if err != nil {
			return fmt.Errorf("%s: %w", s.dir, err)
		}
		for _, state := range states {
			replicas[state.Nest] = append(replicas[state.Nest], survivingReplica{owner: s, state: state})
		}
		s.damage = map[ident.Nest]error{}
		for _, t := range s.store.Tables() {
			s.damage[t.Nest()] = checkTable(t)
		}
	}
	for nest, all := range replicas {
		_, best := pickReplica(nest, all)
		for _, s := range survivors {
			// Every survivor's registry is read, for the latest roster.
			if err := s.damage[nest]; err != nil && (s == best || nest == ident.Registry) {
				return fmt.Errorf("%s: nest %d: %w; nothing was changed: recover without this directory, or restore a backup", s.dir, nest, err)
			}
		}
	}
	return nil
}

// rebuild makes each survivor's new store, in which it is the only voter of the
// nests whose best replica it has.
func rebuild(survivors []*survivor, newMachine func(*replica.Group) replica.Machine, reconcile Reconciler) (*Recovery, error) {
	old := survivors[0].rec.Roster
	later := func(r *registry.Roster) {
		if r.Version > old.Version {
			old = r
		}
	}
	replicas := map[ident.Nest][]survivingReplica{}
	for _, s := range survivors {
		later(s.rec.Roster)
		if err := s.replay(withRegistry(newMachine, s.rec.Settings.Nests, later), replicas); err != nil {
			return nil, fmt.Errorf("%s: %w", s.dir, err)
		}
	}
	settings := survivors[0].rec.Settings
	settings.Cluster = newClusterID()
	roster, outcome := reducedRoster(old, survivors)
	roster.Nests, outcome.Cluster = recoveredNests(old.Nests, replicas), settings.Cluster

	assigned := map[*survivor][]ident.Nest{}
	for i, nest := range roster.Nests.In(registry.Open) {
		report, owner := pickReplica(nest, replicas[nest])
		if owner != nil {
			m, _ := roster.Member(owner.rec.ID)
			report.Source = m.Name
		}
		owner = cmp.Or(owner, survivors[i%len(survivors)])
		assigned[owner] = append(assigned[owner], report.Nest)
		outcome.Nests = append(outcome.Nests, report)
	}
	var tables []*store.Table
	for i, s := range survivors {
		if err := s.build(assigned[s], roster, i == 0); err != nil {
			return nil, fmt.Errorf("%s: %w", s.dir, err)
		}
		for _, t := range s.scratch.Tables() {
			if t.Nest() != ident.Registry {
				tables = append(tables, t)
			}
		}
	}
	slices.SortFunc(tables, func(a, b *store.Table) int { return cmp.Compare(a.Nest(), b.Nest()) })
	if err := reconcile(tables, roster.Nests.Homes, roster.Catalog); err != nil {
		return nil, err
	}
	for _, s := range survivors {
		if err := s.finishStore(settings, roster); err != nil {
			return nil, fmt.Errorf("%s: %w", s.dir, err)
		}
	}
	return outcome, nil
}

// replay applies all of the survivor's log, since an entry that it does not
// know to be committed may have been, and adds the survivor's replicas to the map.
func (s *survivor) replay(newMachine func(*replica.Group) replica.Machine, replicas map[ident.Nest][]survivingReplica) error {
	before, err := replica.Inspect(s.dir, s.store)
	if err != nil {
		return err
	}
	if err := replica.Replay(s.dir, s.store, newMachine, true); err != nil {
		return err
	}
	after, err := replica.Inspect(s.dir, s.store)
	if err != nil {
		return err
	}
	for _, state := range before {
		if i := slices.IndexFunc(after, func(a replica.GroupState) bool { return a.Nest == state.Nest }); i >= 0 {
			replicas[state.Nest] = append(replicas[state.Nest], survivingReplica{s, state, after[i].Config})
		}
	}
	return nil
}

// pickReplica picks the most advanced replica, by Raft's own rule. If a majority
// survived, that replica would have won an election, and so has every committed entry.
func pickReplica(nest ident.Nest, replicas []survivingReplica) (NestRecovery, *survivor) {
	if len(replicas) == 0 {
		return NestRecovery{Nest: nest, Outcome: Lost}, nil
	}
	best := slices.MaxFunc(replicas, func(a, b survivingReplica) int {
		return cmp.Or(cmp.Compare(a.state.LastTerm, b.state.LastTerm), cmp.Compare(a.state.LastIndex, b.state.LastIndex),
			cmp.Compare(a.readable(), b.readable()))
	})
	surviving := func(voters []replica.ID) (n int) {
		for _, r := range replicas {
			if !r.owner.rec.OldCopy && slices.Contains(nodesOf(voters), r.owner.rec.ID) {
				n++
			}
		}
		return n
	}
	report := NestRecovery{Nest: nest, Survivors: surviving(best.final.Voters), Voters: len(best.final.Voters)}
	for _, voters := range [][]replica.ID{best.final.Voters, best.final.Outgoing, best.state.Config.Voters, best.state.Config.Outgoing} {
		if len(voters) > 0 && 2*surviving(voters) <= len(voters) {
			report.Outcome = MayHaveLost
		}
	}
	return report, best.owner
}

// reducedRoster keeps only the survivors, none of them leaving.
func reducedRoster(old *registry.Roster, survivors []*survivor) (*registry.Roster, *Recovery) {
	roster, outcome := &registry.Roster{Version: 1, Protocol: old.Protocol, Floor: old.Floor, SurviveZone: old.SurviveZone, Access: old.Access, Catalog: old.Catalog}, &Recovery{Floor: old.Floor}
	for _, s := range survivors {
		m, listed := old.Member(s.rec.ID)
		if !listed {
			m = registry.Member{ID: s.rec.ID, Name: "node-" + s.rec.ID.String()}
		}
		for _, other := range survivors {
			if k := other.rec.Incarnations[m.ID]; k.Boot > m.Boot && k.Boot <= s.rec.Boot {
				m.Boot, m.Addr = k.Boot, k.Addr
			}
		}
		m.Boot, m.Leaving = min(m.Boot, s.rec.Boot), false
		roster.Members = append(roster.Members, m)
		outcome.Survivors = append(outcome.Survivors, m.Name)
	}
	for _, m := range old.Members {
		if !roster.Has(m.ID) {
			outcome.Forgotten = append(outcome.Forgotten, m.Name)
		}
	}
	return roster, outcome
}

// build opens a new scratch store and copies nests into it.
func (s *survivor) build(nests []ident.Nest, roster *registry.Roster, keepsRegistry bool) (err error) {
	dir := filepath.Join(s.dir, scratchFolder)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	// The new store takes its owner from this folder, which takes the directory's.
	if err := (vfs.OS{}).MkdirAll(dir); err != nil {
		return err
	}
	if s.scratch, err = openOffline(dir); err != nil {
		return err
	}
	voters := []ident.Node{s.rec.ID}
	var groups []replica.Founding
	for _, nest := range nests {
		staged, err := s.scratch.Stage(nest)
		if err != nil {
			return err
		}
		if err := copyTable(s.store, nest, staged); err != nil {
			return fmt.Errorf("nest %d: %w", nest, err)
		}
		groups = append(groups, replica.Founding{Nest: nest, Voters: voters, Staged: staged})
	}
	if keepsRegistry {
		f, err := stageRegistry(s.scratch, roster, voters)
		if err != nil {
			return err
		}
		groups = append(groups, f)
	}
	return replica.Found(s.scratch, s.rec.ID, groups)
}

// copyTable copies nothing if from lacks the nest.
func copyTable(from *store.Store, nest ident.Nest, to *store.Staging) error {
	tables := from.Tables()
	i := slices.IndexFunc(tables, func(t *store.Table) bool { return t.Nest() == nest })
	if i < 0 {
		return nil
	}
	return eachRow(tables[i], func(space store.Space, key string, value []byte) error {
		return to.Put(space, key, slices.Clone(value))
	})
}

func eachRow(t *store.Table, fn func(store.Space, string, []byte) error) error {
	view, err := t.View()
	if err != nil {
		return err
	}
	defer view.Close()
	return view.Each(fn)
}

// finishStore makes the scratch store complete and durable, and closes it.
func (s *survivor) finishStore(settings Settings, roster *registry.Roster) error {
	if err := s.scratch.Flush(context.Background()); err != nil {
		return err
	}
	rec := record{ID: s.rec.ID, Boot: s.rec.Boot, Nonces: s.rec.Nonces, Settings: settings, Roster: roster}
	if err := rec.write(s.scratch); err != nil {
		return err
	}
	scratch := s.scratch
	s.scratch = nil
	return cmp.Or(scratch.Close(), syncDir(s.dir))
}
