package placement

import (
	"cmp"
	"slices"
)

// planKeepers adds the handovers to a plan whose replica steps are complete.
func (p *planner) planKeepers() {
	keeps := make(map[Node]int)
	for _, n := range p.nests {
		if !n.Registry {
			keeps[n.Keeper]++
		}
	}
	idle := make(map[Node][]Nest) // By keeper: the nests that are free to change hands.
	for _, n := range p.nests {
		step, busy := p.steps[n.ID]
		if !slices.Contains(n.Voters, n.Keeper) || !busy && !p.allUp(n) {
			continue
		}
		heirs := slices.DeleteFunc(without(n.Voters, n.Keeper), func(v Node) bool { return !p.members[v].up() })
		heir := least(heirs, func(v Node) rank {
			return rank{first(p.members[v].mayKeep()), first(p.suits(n, v)), first(!p.members[v].Leaving), keeps[v]}
		})
		switch {
		case step.Remove == n.Keeper:
			p.handOver(n, cmp.Or(heir, step.Add), keeps)
		case busy:
		case !p.members[n.Keeper].mayKeep() && p.members[heir].mayKeep(), !p.suits(n, n.Keeper) && p.suits(n, heir):
			p.handOver(n, heir, keeps)
		case !n.Registry:
			idle[n.Keeper] = append(idle[n.Keeper], n)
		}
	}
	// While a nest changes hands the counts are wrong, and would start further handovers.
	if slices.ContainsFunc(p.nests, func(n Nest) bool { return n.Keeper == 0 && !n.Registry && len(n.Voters) > 0 && p.allUp(n) }) {
		return
	}
	if patron := p.patron(); patron != 0 {
		p.gather(patron, idle, keeps)
	}
	for p.evenOut(idle, keeps, len(p.nests)) {
	}
}

// patron returns the one willing member that says it is the patron, or zero.
func (p *planner) patron() Node {
	patrons := slices.DeleteFunc(slices.Clone(p.targets), func(n Node) bool { return !p.members[n].Patron || p.members[n].Starved })
	if len(patrons) != 1 {
		return 0
	}
	return patrons[0]
}

// gather hands the patron the idle homes that it may keep, and takes its own nests out of
// idle. Every other member still gets one nest, since cells can move only to a keeper. So
// the patron takes a member's only nest just in exchange for an empty one.
func (p *planner) gather(patron Node, idle map[Node][]Nest, keeps map[Node]int) {
	// The two halves of an exchange are separate steps. Whichever is done first, evening out
	// must do the other: the patron gives empty nests first, and the others give homes.
	for keeper, nests := range idle {
		slices.SortStableFunc(nests, func(a, b Nest) int {
			return first(a.Empty == (keeper == patron)) - first(b.Empty == (keeper == patron))
		})
	}
	// A spare nest goes to a member without any first. It may be on its way there from
	// the patron, and would otherwise bounce until that member is ready.
	own := idle[patron]
	delete(idle, patron)
	for p.evenOut(idle, keeps, 0) {
	}
	for _, giver := range p.targets {
		for _, n := range idle[giver] {
			if !p.isUnplanned(n) || n.Empty || !slices.Contains(n.Voters, patron) || !p.suits(n, patron) {
				continue
			}
			exchange := slices.IndexFunc(own, func(o Nest) bool {
				return o.Empty && p.isUnplanned(o) && slices.Contains(o.Voters, giver) && p.suits(o, giver)
			})
			switch {
			case keeps[giver] > 1:
				p.handOver(n, patron, keeps)
			case exchange >= 0:
				p.handOver(n, patron, keeps)
				p.handOver(own[exchange], giver, keeps)
			}
		}
	}
	idle[patron] = own
	for p.evenOut(idle, keeps, 0) {
	}
	delete(idle, patron)
}

func (p *planner) isUnplanned(n Nest) bool {
	_, planned := p.steps[n.ID]
	return !planned
}

func (p *planner) handOver(n Nest, to Node, keeps map[Node]int) {
	step := p.steps[n.ID]
	step.HandTo = to
	p.steps[n.ID] = step
	if !n.Registry {
		keeps[n.Keeper]--
		keeps[to]++
	}
}

// evenOut plans one chain of handovers, from a member that keeps many nests to
// one that keeps at least two fewer and no more than most, and reports whether it
// found any.
func (p *planner) evenOut(idle map[Node][]Nest, keeps map[Node]int, most int) bool {
	givers := slices.Clone(p.targets)
	slices.SortStableFunc(givers, func(a, b Node) int { return keeps[b] - keeps[a] })
	for _, giver := range givers {
		if keeps[giver] < 2 {
			break
		}
		reached, via := p.reach(giver, idle)
		taker := slices.MinFunc(reached, func(a, b Node) int { return keeps[a] - keeps[b] })
		if keeps[giver]-keeps[taker] < 2 || keeps[taker] > most {
			continue
		}
		for taker != giver {
			n := via[taker]
			p.handOver(n, taker, keeps)
			taker = n.Keeper
		}
		return true
	}
	return false
}

// reach returns the members to which giver can pass a nest, nearest first, and
// the nest that each would receive. Two members need not share a nest: those
// between them each take one and give one.
func (p *planner) reach(giver Node, idle map[Node][]Nest) (reached []Node, via map[Node]Nest) {
	reached, via = []Node{giver}, map[Node]Nest{giver: {}}
	for i := 0; i < len(reached); i++ {
		for _, n := range idle[reached[i]] {
			if !p.isUnplanned(n) {
				continue
			}
			for _, v := range slices.Sorted(slices.Values(n.Voters)) {
				if _, seen := via[v]; !seen && p.suits(n, v) {
					reached, via[v] = append(reached, v), n
				}
			}
		}
	}
	return reached, via
}
