package placement

import (
	"slices"
	"time"
)

// siteRatio is how many times longer the round trip to a region must be than one within the
// keeper's region, for the shorter to count as nothing.
const siteRatio = 4

// A Distance is what a keeper has measured of another member that is up.
type Distance struct {
	Node Node
	Zone string
	RTT  time.Duration
}

// Sites groups the members between which a round trip costs next to nothing, beside one between
// groups. A ledger counts a site's writes together, and moves no cell within a site. In the zero
// Sites each node is a site of its own. Sites never change once made.
type Sites struct {
	keeper Node
	region map[Node]string // Of the members whose region is a site.
}

// NewSites returns the sites as a keeper in zone sees them. A keeper can measure only its own
// round trips, so it takes those within any region to be like the shortest within its own.
func NewSites(keeper Node, zone string, others []Distance) Sites {
	own := RegionOf(zone)
	shortest := map[string]time.Duration{}
	for _, d := range others {
		if least, seen := shortest[RegionOf(d.Zone)]; !seen || d.RTT < least {
			shortest[RegionOf(d.Zone)] = d.RTT
		}
	}
	isSite := map[string]bool{}
	for region, rtt := range shortest {
		if region != own && rtt > siteRatio*shortest[own] {
			isSite[region], isSite[own] = true, true
		}
	}
	if !isSite[own] {
		return Sites{}
	}
	s := Sites{keeper: keeper, region: map[Node]string{keeper: own}}
	for _, d := range others {
		if region := RegionOf(d.Zone); isSite[region] {
			s.region[d.Node] = region
		}
	}
	return s
}

// Together reports whether two nodes are at one site.
func (s Sites) Together(a, b Node) bool {
	if a == b || s.region == nil {
		return a == b
	}
	first, firstKnown := s.region[a]
	second, secondKnown := s.region[b]
	return firstKnown && secondKnown && first == second
}

// besideKeeper reports whether a node is at the keeper's site, in a cluster that has sites.
func (s Sites) besideKeeper(n Node) bool { return s.region != nil && s.Together(n, s.keeper) }

// Sharers returns how many of a cell's holders would share the price of a copy at reader. A write
// waits for the farthest holder, so those beside the keeper do nothing for a distant reader.
func (s Sites) Sharers(reader Node, copies int, holders func() []Node) int {
	if s.region == nil || copies == 0 || s.besideKeeper(reader) {
		return copies
	}
	return len(slices.DeleteFunc(holders(), s.besideKeeper))
}

// delegate returns the node whose pull counts the writes through member: the keeper for its own
// site, and for any other the first of its members to have written the cell.
func (s Sites) delegate(a *account, member Node) Node {
	if s.region == nil {
		return member
	}
	if s.besideKeeper(member) {
		return s.keeper
	}
	for i := range a.usages {
		if u := &a.usages[i]; u.pull > 0 && s.Together(u.node, member) {
			return u.node
		}
	}
	return member
}

// promote makes the heaviest writer at a delegate's site its delegate, and returns that node.
func (s Sites) promote(a *account, delegate Node) Node {
	if s.region == nil {
		return delegate
	}
	old := a.usage(delegate)
	best := old
	for i := range a.usages {
		if u := &a.usages[i]; u.writes > best.writes && s.Together(u.node, delegate) {
			best = u
		}
	}
	best.pull, old.pull = old.pull, best.pull
	return best.node
}

// withSiteReads returns u with the reads of its whole site.
func (s Sites) withSiteReads(a *account, u usage) usage {
	if s.region == nil {
		return u
	}
	for _, other := range a.usages {
		if other.node != u.node && s.Together(other.node, u.node) {
			u.reads += other.reads
		}
	}
	return u
}
