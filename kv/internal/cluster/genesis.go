package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

// A genesis is a cluster's first state. Each member that it names installs its
// own part, so every nest has its full floor from the start.
type genesis struct {
	Settings Settings
	Roster   *registry.Roster
	Founded  time.Time      `json:",omitzero"` // By the founder's clock. The first release left it out.
	Voters   [][]ident.Node // By nest, keeper first. The registry has those of nest 0.
}

func newClusterID() uint64 { return max(ident.Random(), 1) }

func firstRoster(members []registry.Member, floor int) (r *registry.Roster, err error) {
	r = &registry.Roster{Floor: cmp.Or(floor, DefaultFloor)}
	for _, m := range members {
		if i := slices.IndexFunc(r.Members, func(other registry.Member) bool { return other.Addr == m.Addr }); i >= 0 {
			return nil, fmt.Errorf("%w: %s and %s both advertise %s; each node needs an address of its own", fault.ErrInvalid, r.Members[i].Name, m.Name, m.Addr)
		}
		if r, err = r.Apply(registry.Command{Op: registry.OpJoin, Member: m}); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// newGenesis lays out a new cluster. Zero stands for a setting's default.
func newGenesis(members []registry.Member, floor, nests int, lease time.Duration) (*genesis, error) {
	roster, err := firstRoster(members, floor)
	if err != nil {
		return nil, err
	}
	g := &genesis{
		Settings: Settings{Cluster: newClusterID(), Nests: cmp.Or(nests, DefaultNests), Lease: cmp.Or(lease, DefaultLease)},
		Roster:   roster,
		Founded:  time.Now().UTC(),
	}
	var places []placement.Member
	for _, m := range members {
		places = append(places, placement.Member{Node: placement.Node(m.ID), Zone: m.Zone, Up: true})
	}
	for _, voters := range placement.Layout(g.Roster.Floor, g.Settings.Nests, places) {
		nodes := make([]ident.Node, len(voters))
		for i, v := range voters {
			nodes[i] = ident.Node(v)
		}
		g.Voters = append(g.Voters, nodes)
	}
	return g, nil
}

// install makes self's replicas, from the tables that stage returns. The directory
// counts as empty until a record with the cluster's id follows.
func (g *genesis) install(s *store.Store, self ident.Node, stage func(ident.Nest) (*store.Staging, error)) error {
	if g.Roster == nil || len(g.Voters) == 0 || len(g.Voters) != g.Settings.Nests {
		return fmt.Errorf("%w: the founder sent a malformed layout", fault.ErrInvalid)
	}
	if err := dropTables(s); err != nil {
		return err
	}
	var groups []replica.Founding
	for i, voters := range g.Voters {
		if !slices.Contains(voters, self) {
			continue
		}
		staged, err := stage(ident.Nest(i))
		if err != nil {
			return err
		}
		groups = append(groups, replica.Founding{Nest: ident.Nest(i), Voters: voters, Staged: staged})
	}
	if slices.Contains(g.Voters[0], self) {
		f, err := stageRegistry(s, g.Roster, g.Voters[0])
		if err != nil {
			return err
		}
		groups = append(groups, f)
	}
	return replica.Found(s, self, groups)
}

func stageRegistry(s *store.Store, r *registry.Roster, voters []ident.Node) (replica.Founding, error) {
	staged, err := s.Stage(ident.Registry)
	if err == nil {
		err = registry.Stage(staged, r)
	}
	return replica.Founding{Nest: ident.Registry, Voters: voters, Staged: staged}, err
}

// dropTables removes what an interrupted founding left. No group ever ran on it.
func dropTables(s *store.Store) error {
	for _, t := range s.Tables() {
		if err := s.Drop(t); err != nil {
			return err
		}
	}
	return nil
}

// Plant makes the empty directory dir a new cluster of one member, with the
// rows that fill puts in each nest's table. If fill fails, dir stays empty.
func Plant(dir string, floor, nests int, lease time.Duration, fill func(tables []*store.Staging) error) (err error) {
	if err := checkShape(floor, nests, lease); err != nil {
		return err
	}
	s, err := openOffline(dir)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	old, err := readRecord(s)
	if err != nil {
		return err
	}
	if !old.empty() {
		return fmt.Errorf("%w: %s already holds a database; restore into an empty directory", fault.ErrInvalid, dir)
	}
	id := ident.NewMember(ident.Random)
	g, err := newGenesis([]registry.Member{{ID: id, Name: defaultName(id)}}, floor, nests, lease)
	if err != nil {
		return err
	}
	staged, err := stageFilled(s, g.Settings.Nests, fill)
	if err != nil {
		return err
	}
	if err := (&record{Planting: true}).write(s); err != nil {
		return err
	}
	if err := g.install(s, id, func(n ident.Nest) (*store.Staging, error) { return staged[n], nil }); err != nil {
		return err
	}
	return (&record{ID: id, Settings: g.Settings, Roster: g.Roster}).write(s)
}

func stageFilled(s *store.Store, nests int, fill func([]*store.Staging) error) (staged []*store.Staging, err error) {
	defer func() {
		if err != nil {
			for _, t := range staged {
				t.Discard()
			}
		}
	}()
	for i := range nests {
		t, err := s.Stage(ident.Nest(i))
		if err != nil {
			return staged, err
		}
		staged = append(staged, t)
	}
	return staged, fill(staged)
}

func openOffline(dir string) (*store.Store, error) {
	o := Options{}.withDefaults()
	return store.Open(store.Options{Dir: dir, Logger: o.Logger, Hooks: o.Hooks, Fatal: func(error) {}})
}

// ReadSettings returns what a stopped member's directory says of its cluster.
// The view has the floor and the members, none of them up, and no voters:
// replica.Inspect gives those.
func ReadSettings(s *store.Store) (Settings, View, error) {
	r, err := readRecord(s)
	if err != nil {
		return Settings{}, View{}, err
	}
	if r.empty() {
		return Settings{}, View{}, fmt.Errorf("%w: the directory holds no database", fault.ErrInvalid)
	}
	return r.Settings, blankView(r.Roster, r.Settings.Nests), nil
}
