package placement

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func upMembers(n, zones int) []Member {
	members := make([]Member, n)
	for i := range members {
		members[i] = Member{Node: Node(i + 1), Zone: fmt.Sprint(i % zones), Up: true}
	}
	return members
}

func founded(floor, nests int, members []Member) []Nest {
	var view []Nest
	for id, voters := range Layout(floor, nests, members) {
		view = append(view, Nest{ID: id, Keeper: voters[0], Voters: voters})
	}
	return view
}

// A world carries out plans as keepers do: a part of one nest's step at a time,
// in random order, each from a view in which the other nests may be out of date.
type world struct {
	t       *testing.T
	rnd     *rand.Rand
	floor   int
	members []Member
	nests   []Nest
	changes int
}

func (w *world) member(n Node) Member {
	if i := slices.IndexFunc(w.members, func(m Member) bool { return m.Node == n }); i >= 0 {
		return w.members[i]
	}
	return Member{Lost: true}
}

func (w *world) up(nodes []Node) int {
	return len(slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return !w.member(n).up() }))
}

func (w *world) settle() {
	w.t.Helper()
	history := [][]Nest{slices.Clone(w.nests)}
	for turn := 0; ; turn++ {
		if turn%len(w.nests) == 0 && len(PlanFloor(w.floor, w.members, w.nests)) == 0 {
			return
		}
		if turn > 200*len(w.nests) {
			w.t.Fatalf("no convergence: floor %d\n%+v\n%+v\n%+v", w.floor, w.members, w.nests, PlanFloor(w.floor, w.members, w.nests))
		}
		i := w.rnd.IntN(len(w.nests))
		view := slices.Clone(history[max(0, len(history)-1-w.rnd.IntN(len(w.nests)))])
		view[i] = w.nests[i]
		step := PlanFloor(w.floor, w.members, view)[i]
		w.checkSafe(w.nests[i], step)
		w.advance(&w.nests[i], step)
		history = append(history, slices.Clone(w.nests))
	}
}

func (w *world) advance(n *Nest, s Step) {
	switch {
	case s == Step{}:
		n.Learners = nil
		return
	case s.HandTo != 0 && s.HandTo != s.Add:
		n.Keeper = s.HandTo
	case s.Add != 0 && !slices.Contains(n.Learners, s.Add):
		n.Learners = []Node{s.Add}
	case s.HandTo != 0:
		*n = n.after(Step{Add: s.Add, HandTo: s.HandTo})
	default:
		*n = n.after(s)
	}
	w.changes++
}

func (w *world) checkSafe(n Nest, s Step) {
	w.t.Helper()
	if s == (Step{}) {
		return
	}
	after := n.after(s)
	repair := s.Remove != 0 && w.member(s.Remove).gone() || s.Remove == 0 && s.Add != 0
	for rule, broken := range map[string]bool{
		"needs a majority":          2*w.up(n.Voters) <= len(n.Voters) || 2*w.up(after.Voters) <= len(after.Voters),
		"only repairs unless whole": !repair && w.up(n.Voters) < len(n.Voters),
		"keeps the floor":           len(after.Voters) < min(len(n.Voters), w.floor),
		"stops at the floor":        len(after.Voters) > max(len(n.Voters), w.floor),
		"adds a willing outsider":   s.Add != 0 && (!w.member(s.Add).willing() || slices.Contains(n.Voters, s.Add)),
		"removes a voter":           s.Remove != 0 && !slices.Contains(n.Voters, s.Remove),
		"leaves a keeper":           !slices.Contains(after.Voters, after.Keeper) || !w.member(after.Keeper).up(),
	} {
		if broken {
			w.t.Fatalf("step %+v of %+v breaks the rule %q; members %+v", s, n, rule, w.members)
		}
	}
}

func (w *world) counts() (replicas, keeps map[Node]int) {
	replicas, keeps = map[Node]int{}, map[Node]int{}
	for _, m := range w.members {
		if m.willing() {
			replicas[m.Node], keeps[m.Node] = 0, 0
		}
	}
	for _, n := range w.nests {
		if !n.Registry {
			keeps[n.Keeper]++
			for _, v := range n.Voters {
				replicas[v]++
			}
		}
	}
	return replicas, keeps
}

