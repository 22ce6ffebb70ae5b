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
		return rank{min(p.inZone(staying, t), 1), p.incoming[t], p.replicas[t]}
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

// spread replaces a voter of a healthy nest if that gains a zone or, without
// losing one, moves a replica to a member that has at least two fewer.
func (p *planner) spread(n Nest) Step {
	if len(n.Voters) != p.floor || !p.allUp(n) {
		return Step{}
	}
	var best Step
	var bestZones, bestGap int
	var most int
	var zonesUsed []string
	for _, v := range n.Voters {
		most, zonesUsed = max(most, p.replicas[v]), append(zonesUsed, p.members[v].Zone)
	}
	for _, add := range p.candidates(n) {
		if most-p.replicas[add] < 2 && slices.Contains(zonesUsed, p.members[add].Zone) {
			continue // It gains nothing, whichever voter it replaces.
		}
		remove := p.surplus(n, add)
		staying := without(n.Voters, remove)
		zones := min(p.inZone(staying, remove), 1) - min(p.inZone(staying, add), 1)
		gap := p.replicas[remove] - p.replicas[add]
		if zones <= 0 && (zones < 0 || gap < 2 || n.Registry) {
			continue
		}
		if best.Add == 0 || cmp.Or(zones-bestZones, gap-bestGap) > 0 {
			best, bestZones, bestGap = Step{Add: add, Remove: remove}, zones, gap
		}
	}
	return best
}

// surplus returns the voter that the nest can best do without, once joined by
// add, which may be zero.
func (p *planner) surplus(n Nest, add Node) Node {
	all := n.after(Step{Add: add}).Voters
	return least(n.Voters, func(v Node) rank {
		m := p.members[v]
		return rank{first(m.gone()), first(m.Leaving), first(p.inZone(all, v) > 1), -p.replicas[v], first(v != n.Keeper)}
	})
}

// candidates returns the members that could be added to a nest, in order.
func (p *planner) candidates(n Nest) []Node {
	return slices.DeleteFunc(slices.Clone(p.targets), func(t Node) bool { return slices.Contains(n.Voters, t) })
}

// inZone counts the nodes that are in the same zone as the given one.
func (p *planner) inZone(nodes []Node, as Node) (count int) {
	zone := p.members[as].Zone
	for _, n := range nodes {
		if p.members[n].Zone == zone {
			count++
		}
	}
	return count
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
type rank [5]int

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
