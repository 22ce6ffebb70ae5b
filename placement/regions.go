package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// RegionOf returns the region of a zone that is written "region/zone". All other zones
// share the region "".
func RegionOf(zone string) string {
	if region, _, found := strings.Cut(zone, "/"); found {
		return region
	}
	return ""
}

// A crowding says how badly one voter is placed among the others of its nest, the weightiest
// fault first. Less is better. Each number is what the voter adds to a sum over the whole
// nest, so a series of swaps that lessen it ends.
type crowding [4]int

func (c crowding) compare(other crowding) int { return slices.Compare(c[:], other[:]) }

func (c crowding) minus(other crowding) crowding {
	for i := range c {
		c[i] -= other[i]
	}
	return c
}

// crowding is that of a voter in nest n, beside the other voters.
func (p *planner) crowding(n Nest, others []Node, voter Node) crowding {
	zone := p.members[voter].Zone
	inRegion, inZone := neighbours(p.zones(others), zone)
	return p.crowdingOf(n, zone, inRegion, inZone)
}

// crowdingOf is that of a voter in zone, which has so many others in its region and its zone.
// Outlasting the loss of a zone comes first, so a region with too few zones borrows voters.
func (p *planner) crowdingOf(n Nest, zone string, inRegion, inZone int) crowding {
	spare := max((p.floor-1)/2, 1)
	return crowding{max(inZone+1-spare, 0), first(n.allows(zone)), inRegion, inZone}
}

// neighbours counts the zones that are in the same region as zone, and those that are the same.
func neighbours(zones []string, zone string) (inRegion, inZone int) {
	region := RegionOf(zone)
	for _, other := range zones {
		if other == zone {
			inRegion, inZone = inRegion+1, inZone+1
		} else if RegionOf(other) == region {
			inRegion++
		}
	}
	return inRegion, inZone
}

func (p *planner) zones(nodes []Node) []string {
	zones := make([]string, len(nodes), len(nodes)+1)
	for i, n := range nodes {
		zones[i] = p.members[n].Zone
	}
	return zones
}

// allows reports whether zone is in the nest's region, or the nest has none.
func (n Nest) allows(zone string) bool { return !n.Pinned || RegionOf(zone) == n.Region }

// suits reports whether a member may be given this nest to keep.
func (p *planner) suits(n Nest, keeper Node) bool {
	m := p.members[keeper]
	return m.mayKeep() && n.allows(m.Zone)
}

// Misplaced reports how many of the nests are yet to be arranged as their regions ask: a swap
// with a member that is up would place their voters better, or their keeper is a borrowed voter.
func Misplaced(floor int, members []Member, nests []Nest) (count int) {
	p := newPlanner(floor, members, nests)
	for _, n := range p.nests {
		_, gain := p.bestSwap(n)
		borrowed := !n.allows(p.members[n.Keeper].Zone) && slices.ContainsFunc(n.Voters, func(v Node) bool { return p.suits(n, v) })
		if gain != (crowding{}) || borrowed || len(n.Voters) > floor {
			count++
		}
	}
	return count
}

// NextPin is for a cluster that need only survive the loss of a zone. It returns a nest that is
// to be pinned to a region, if there is one.
//
// A nest is first pinned to its keeper's region. It stays there whoever is elected, and while
// the region is down. It changes region only to give each region nests in proportion to its
// members, so that every member can keep one.
func NextPin(members []Member, nests []Nest) (id int, region string, ok bool) {
	p := newPlanner(1, members, nests)
	pinned, waiting := map[string]int{}, false
	for _, n := range p.nests {
		switch keeper := p.members[n.Keeper]; {
		case n.Registry:
		case n.Pinned:
			pinned[n.Region]++
		case keeper.up():
			return n.ID, RegionOf(keeper.Zone), true
		default:
			waiting = true
		}
	}
	staying, willing := map[string]int{}, map[string]int{}
	for _, m := range members {
		if !m.Leaving {
			staying[RegionOf(m.Zone)]++
		}
		if m.willing() {
			willing[RegionOf(m.Zone)]++
		}
	}
	if waiting || len(willing) == 0 {
		return 0, "", false
	}
	taker := slices.MinFunc(slices.Sorted(maps.Keys(willing)), func(a, b string) int {
		return cmp.Compare((pinned[a]+1)*willing[b], (pinned[b]+1)*willing[a])
	})
	for _, n := range slices.Backward(p.nests) {
		if n.Pinned && p.allUp(n) && (pinned[n.Region]-1)*willing[taker] >= (pinned[taker]+1)*staying[n.Region] {
			return n.ID, taker, true
		}
	}
	return 0, "", false
}
