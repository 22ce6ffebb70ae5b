// Package floor is the floor enforcer. On each keeper it carries out, for the
// nests kept there, the steps that placement plans: repair, drain and spread.
// It may import ident, replica and placement.
package floor

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

// A Survey is the cluster as this node sees it at one moment.
type Survey struct {
	Floor   int
	Members map[ident.Node]Member // With every node that holds a replica.
	Nests   []Nest
}

// A Member is a node that holds replicas, or could.
type Member struct {
	Zone string
	Up   bool
	// For is how long it has been up, or else how long it has been silent
	// while we could have heard it.
	For                                   time.Duration
	Closing, Leaving, Retired, LowOnSpace bool
	Patron                                bool
}

func (m Member) present() bool { return m.Up && !m.Closing }

// A Nest is one group, the registry included.
type Nest struct {
	Nest   ident.Nest
	Keeper ident.Node
	Config replica.Config
}

func (s Survey) members(replaceAfter time.Duration) []placement.Member {
	members := make([]placement.Member, 0, len(s.Members))
	for id, m := range s.Members {
		members = append(members, placement.Member{
			Node: placement.Node(id), Zone: m.Zone, Up: m.present(),
			Lost:    m.Retired || !m.Up && m.For >= replaceAfter,
			Leaving: m.Leaving, LowOnSpace: m.LowOnSpace, Patron: m.Patron,
		})
	}
	return members
}

func (s Survey) nests() []placement.Nest {
	nests := make([]placement.Nest, len(s.Nests))
	for i, n := range s.Nests {
		nests[i] = n.planned()
	}
	return nests
}

func (n Nest) planned() placement.Nest {
	nodes := func(ids []replica.ID) (nodes []placement.Node) {
		for _, id := range ids {
			nodes = append(nodes, placement.Node(id.Node()))
		}
		return nodes
	}
	return placement.Nest{
		ID: int(n.Nest), Keeper: placement.Node(n.Keeper), Registry: n.Nest == ident.Registry,
		Voters: nodes(n.Config.Voters), Learners: nodes(n.Config.Learners),
	}
}

// loans remembers the last keeper that this node has seen of each nest, and the one
// before it if the last came as the patron.
type loans map[int]struct{ keeper, lender placement.Node }

// trace notes the keepers of nests, and fills in their lenders.
func (l loans) trace(nests []placement.Nest, members map[ident.Node]Member) {
	for i, n := range nests {
		seen := l[n.ID]
		if n.Keeper != 0 && n.Keeper != seen.keeper {
			if seen.lender = 0; members[ident.Node(n.Keeper)].Patron {
				seen.lender = seen.keeper
			}
			seen.keeper = n.Keeper
			l[n.ID] = seen
		}
		nests[i].Lender = seen.lender
	}
}

// settling reports whether self has just started and has yet to learn of every
// keeper. A plan made then would even out a load that is not really uneven.
func (s Survey) settling(self ident.Node) bool {
	return s.Members[self].For < startGrace && slices.ContainsFunc(s.Nests, func(n Nest) bool { return n.Keeper == 0 })
}

// noteMute counts a node as down if its voter in a nest has long said nothing
// over a sound connection, as when its disk hangs.
func (s Survey) noteMute(nest replica.GroupStatus, patience time.Duration) {
	for _, id := range nest.Config.Voters {
		if m, silent := s.Members[id.Node()], nest.Peers[id].Silent; m.Up && min(m.For, silent) > patience {
			m.Up, m.For = false, silent
			s.Members[id.Node()] = m
		}
	}
}

// keeps counts the nests that each node keeps.
func (s Survey) keeps() map[ident.Node]int {
	keeps := map[ident.Node]int{}
	for _, n := range s.Nests {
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
