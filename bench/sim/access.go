package sim

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/pogokv/pogokv/placement"
)

// checkAccess sets the formulas of randomized access beside the mean of many plays.
func checkAccess(ctx context.Context, o Options) ([]AccessRow, error) {
	rnd := o.random()
	var rows []AccessRow
	for _, a := range []placement.Access{
		{Users: 4, Resources: 8}, {Users: 20, Resources: 10}, {Users: 20, Resources: 10, Beta: 1}, {Users: 12, Resources: 4, Beta: 3},
	} {
		gain, err := meanOf(ctx, o.Trials, func() float64 { return play(a, rnd) })
		if err != nil {
			return nil, err
		}
		rows = append(rows, AccessRow{
			Users: a.Users, Resources: a.Resources, Beta: a.Beta, Probability: a.BestProbability(),
			Gain: a.BestGain(), Simulated: gain, BestUsers: a.BestUsers(), Limit: a.LimitGain(),
		})
	}
	return rows, nil
}

func play(a placement.Access, rnd *rand.Rand) (gain float64) {
	tries := make([]int, a.Resources)
	for range a.Users {
		if rnd.Float64() < a.BestProbability() {
			tries[rnd.IntN(a.Resources)]++
		}
	}
	for _, users := range tries {
		if users == 1 {
			gain++
		} else if users > 1 {
			gain -= a.Beta
		}
	}
	return gain
}

func meanOf(ctx context.Context, trials int, trial func() float64) (float64, error) {
	total := 0.0
	for range trials {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		total += trial()
	}
	return total / float64(trials), nil
}

// A repair is a cluster whose nests all had the same three voters, of which one
// is lost. Every other member is an empty target.
type repair struct {
	members []placement.Member
	nests   []placement.Nest
}

const repairFloor = 3

func newRepair(needy, targets int) repair {
	var r repair
	for i := range repairFloor + targets {
		r.members = append(r.members, placement.Member{Node: idOf(i), Up: i > 0, Lost: i == 0})
	}
	for id := range needy {
		r.nests = append(r.nests, placement.Nest{ID: id, Keeper: 2, Voters: []placement.Node{1, 2, 3}})
	}
	return r
}

// A chooser is shown the cluster at the start of a round, and returns how each
// needy nest picks its target in that round; zero sits the round out.
type chooser func(r repair, needy int) func(placement.Nest) placement.Node

// rounds returns how long the repair takes if a target accepts one snapshot a round.
func (r repair) rounds(choose chooser) (rounds float64) {
	r.nests = slices.Clone(r.nests)
	for needy := len(r.nests); needy > 0; rounds++ {
		pick := choose(r, needy)
		busy := make(map[placement.Node]bool)
		for i, n := range r.nests {
			if n.Voters[0] != r.members[0].Node {
				continue
			}
			if target := pick(n); target != 0 && !busy[target] {
				busy[target] = true
				r.nests[i].Voters = append([]placement.Node{target}, n.Voters[1:]...)
				needy--
			}
		}
	}
	return rounds
}

func byEmptiest(r repair, _ int) func(placement.Nest) placement.Node {
	replicas := make(map[placement.Node]int)
	for _, n := range r.nests {
		replicas[n.Voters[0]]++
	}
	emptiest := slices.MinFunc(r.members[repairFloor:], func(a, b placement.Member) int { return replicas[a.Node] - replicas[b.Node] })
	return func(placement.Nest) placement.Node { return emptiest.Node }
}

func byPartition(r repair, _ int) func(placement.Nest) placement.Node {
	plan := placement.PlanFloor(repairFloor, r.members, r.nests)
	return func(n placement.Nest) placement.Node { return plan[n.ID].Add }
}

func byChance(rnd *rand.Rand) chooser {
	return func(r repair, needy int) func(placement.Nest) placement.Node {
		return func(n placement.Nest) placement.Node {
			target, _ := placement.Retarget(repairFloor, r.members, n, needy, rnd)
			return target
		}
	}
}

func compareRepair(ctx context.Context, o Options) ([]RepairRow, error) {
	random := byChance(o.random())
	var rows []RepairRow
	for _, size := range []struct{ needy, targets int }{{4, 2}, {10, 7}, {27, 9}} {
		r := newRepair(size.needy, size.targets)
		// A whole repair is some hundred plays.
		chance, err := meanOf(ctx, max(o.Trials/100, 1), func() float64 { return r.rounds(random) })
		if err != nil {
			return nil, err
		}
		rows = append(rows, RepairRow{
			Transfers: size.needy, Targets: size.targets,
			Emptiest: r.rounds(byEmptiest), Random: chance, Partition: r.rounds(byPartition),
		})
	}
	return rows, nil
}
