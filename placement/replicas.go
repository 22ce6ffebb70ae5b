package placement

import (
	"cmp"
	"slices"
)

// A planner is one view of the cluster, with counts that include the steps
// planned so far.
type planner struct {
	floor    int
	members  map[Node]Member
	targets  []Node // The willing members, in order.
	nests    []Nest // By rank.
	replicas map[Node]int
	incoming map[Node]int // Snapshots.
	steps    map[int]Step
}

func newPlanner(floor int, members []Member, nests []Nest) *planner {
	p := &planner{
		floor:    max(floor, 1),
		members:  make(map[Node]Member, len(members)),
		nests:    slices.SortedFunc(slices.Values(nests), func(a, b Nest) int { return cmp.Compare(a.ID, b.ID) }),
		replicas: make(map[Node]int),
		incoming: make(map[Node]int),
		steps:    make(map[int]Step),
	}
	for _, m := range members {
		p.members[m.Node] = m
		if m.willing() {
			p.targets = append(p.targets, m.Node)
		}
	}
	slices.Sort(p.targets)
	for _, n := range nests {
		for _, v := range n.Voters {
			if _, known := p.members[v]; !known {
				p.members[v] = Member{Node: v, Lost: true}
			}
			if !n.Registry {
				p.replicas[v]++
			}
		}
	}
	return p
}

func (p *planner) record(n Nest, s Step) {
	if s == (Step{}) {
		return
	}
	p.steps[n.ID] = s
	if !n.Registry {
		// Node 0 stands for none; its counts are never read.
		p.incoming[s.Add]++
		p.replicas[s.Add]++
		p.replicas[s.Remove]--
	}
}

// resume continues the step for which a nest has a learner.
func (p *planner) resume(n Nest) Step {
	if len(n.Learners) == 0 {
		return Step{}
	}
	learners := slices.DeleteFunc(p.candidates(n), func(t Node) bool { return !slices.Contains(n.Learners, t) })
	if len(learners) == 0 {
		return Step{}
	}
	add := learners[0]
	remove := p.surplus(n, add)
	switch {
	case len(n.Voters) > p.floor:
		return Step{}
	case p.members[remove].gone():
		return Step{Add: add, Remove: remove}
	case len(n.Voters) < p.floor:
		return Step{Add: add}
	case p.allUp(n):
		return Step{Add: add, Remove: remove}
	}
	return Step{}
}

// repair replaces a voter that is gone, grows a nest to the floor, or drains a
// voter that is leaving. Targets are partitioned among the needy nests: a member
// is given a second snapshot only when its equals all have one.
func (p *planner) repair(n Nest) Step {
	if len(n.Voters) > p.floor {
		return Step{}
	}
	remove := p.surplus(n, 0)
	switch m := p.members[remove]; {
	case m.gone():
	case len(n.Voters) < p.floor:
		remove = 0
	case !m.Leaving || !p.allUp(n):
		return Step{}
	}
	staying := without(n.Voters, remove)
	add := least(p.candidates(n), func(t Node) rank {
		c := p.crowding(n, staying, t)
		return rank{c[0], c[1], c[2], c[3], p.incoming[t], p.replicas[t]}
	})
	if add == 0 {
		return Step{}
	}
	return Step{Add: add, Remove: remove}
}

// shrink takes a voter from a nest that is above the floor.
func (p *planner) shrink(n Nest) Step {
	if len(n.Voters) <= p.floor {
		return Step{}
	}
	if remove := p.surplus(n, 0); p.members[remove].gone() || p.allUp(n) {
		return Step{Remove: remove}
	}
	return Step{}
}

// spread replaces a voter of a healthy nest, if there is a swap worth making.
func (p *planner) spread(n Nest) Step {
	if len(n.Voters) != p.floor || !p.allUp(n) {
		return Step{}
	}
	best, _ := p.bestSwap(n)
	return best
}

// bestSwap returns the swap that lessens a nest's crowding most, and by how much. Failing that,
// it returns one that is no worse and moves a replica to a member that has at least two fewer.
func (p *planner) bestSwap(n Nest) (best Step, bestGain crowding) {
	if len(n.Voters) == 0 {
		return best, bestGain
	}
	var most, bestGap int
	var worst crowding
	for _, v := range n.Voters {
		most = max(most, p.replicas[v])
		if c := p.crowding(n, without(n.Voters, v), v); c.compare(worst) > 0 {
			worst = c
		}
	}
	zones := p.zones(n.Voters)
	for _, add := range p.candidates(n) {
		zone := p.members[add].Zone
		inRegion, inZone := neighbours(zones, zone)
		if most-p.replicas[add] < 2 && p.crowdingOf(n, zone, max(inRegion-1, 0), max(inZone-1, 0)).compare(worst) >= 0 {
			continue // It gains nothing, whichever voter it replaces.
		}
		remove := p.surplus(n, add)
		staying := without(n.Voters, remove)
		gain := p.crowding(n, staying, remove).minus(p.crowding(n, staying, add))
		gap := p.replicas[remove] - p.replicas[add]
		if sign := gain.compare(crowding{}); sign <= 0 && (sign < 0 || gap < 2 || n.Registry) {
			continue
		}
		if best.Add == 0 || cmp.Or(gain.compare(bestGain), gap-bestGap) > 0 {
			best, bestGain, bestGap = Step{Add: add, Remove: remove}, gain, gap
		}
	}
	return best, bestGain
}

// surplus returns the voter that the nest can best do without, once joined by
// add, which may be zero.
func (p *planner) surplus(n Nest, add Node) Node {
	zones := p.zones(n.Voters)
	if add != 0 {
		zones = append(zones, p.members[add].Zone)
	}
	return least(n.Voters, func(v Node) rank {
		m := p.members[v]
		inRegion, inZone := neighbours(zones, m.Zone)
		c := p.crowdingOf(n, m.Zone, inRegion-1, inZone-1)
		return rank{first(m.gone()), first(m.Leaving), -c[0], -c[1], -c[2], -c[3], -p.replicas[v], first(v != n.Keeper)}
	})
}

// candidates returns the members that could be added to a nest, in order.
func (p *planner) candidates(n Nest) []Node {
	return slices.DeleteFunc(slices.Clone(p.targets), func(t Node) bool { return slices.Contains(n.Voters, t) })
}

func (p *planner) upVoters(n Nest) (count int) {
	for _, v := range n.Voters {
		if p.members[v].up() {
			count++
		}
	}
	return count
}

func (p *planner) allUp(n Nest) bool { return p.upVoters(n) == len(n.Voters) }

// A rank orders choices by several criteria, the weightiest first.
type rank [8]int

// first is the criterion that puts the choices for which it holds before the others.
func first(holds bool) int {
	if holds {
		return 0
	}
	return 1
}

// least returns the node of least rank, the lowest between equals, or zero if there is none.
func least(nodes []Node, rankOf func(Node) rank) (best Node) {
	var bestRank rank
	for _, n := range nodes {
		r := rankOf(n)
		if best == 0 || cmp.Or(slices.Compare(r[:], bestRank[:]), cmp.Compare(n, best)) < 0 {
			best, bestRank = n, r
		}
	}
	return best
}
