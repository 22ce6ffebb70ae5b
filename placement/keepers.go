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
			return rank{first(p.members[v].mayKeep()), first(!p.members[v].Leaving), keeps[v]}
		})
		switch {
		case step.Remove == n.Keeper:
			p.handOver(n, cmp.Or(heir, step.Add), keeps)
		case busy:
		case !p.members[n.Keeper].mayKeep() && p.members[heir].mayKeep():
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
	p.giveBack(idle, keeps)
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

// gather hands the patron the idle nests in which it votes, and takes its own out of
// idle. Every other member still gets one nest, since cells can move only to a keeper.
func (p *planner) gather(patron Node, idle map[Node][]Nest, keeps map[Node]int) {
	// A spare nest goes to a member without any first. It may be on its way there from
	// the patron, and would otherwise bounce until that member is ready.
	own := idle[patron]
	delete(idle, patron)
	for p.evenOut(idle, keeps, 0) {
	}
	for _, giver := range p.targets {
		for _, n := range idle[giver] {
			if _, planned := p.steps[n.ID]; !planned && keeps[giver] > 1 && slices.Contains(n.Voters, patron) {
				p.handOver(n, patron, keeps)
			}
		}
	}
	idle[patron] = own
	for p.evenOut(idle, keeps, 0) {
	}
	delete(idle, patron)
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

// giveBack returns nests to their lenders, as far as that evens out the
// keepers. The cells that such a member had drawn are still in those nests.
func (p *planner) giveBack(idle map[Node][]Nest, keeps map[Node]int) {
	for _, giver := range p.targets {
		for _, n := range idle[giver] {
			_, planned := p.steps[n.ID]
			if !planned && slices.Contains(n.Voters, n.Lender) && p.members[n.Lender].mayKeep() && keeps[giver]-keeps[n.Lender] >= 2 {
				p.handOver(n, n.Lender, keeps)
			}
		}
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
			if _, planned := p.steps[n.ID]; planned {
				continue
			}
			for _, v := range slices.Sorted(slices.Values(n.Voters)) {
				if _, seen := via[v]; !seen && p.members[v].mayKeep() {
					reached, via[v] = append(reached, v), n
				}
			}
		}
	}
	return reached, via
}