func gap(counts map[Node]int) int {
	values := slices.Collect(maps.Values(counts))
	return slices.Max(values) - slices.Min(values)
}

func (w *world) zones(nodes []Node) int {
	seen := map[string]bool{}
	for _, n := range nodes {
		seen[w.member(n).Zone] = true
	}
	return len(seen)
}

// randomWorld has nests of any size on any members, each with a live keeper and majority.
func randomWorld(t *testing.T, seed uint64, trouble func(*rand.Rand, *Member)) *world {
	rnd := rand.New(rand.NewPCG(seed, 1))
	w := &world{t: t, rnd: rnd, floor: 1 + rnd.IntN(5), members: upMembers(1+rnd.IntN(9), 1+rnd.IntN(4))}
	for i := range w.members[1:] {
		trouble(rnd, &w.members[i+1])
	}
	for count := 2 + rnd.IntN(16); len(w.nests) < count; {
		n := Nest{ID: len(w.nests), Registry: len(w.nests) == 0}
		picked := rnd.Perm(len(w.members))
		size := 1 + rnd.IntN(min(len(picked), 5))
		for _, i := range picked[:size] {
			n.Voters = append(n.Voters, w.members[i].Node)
		}
		if size < len(picked) && rnd.IntN(4) == 0 {
			n.Learners = []Node{w.members[picked[size]].Node}
		}
		if n.Keeper = n.Voters[0]; w.member(n.Keeper).up() && 2*w.up(n.Voters) > size {
			w.nests = append(w.nests, n)
		}
	}
	return w
}

func TestPlansConvergeToAnEvenClusterAtTheFloor(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		w := randomWorld(t, seed, func(rnd *rand.Rand, m *Member) {
			m.Lost, m.Leaving = rnd.IntN(8) == 0, rnd.IntN(8) == 0
			m.Up = !m.Lost
		})
		willing := newPlanner(w.floor, w.members, nil).targets
		w.floor = min(w.floor, len(willing))
		w.settle()
		for _, n := range w.nests {
			if len(n.Voters) != w.floor || slices.ContainsFunc(n.Voters, func(v Node) bool { return !w.member(v).willing() }) {
				t.Fatalf("seed %d: %+v is not at floor %d on willing members", seed, n, w.floor)
			}
			if got, want := w.zones(n.Voters), min(w.floor, w.zones(willing)); got != want {
				t.Fatalf("seed %d: %+v spans %d zones, want %d", seed, n, got, want)
			}
		}
		replicas, keeps := w.counts()
		if w.zones(willing) == 1 && (gap(replicas) > 1 || gap(keeps) > 1) {
			t.Fatalf("seed %d: uneven: replicas %v, keepers %v", seed, replicas, keeps)
		}
		if len(w.nests)-1 >= len(willing) && slices.Min(slices.Collect(maps.Values(keeps))) == 0 {
			t.Fatalf("seed %d: a member keeps no nest: %v", seed, keeps)
		}
	}
}

func TestPlansAreSafeAndEndAmongSilentAndFullMembers(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		w := randomWorld(t, seed, func(rnd *rand.Rand, m *Member) {
			m.Up, m.Leaving, m.LowOnSpace = rnd.IntN(5) > 0, rnd.IntN(6) == 0, rnd.IntN(5) == 0
			m.Lost = !m.Up && rnd.IntN(2) == 0
		})
		w.settle()
		for _, n := range w.nests {
			room := slices.ContainsFunc(n.Voters, func(v Node) bool { return w.member(v).willing() })
			if w.member(n.Keeper).LowOnSpace && room && w.up(n.Voters) == len(n.Voters) {
				t.Fatalf("seed %d: %+v stays with a keeper that is low on space", seed, n)
			}
		}
	}
}

