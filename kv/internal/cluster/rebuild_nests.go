package cluster

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// recoveredNests returns the nests of a recovered cluster, in which none is being made and no
// handover is under way. The registry that survived may be behind, so a nest of which a replica
// survived may hold cells though it is not listed as open.
func recoveredNests(old registry.Nests, replicas map[ident.Nest][]survivingReplica) registry.Nests {
	n := registry.Nests{List: slices.Clone(old.List), Openings: old.Openings, Homes: old.Homes}
	for id := range replicas {
		for id != ident.Registry && int(id) >= len(n.List) {
			n.List = append(n.List, registry.Nest{State: registry.Making})
		}
	}
	for id := range n.List {
		switch {
		case n.List[id].State != registry.Making:
		case len(replicas[ident.Nest(id)]) == 0:
			n.List[id] = registry.Nest{State: registry.Abandoned}
		default:
			n.Openings++
			n.List[id] = registry.Nest{State: registry.Open, Opening: n.Openings}
		}
	}
	return n
}

// A Reconciler makes one consistent state, with these homes, of a table of each open nest.
type Reconciler func(tables []*store.Table, homes ident.Homes, feeds change.Catalog) error
