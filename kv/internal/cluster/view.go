package cluster

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/floor"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// A View is the cluster as one node sees it.
type View struct {
	Self     ident.Node // Zero for a stopped node.
	Floor    int
	Members  []MemberView
	Nests    []NestView // By number.
	Registry NestView
}

// A MemberView describes one member.
type MemberView struct {
	ID                      ident.Node
	Name, Addr, Zone        string
	Up, Leaving, LowOnSpace bool
	Silent                  time.Duration // Zero while it is up.
	OtherCluster            bool          // A node of another cluster answers at its address.
}

// A NestView describes one group.
type NestView struct {
	Nest   ident.Nest
	Keeper ident.Node // Zero unless one is known and up.
	Term   uint64
	// Voters may name nodes that have left the roster and are being replaced.
	// While Joint, they are those of the incoming configuration.
	Voters, Learners []ident.Node
	Joint            bool
}

func blankView(r *registry.Roster, nests int) View {
	v := View{Floor: r.Floor, Nests: make([]NestView, nests), Registry: NestView{Nest: ident.Registry}}
	for _, m := range r.Members {
		v.Members = append(v.Members, MemberView{ID: m.ID, Name: m.Name, Addr: m.Addr, Zone: m.Zone, Leaving: m.Leaving})
	}
	for i := range v.Nests {
		v.Nests[i].Nest = ident.Nest(i)
	}
	return v
}

// View needs no quorum, and may be called with a group's lock held.
func (c *Cluster) View() View {
	c.mu.Lock()
	defer c.mu.Unlock()
	roster := c.roster.Load()
	v := blankView(roster, c.settings.Nests)
	v.Self = c.self
	for i, m := range roster.Members {
		view := &v.Members[i]
		view.Addr = c.addrLocked(m)
		if m.ID == c.self {
			view.Up, view.LowOnSpace = true, c.store.LowOnSpace()
		} else if p := c.peerLocked(m.ID); p.conn != nil {
			view.Up, view.LowOnSpace = true, p.said.LowOnSpace
		} else {
			view.Silent, view.OtherCluster = time.Since(p.since), p.otherCluster
		}
	}
	for slot, r := range c.reports {
		n := NestView{Nest: r.Nest, Term: r.Term, Voters: nodesOf(r.Config.Voters), Learners: nodesOf(r.Config.Learners), Joint: r.Config.Joint()}
		if c.reaches(r.keeper()) {
			n.Keeper = r.keeper()
		}
		if r.Nest == ident.Registry {
			v.Registry = n
		} else {
			v.Nests[slot] = n
		}
	}
	return v
}

// survey gives the floor enforcer its view.
func (c *Cluster) survey() floor.Survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	roster := c.roster.Load()
	s := floor.Survey{Floor: roster.Floor, Members: map[ident.Node]floor.Member{}}
	for _, m := range roster.Members {
		member := floor.Member{Zone: m.Zone, Leaving: m.Leaving}
		if m.ID == c.self {
			member.Up, member.LowOnSpace, member.For = true, c.store.LowOnSpace(), time.Since(c.started)
			member.Patron = c.patron
		} else {
			p := c.peerLocked(m.ID)
			member.Up, member.Closing, member.LowOnSpace, member.For = p.conn != nil, p.closing(), p.said.LowOnSpace, p.unheard
			if member.Up {
				member.For, member.Patron = time.Since(p.since), p.said.Patron
			}
		}
		s.Members[m.ID] = member
	}
	for _, r := range c.reports {
		s.Nests = append(s.Nests, floor.Nest{Nest: r.Nest, Keeper: r.keeper(), Config: r.Config})
		for _, id := range replicasOf(r.Config) {
			if _, known := s.Members[id.Node()]; !known {
				// If it is not retired, it joined in a roster that we have yet to see.
				s.Members[id.Node()] = floor.Member{Retired: roster.IsRetired(id.Node())}
			}
		}
	}
	return s
}

func replicasOf(c replica.Config) []replica.ID {
	return slices.Concat(c.Voters, c.Outgoing, c.Learners)
}

func holds(c replica.Config, n ident.Node) bool { return slices.Contains(nodesOf(replicasOf(c)), n) }

func nodesOf(ids []replica.ID) []ident.Node {
	var nodes []ident.Node
	for _, id := range ids {
		nodes = append(nodes, id.Node())
	}
	return nodes
}
