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
	"github.com/pogokv/pogokv/wire"
)

// A bootstrap is a cluster's first state. Each member that it names installs its
// own part, so every nest has its full floor from the start.
type bootstrap struct {
	Settings Settings
	Roster   *registry.Roster
	Founded  time.Time      `json:",omitzero"` // By the founder's clock. The first release left it out.
	Voters   [][]ident.Node // By nest, keeper first. The registry has those of nest 0.
}

func newClusterID() uint64 { return max(ident.Random(), 1) }

func firstRoster(members []registry.Member, floor int) (r *registry.Roster, err error) {
	r = &registry.Roster{Protocol: wire.NewestVersion, Floor: cmp.Or(floor, DefaultFloor)}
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

// newBootstrap lays out a new cluster. Zero stands for a setting's default.
func newBootstrap(members []registry.Member, floor, nests int, lease time.Duration) (*bootstrap, error) {
	roster, err := firstRoster(members, floor)
	if err != nil {
		return nil, err
	}
	homes, nests := placement.Founding(roster.Floor, len(members), nests)
	b := &bootstrap{
		Settings: Settings{Cluster: newClusterID(), Nests: homes, Lease: cmp.Or(lease, DefaultLease)},
		Roster:   roster,
		Founded:  time.Now().UTC(),
	}
	roster.Nests = registry.FoundingNests(homes, nests)
	var places []placement.Member
	for _, m := range members {
		places = append(places, placement.Member{Node: placement.Node(m.ID), Zone: m.Zone, Up: true})
	}
	for _, voters := range placement.Layout(b.Roster.Floor, nests, places) {
		nodes := make([]ident.Node, len(voters))
		for i, v := range voters {
			nodes[i] = ident.Node(v)
		}
		b.Voters = append(b.Voters, nodes)
	}
	return b, nil
}

// install makes self's replicas, from the tables that stage returns. The directory
// counts as empty until a record with the cluster's id follows.
func (b *bootstrap) install(s *store.Store, self ident.Node, stage func(ident.Nest) (*store.Staging, error)) error {
	if b.Roster == nil || len(b.Voters) == 0 || len(b.Voters) != len(b.Roster.Nests.List) {
		return fmt.Errorf("%w: the founder sent a malformed layout", fault.ErrInvalid)
	}
	if err := dropTables(s); err != nil {
		return err
	}
	var groups []replica.Founding
	for i, voters := range b.Voters {
		if !slices.Contains(voters, self) {
			continue
		}
		staged, err := stage(ident.Nest(i))
		if err != nil {
			return err
		}
		groups = append(groups, replica.Founding{Nest: ident.Nest(i), Voters: voters, Staged: staged})
	}
	if slices.Contains(b.Voters[0], self) {
		f, err := stageRegistry(s, b.Roster, b.Voters[0])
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
