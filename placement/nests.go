package placement

import "slices"

// maxMaking bounds the nests that are being made at once.
const maxMaking = 8

// A NewNest is a nest that has yet to open.
type NewNest struct {
	Nest         // It has no voters until its founder has begun it.
	Founder Node // Its first voter.
}

// A NestPlan is what to do next about the number of nests. The zero NestPlan changes nothing.
type NestPlan struct {
	Founder Node  // The member on which to begin one more nest.
	Abandon []int // The new nests that may never open.
}

// PlanNests makes nests while they are fewer than the members, so that each member can keep
// one. It makes none that could not reach the floor now. A new nest that is without a keeper,
// and has lost a member for good, is abandoned: it holds nothing that is worth waiting for.
func PlanNests(floor int, members []Member, open []Nest, making []NewNest) (plan NestPlan) {
	nests := slices.DeleteFunc(slices.Clone(open), func(n Nest) bool { return n.Registry })
	p := newPlanner(floor, members, nests)
	keeps := map[Node]int{}
	for _, n := range nests {
		keeps[n.Keeper]++
	}
	for _, n := range making {
		keeps[n.Founder]++
		if !p.members[n.Keeper].up() && slices.ContainsFunc(slices.Concat(n.Voters, n.Learners, []Node{n.Founder}), p.isGone) {
			plan.Abandon = append(plan.Abandon, n.ID)
		}
	}
	if len(nests)+len(making) < len(p.targets) && len(making) < maxMaking && len(p.targets) >= min(floor, staying(members)) {
		plan.Founder = least(p.targets, func(t Node) rank { return rank{keeps[t], p.replicas[t]} })
	}
	return plan
}

func (p *planner) isGone(n Node) bool {
	m, isMember := p.members[n]
	return !isMember || m.gone()
}

// staying counts the members that are not leaving, whether or not they are up.
func staying(members []Member) (count int) {
	for _, m := range members {
		if !m.Leaving {
			count++
		}
	}
	return count
}

// Founding returns how many homes, and how many nests in all, a new cluster has. homes is the
// number that was asked for, or zero. The result is what PlanNests and PlanHandovers would
// soon make of one nest, so a new cluster does not hand over the first keys that it is given.
func Founding(floor, members, homes int) (foundedHomes, nests int) {
	switch {
	case homes > 0:
	case members > floor:
		homes = members
	default:
		homes = 1
	}
	return homes, max(homes, members)
}
