package floor

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/placement"
)

// Grow returns the next command that brings the nests and their shares nearer to what
// placement wants, if there is one. v was made from roster.
func (v View) Grow(roster *registry.Roster, replaceAfter time.Duration) (cmd registry.Command, ok bool) {
	table, members := &roster.Nests, v.members(replaceAfter)
	if roster.SurviveZone {
		if id, region, ok := placement.NextPin(members, v.nests()); ok {
			return registry.Command{Op: registry.OpPinNest, Nest: ident.Nest(id), Region: region}, true
		}
	}
	var open []placement.Nest
	var making []placement.NewNest
	for _, n := range v.Nests {
		switch table.State(n.Nest) {
		case registry.Open:
			open = append(open, n.planned())
		case registry.Making:
			if voters := v.votersUp(n); !n.Config.Joint() && len(voters) == len(n.Config.Voters) && roster.MeetsFloor(voters) {
				return registry.Command{Op: registry.OpOpenNest, Nest: n.Nest, Voters: voters}, true
			}
			making = append(making, placement.NewNest{Nest: n.planned(), Founder: placement.Node(table.List[n.Nest].Founder)})
		}
	}
	switch plan := placement.PlanNests(v.Floor, members, open, making); {
	case len(plan.Abandon) > 0:
		return registry.Command{Op: registry.OpAbandonNest, Nest: ident.Nest(plan.Abandon[0])}, true
	case plan.Founder != 0 && len(table.List) < ident.MaxNests:
		return registry.Command{Op: registry.OpMakeNest, Nest: ident.Nest(len(table.List)), Member: registry.Member{ID: ident.Node(plan.Founder)}}, true
	}
	homes, underWay := v.homes(table)
	h, ok := placement.NextHandover(v.Floor, members, homes, underWay)
	return registry.Command{Op: registry.OpBeginHandover, Handover: ident.Handover{
		Number: table.LastHandover + 1, Hashes: ident.Interval(h.Hashes), From: ident.Nest(h.From), To: ident.Nest(h.To),
	}}, ok
}

// HashesToHandOver returns about how many hashes are yet to change their home.
func (v View) HashesToHandOver(table *registry.Nests) uint64 {
	homes, underWay := v.homes(table)
	return placement.HashesToHandOver(v.Floor, v.members(0), homes, underWay)
}

// Misplaced counts the groups that are yet to be pinned, or arranged, as the survival goal asks.
func (v View) Misplaced(surviveZone bool) int {
	members, nests := v.members(0), v.nests()
	count := placement.Misplaced(v.Floor, members, nests)
	if _, _, due := placement.NextPin(members, nests); due && surviveZone {
		return max(count, 1)
	}
	return count
}

func (v View) votersUp(n Nest) (up []ident.Node) {
	for _, id := range n.Config.Voters {
		if v.Members[id.Node()].available() {
			up = append(up, id.Node())
		}
	}
	return up
}

func (v View) homes(table *registry.Nests) (homes []placement.Home, underWay []placement.Handover) {
	for _, n := range v.Nests {
		if table.IsOpen(n.Nest) {
			home := placement.Home{Nest: n.planned()}
			for _, i := range table.Homes.Share(n.Nest) {
				home.Share = append(home.Share, placement.Interval(i))
			}
			homes = append(homes, home)
		}
	}
	for _, h := range table.Handovers {
		underWay = append(underWay, placement.Handover{From: int(h.From), To: int(h.To), Hashes: placement.Interval(h.Hashes)})
	}
	return homes, underWay
}
