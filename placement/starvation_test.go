package placement

import (
	"math/rand/v2"
	"testing"
	"time"
)

// starvedSpells runs three members for an hour, and counts how often each becomes starved.
func starvedSpells(late func(member int, now time.Duration, starved bool) time.Duration) (spells [3]int) {
	var members [3]Starvation
	var lags [3]time.Duration
	var starved [3]bool
	for now := time.Duration(0); now < time.Hour; now += LagInterval {
		for i := range members {
			was := starved[i]
			lags[i], starved[i] = members[i].Observe(now, late(i, now, was), []time.Duration{lags[(i+1)%3], lags[(i+2)%3]})
			if starved[i] && !was {
				spells[i]++
			}
		}
	}
	return spells
}

func TestOnlyAMemberThatIsMuchLaterThanTheOthersIsStarved(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	around := func(mean time.Duration) time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
	firstOnly := func(member int, applies bool, late time.Duration) time.Duration {
		if member == 0 && applies {
			return late
		}
		return around(time.Millisecond)
	}
	for name, c := range map[string]struct {
		late func(member int, now time.Duration, starved bool) time.Duration
		want [3]int
	}{
		"all alike": {func(int, time.Duration, bool) time.Duration { return around(200 * time.Millisecond) }, [3]int{}},
		"one":       {func(m int, _ time.Duration, _ bool) time.Duration { return firstOnly(m, true, 90*time.Millisecond) }, [3]int{1}},
		"one that pauses": {func(m int, now time.Duration, _ bool) time.Duration {
			return firstOnly(m, now%time.Minute < time.Second, 5*time.Second)
		}, [3]int{}},
		// It rests for 1, 2, 4, 8, 16 and 32 minutes.
		"one that is late only with nests": {func(m int, _ time.Duration, starved bool) time.Duration {
			return firstOnly(m, !starved, 90*time.Millisecond)
		}, [3]int{6}},
	} {
		if got := starvedSpells(c.late); got != c.want {
			t.Errorf("%s: the members were starved %v times, want %v", name, got, c.want)
		}
	}
}

func TestStarvedMemberKeepsNoNestButItsReplicas(t *testing.T) {
	members := upMembers(3, 1)
	nests := founded(3, 6, members)
	members[0].Starved, members[0].Patron = true, true
	for range 3 {
		for id, step := range PlanFloor(3, members, nests) {
			if step.Add != 0 || step.Remove != 0 || step.HandTo == members[0].Node {
				t.Fatalf("nest %d has the step %+v", id, step)
			}
			nests[id] = nests[id].after(step)
		}
	}
	for _, n := range nests {
		if n.Keeper == members[0].Node && !n.Registry {
			t.Errorf("it still keeps nest %d", n.ID)
		}
	}
	for i := range members {
		members[i].Starved = true
	}
	if plan := PlanFloor(3, members, nests); len(plan) > 0 {
		t.Errorf("with all members starved, the plan is %+v", plan)
	}
}