func TestEqualViewsGiveEqualPlansInAnyOrder(t *testing.T) {
	for seed := range uint64(100) {
		w := randomWorld(t, seed, func(rnd *rand.Rand, m *Member) { m.Lost = rnd.IntN(6) == 0 })
		want := PlanFloor(w.floor, w.members, w.nests)
		slices.Reverse(w.members)
		slices.Reverse(w.nests)
		for _, n := range w.nests {
			slices.Reverse(n.Voters)
		}
		if got := PlanFloor(w.floor, w.members, w.nests); !maps.Equal(got, want) {
			t.Fatalf("seed %d: %v, then %v", seed, want, got)
		}
	}
}

func TestLayoutIsAnEvenFixedPoint(t *testing.T) {
	for _, size := range []int{1, 2, 3, 5, 10, 16, 40} {
		for floor := 1; floor <= 5; floor += 2 {
			for zones := 1; zones <= 3; zones++ {
				w := world{members: upMembers(size, zones)}
				w.nests = founded(floor, 16, w.members)
				if plan := PlanFloor(floor, w.members, w.nests); len(plan) > 0 {
					t.Errorf("%d members, floor %d, %d zones: plan %v", size, floor, zones, plan)
				}
				if _, keeps := w.counts(); len(w.nests[0].Voters) != min(floor, size) || gap(keeps) > 1 {
					t.Errorf("%d members, floor %d, %d zones: %+v", size, floor, zones, w.nests)
				}
			}
		}
	}
}

func TestJoinerGetsItsShareWithLittleChurn(t *testing.T) {
	for seed := range uint64(20) {
		w := world{t: t, rnd: rand.New(rand.NewPCG(seed, 2)), floor: 3, members: upMembers(6, 1)}
		w.nests = founded(3, 16, w.members[:5])
		w.settle()
		// Eight replicas of two changes each, and the handovers.
		if replicas, keeps := w.counts(); replicas[6] != 8 || keeps[6] < 2 || w.changes > 40 {
			t.Errorf("seed %d: replicas %v and keepers %v after %d changes", seed, replicas, keeps, w.changes)
		}
	}
}

func TestRepairPartitionsTargetsAmongNeedyNests(t *testing.T) {
	members := upMembers(12, 1)
	var nests []Nest
	for id := range 27 {
		nests = append(nests, Nest{ID: id, Keeper: 1, Voters: []Node{1, 2, 3}})
	}
	members[2].Up, members[2].Lost = false, true
	incoming := map[Node]int{}
	for _, step := range PlanFloor(3, members, nests) {
		incoming[step.Add]++
	}
	if len(incoming) != 9 || gap(incoming) != 0 {
		t.Errorf("snapshots per target: %v, want 3 for each of 9", incoming)
	}
}

func TestLostVoterStaysUntilThereIsAReplacement(t *testing.T) {
	members := upMembers(2, 1)
	nests := []Nest{{Keeper: 1, Voters: []Node{1, 2, 3}}}
	if plan := PlanFloor(3, members, nests); len(plan) > 0 {
		t.Errorf("without a spare member: %v", plan)
	}
	members = append(members, Member{Node: 4, Up: true}, Member{Node: 5, Up: true})
	nests[0].Learners = []Node{5}
	if got := PlanFloor(3, members, nests)[0]; got != (Step{Add: 5, Remove: 3}) {
		t.Errorf("with a learner: %+v", got)
	}
	members[3].Up = false
	if got := PlanFloor(3, members, nests)[0]; got != (Step{Add: 4, Remove: 3}) {
		t.Errorf("with a silent learner: %+v", got)
	}
}

func TestRetargetTriesUnusedZonesWithTheBestProbability(t *testing.T) {
	members := upMembers(9, 3)
	rnd := rand.New(rand.NewPCG(1, 2))
	nest := Nest{Keeper: 1, Voters: []Node{1, 2, 3}}
	if to, ok := Retarget(3, members, nest, 1, rnd); ok {
		t.Errorf("a healthy nest was sent to %d", to)
	}
	members[2].Lost = true
	tries := map[Node]int{}
	for range 4000 {
		to, _ := Retarget(3, members, nest, 8, rnd)
		tries[to]++
	}
	if len(tries) != 3 || tries[6] < 400 || tries[9] < 400 || tries[0] < 2850 {
		t.Errorf("tries by target: %v, want about 500 each for 6 and 9", tries)
	}
}
