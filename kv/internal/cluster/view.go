package cluster

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/floor"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// A View is the cluster as one node sees it.
type View struct {
	Self        ident.Node // Zero for a stopped node.
	Floor       int
	SurviveZone bool // The survival goal is a zone, and not a region.
	Members     []MemberView
	Nests       []NestView // The open ones, in the order of their numbers, which may have gaps.
	Making      []NestView // Those that have yet to open, and hold no cells.
	Registry    NestView
	Table       *NestTable
}

// Nest finds an open nest. Any other has neither a keeper nor voters.
func (v View) Nest(id ident.Nest) NestView {
	if i := slices.IndexFunc(v.Nests, func(n NestView) bool { return n.Nest == id }); i >= 0 {
		return v.Nests[i]
	}
	return NestView{Nest: id}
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
	Outgoing         []ident.Node // While Joint, the former voters, of which a majority is needed too.
	Joint            bool
}

func blankView(r *registry.Roster) View {
	v := View{Floor: r.Floor, SurviveZone: r.SurviveZone, Registry: NestView{Nest: ident.Registry}, Table: newNestTable(r.Nests)}
	for _, m := range r.Members {
		v.Members = append(v.Members, MemberView{ID: m.ID, Name: m.Name, Addr: m.Addr, Zone: m.Zone, Leaving: m.Leaving})
	}
	for _, id := range v.Table.Open {
		v.Nests = append(v.Nests, NestView{Nest: id})
	}
	return v
}

// An observer puts together what the other parts know, into a picture of the
// cluster. It has no state of its own, and needs no quorum.
type observer struct {
	self       identity
	started    time.Time
	members    *membership
	peers      *peerSet
	groups     *groupTable
	load       *load
	lowOnSpace func() bool
}

func (o *observer) view() View {
	roster, peers := o.members.roster(), o.peers.snapshot()
	v := blankView(roster)
	v.Self, v.Nests = o.self.id, v.Nests[:0]
	for i, m := range roster.Members {
		member := &v.Members[i]
		member.Addr = o.members.addrOf(m)
		switch p, known := peers[m.ID]; {
		case m.ID == o.self.id:
			member.Up, member.LowOnSpace = true, o.lowOnSpace()
		case p.up():
			member.Up, member.LowOnSpace = true, p.state.LowOnSpace
		case known:
			member.Silent, member.OtherCluster = time.Since(p.since), p.otherCluster
		}
	}
	for _, r := range o.groups.reportsOf(roster, registry.Open, registry.Making) {
		n := NestView{Nest: r.Nest, Term: r.Term, Voters: nodesOf(r.Config.Voters), Learners: nodesOf(r.Config.Learners), Joint: r.Config.Joint()}
		n.Outgoing = nodesOf(r.Config.Outgoing)
		if o.peers.reaches(r.keeper()) {
			n.Keeper = r.keeper()
		}
		switch {
		case r.Nest == ident.Registry:
			v.Registry = n
		case roster.Nests.IsOpen(r.Nest):
			v.Nests = append(v.Nests, n)
		default:
			v.Making = append(v.Making, n)
		}
	}
	return v
}

// allLed reports whether every group has a keeper that this node reaches.
func (o *observer) allLed() bool {
	return !slices.ContainsFunc(o.groups.inService(), func(r groupReport) bool { return !o.peers.reaches(r.keeper()) })
}

// floorView is the picture that the floor enforcer plans with.
func (o *observer) floorView() floor.View { return o.floorViewOf(o.members.roster()) }

func (o *observer) floorViewOf(roster *registry.Roster) floor.View {
	peers := o.peers.snapshot()
	v := floor.View{Floor: roster.Floor, Members: map[ident.Node]floor.Member{}}
	for _, m := range roster.Members {
		member := floor.Member{Zone: m.Zone, Leaving: m.Leaving}
		switch p := peers[m.ID]; {
		case m.ID == o.self.id:
			member.Up, member.For, member.LowOnSpace = true, time.Since(o.started), o.lowOnSpace()
			_, member.Patron = o.load.get()
			_, member.Starved = o.load.getLag()
		case p.up():
			member.Up, member.For, member.LowOnSpace = true, time.Since(p.since), p.state.LowOnSpace
			member.Closing, member.Patron, member.Starved = p.closing(), p.state.Patron, p.state.Starved
		default:
			member.For, member.LowOnSpace = p.silence, p.state.LowOnSpace
		}
		v.Members[m.ID] = member
	}
	for _, r := range o.groups.reportsOf(roster, registry.Open, registry.Making) {
		n := floor.Nest{Nest: r.Nest, Keeper: r.keeper(), Config: r.Config, Empty: len(roster.Nests.Homes.Share(r.Nest)) == 0}
		if r.Nest != ident.Registry {
			n.Pinned, n.Region = roster.Nests.List[r.Nest].Pinned, roster.Nests.List[r.Nest].Region
		}
		v.Nests = append(v.Nests, n)
		for _, id := range replicasOf(r.Config) {
			if _, known := v.Members[id.Node()]; !known {
				// The node is retired, or has joined in a roster that this one has yet to see.
				v.Members[id.Node()] = floor.Member{Retired: roster.IsRetired(id.Node())}
			}
		}
	}
	return v
}
