package placement

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// A Member is a node that can hold floor copies, as the planner sees it.
type Member struct {
	Node       Node
	Zone       string // Members without one share the zone "". See [RegionOf].
	Up         bool   // Heard from lately.
	Lost       bool   // Silent for so long that it is to be replaced.
	Leaving    bool
	LowOnSpace bool
	Starved    bool // As its [Starvation] says.
	Patron     bool // As its [Patronage] says. It counts only if no other member is one.
}

func (m Member) up() bool { return m.Up && !m.Lost }

// gone reports whether the member is to be replaced without waiting for it.
func (m Member) gone() bool { return m.Lost || m.Leaving && !m.Up }

// willing reports whether the member may be given a replica.
func (m Member) willing() bool { return m.up() && !m.Leaving && !m.LowOnSpace }

// mayKeep reports whether the member may be given a nest to keep.
func (m Member) mayKeep() bool { return m.willing() && !m.Starved }

// A Nest is a Raft group, as the planner sees it. A voter that is not among the
// members counts as lost.
type Nest struct {
	ID               int
	Keeper           Node // Zero if unknown.
	Voters, Learners []Node
	Registry         bool // Repaired like any nest, but not counted when spreading.
	Empty            bool // It is home to no key, and holds only cells that have moved there.
	// A nest that is Pinned has its voters and its keeper in Region, as far as the members
	// there allow. Any other has its voters as far apart as can be.
	Pinned bool
	Region string
}

// A Step is the next change to one nest. The zero Step changes nothing.
//
// Add with Remove replaces a voter; Add alone grows the nest; Remove alone
// shrinks one that is above the floor. When Remove is the keeper, HandTo names
// its successor, which is Add if there is no other voter. HandTo alone spreads
// keepers, takes a home to the patron, brings a nest back to its region, or flees a full disk
// or a starved member. A learner other than Add is not wanted.
type Step struct{ Add, Remove, HandTo Node }

// PlanFloor returns the next step of each nest that needs one, by nest ID.
//
// Every keeper plans from its own view and carries out the step of its own nest.
// Equal views give equal plans, in whatever order their slices are. Nests are
// planned by rank, each as if the steps before it were done, so steps that run
// together do not pile onto one member.
//
// A nest gets no step unless a majority of its voters is up. Unless all are up,
// it gets only repairs: replacing a voter that is gone, or growing to the floor.
func PlanFloor(floor int, members []Member, nests []Nest) map[int]Step {
	p := newPlanner(floor, members, nests)
	for _, stage := range []func(Nest) Step{p.resume, p.repair, p.shrink, p.spread} {
		for _, n := range p.nests {
			if _, planned := p.steps[n.ID]; !planned && 2*p.upVoters(n) > len(n.Voters) {
				p.record(n, stage(n))
			}
		}
	}
	p.planKeepers()
	return p.steps
}

// Layout returns the voters of each nest of a new cluster, keeper first. While
// all the members are up, PlanFloor leaves it as it is.
func Layout(floor, nests int, members []Member) [][]Node {
	members = slices.Clone(members)
	for i := range members {
		members[i].Up = true
	}
	founders := newPlanner(floor, members, nil).targets
	layout := make([][]Node, nests)
	if len(founders) == 0 {
		return layout
	}
	view := make([]Nest, nests)
	for i := range view {
		keeper := founders[i%len(founders)]
		view[i] = Nest{ID: i, Keeper: keeper, Voters: []Node{keeper}}
	}
	// Every whole plan adds voters, places them better, or evens out replicas or keepers, so this ends.
	for plan := PlanFloor(floor, members, view); len(plan) > 0; plan = PlanFloor(floor, members, view) {
		for id, step := range plan {
			view[id] = view[id].after(step)
		}
	}
	for i, n := range view {
		layout[i] = append([]Node{n.Keeper}, without(n.Voters, n.Keeper)...)
	}
	return layout
}

// Retarget is for a keeper whose snapshot was turned away, while needy nests in
// all are looking for a target. With probability α* it returns a random one of
// the eligible targets; otherwise the keeper should sit this round out. It never
// redirects a step that only spreads replicas, which another target would not serve.
func Retarget(floor int, members []Member, nest Nest, needy int, rnd *rand.Rand) (Node, bool) {
	p := newPlanner(floor, members, []Nest{nest})
	step := p.repair(nest)
	if step.Add == 0 {
		return 0, false
	}
	staying := without(nest.Voters, step.Remove)
	best := p.crowding(nest, staying, step.Add)
	targets := slices.DeleteFunc(p.candidates(nest), func(t Node) bool { return p.crowding(nest, staying, t) != best })
	if rnd.Float64() >= (Access{Users: max(needy, 1), Resources: len(targets)}).BestProbability() {
		return 0, false
	}
	return targets[rnd.IntN(len(targets))], true
}

// after returns the nest as it is once a step is done.
func (n Nest) after(s Step) Nest {
	n.Voters, n.Learners = without(n.Voters, s.Remove), nil
	if s.Add != 0 {
		n.Voters = append(n.Voters, s.Add)
	}
	n.Keeper = cmp.Or(s.HandTo, n.Keeper)
	return n
}

func without(nodes []Node, node Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n == node })
}
