// Package floor is the floor enforcer. On each keeper it carries out, for the
// nests kept there, the steps that placement plans: repair, drain and spread.
package floor

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

// A View is the cluster as this node sees it at one moment.
type View struct {
	Floor   int
	Members map[ident.Node]Member // With every node that holds a replica.
	Nests   []Nest
}

// A Member is a node that holds replicas, or could.
type Member struct {
	Zone string
	Up   bool
	// For is how long the member has been up, or else how long it has been
	// silent while this node could have heard it.
	For                                   time.Duration
	Closing, Leaving, Retired, LowOnSpace bool
	Patron, Starved                       bool
}

func (m Member) available() bool { return m.Up && !m.Closing }

// A Nest is one group, the registry included.
type Nest struct {
	Nest   ident.Nest
	Keeper ident.Node
	Config replica.Config
	Empty  bool // It is home to no key.
	Pinned bool // To Region.
	Region string
}

func (v View) members(replaceAfter time.Duration) []placement.Member {
	members := make([]placement.Member, 0, len(v.Members))
	for id, m := range v.Members {
		members = append(members, placement.Member{
			Node: placement.Node(id), Zone: m.Zone, Up: m.available(),
			Lost:    m.Retired || !m.Up && m.For >= replaceAfter,
			Leaving: m.Leaving, LowOnSpace: m.LowOnSpace, Patron: m.Patron, Starved: m.Starved,
		})
	}
	return members
}

func (v View) nests() []placement.Nest {
	nests := make([]placement.Nest, len(v.Nests))
	for i, n := range v.Nests {
		nests[i] = n.planned()
	}
	return nests
}

// nest returns the nest of which s is its keeper's status.
func (v View) nest(s replica.GroupStatus) (n Nest) {
	if i := slices.IndexFunc(v.Nests, func(n Nest) bool { return n.Nest == s.Nest }); i >= 0 {
		n = v.Nests[i]
	}
	n.Nest, n.Keeper, n.Config = s.Nest, s.Leader, s.Config
	return n
}

func (n Nest) planned() placement.Nest {
	nodes := func(ids []replica.ID) (nodes []placement.Node) {
		for _, id := range ids {
			nodes = append(nodes, placement.Node(id.Node()))
		}
		return nodes
	}
	return placement.Nest{
		ID: int(n.Nest), Keeper: placement.Node(n.Keeper), Registry: n.Nest == ident.Registry, Empty: n.Empty,
		Voters: nodes(n.Config.Voters), Learners: nodes(n.Config.Learners), Pinned: n.Pinned, Region: n.Region,
	}
}

// isPartial reports whether self has just started and has yet to learn of every
// keeper. A plan made then would even out a load that is not really uneven.
func (v View) isPartial(self ident.Node) bool {
	return v.Members[self].For < startGrace && slices.ContainsFunc(v.Nests, func(n Nest) bool { return n.Keeper == 0 })
}

// markUnresponsive counts a node as down if its voter in a nest has long said nothing
// over a sound connection, as when its disk hangs.
func (v View) markUnresponsive(nest replica.GroupStatus, silenceLimit time.Duration) {
	for _, id := range nest.Config.Voters {
		if m, silent := v.Members[id.Node()], nest.Peers[id].Silent; m.Up && min(m.For, silent) > silenceLimit {
			m.Up, m.For = false, silent
			v.Members[id.Node()] = m
		}
	}
}

// keeperCounts counts the nests that each node keeps.
func (v View) keeperCounts() map[ident.Node]int {
	keeps := map[ident.Node]int{}
	for _, n := range v.Nests {
		if n.Nest != ident.Registry {
			keeps[n.Keeper]++
		}
	}
	return keeps
}

// replicaOn returns the one of ids that is on n, or zero.
func replicaOn(ids []replica.ID, n ident.Node) replica.ID {
	if i := slices.IndexFunc(ids, func(id replica.ID) bool { return id.Node() == n }); i >= 0 {
		return ids[i]
	}
	return 0
}
