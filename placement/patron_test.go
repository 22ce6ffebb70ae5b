package placement

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const patronRound = 250 * time.Millisecond

// turnAfter repeats some rounds for up to an hour, and returns how long it took until
// p changed its mind, or zero.
func turnAfter(p *Patronage, rounds ...Traffic) time.Duration {
	was := p.claimed
	for i := range int(time.Hour / patronRound) {
		if p.Round(rounds[i%len(rounds)], patronRound) != was {
			return time.Duration(i+1) * patronRound
		}
	}
	return 0
}

var (
	soleWriter = Traffic{Writes: 3000, Remote: 2000}
	idleMember = Traffic{Others: 2000}
)

func TestOnlyALastingAndLopsidedDemandMakesAPatron(t *testing.T) {
	for name, c := range map[string]struct {
		rounds []Traffic
		want   time.Duration
	}{
		"a sole writer":                  {[]Traffic{soleWriter}, time.Second},
		"one that pauses":                {[]Traffic{{}, soleWriter}, 2 * time.Second},
		"a slow one":                     {[]Traffic{{Writes: 3, Remote: 2}}, 125 * time.Second},
		"one with a few rivals":          {[]Traffic{{Writes: 3000, Remote: 2000, Others: 200}}, time.Second},
		"one with more":                  {[]Traffic{{Writes: 3000, Remote: 2000, Others: 250}}, 0},
		"one whose cells have all moved": {[]Traffic{{Writes: 3000}}, 0},
		"bursts among others' calls":     {[]Traffic{{Writes: 1e6, Remote: 1e6}, {Others: 1}}, 0},
		"nobody":                         {[]Traffic{{}}, 0},
	} {
		if got := turnAfter(new(Patronage), c.rounds...); got != c.want {
			t.Errorf("%s: the patron after %v, want %v", name, got, c.want)
		}
	}
	if new(Patronage).Round(soleWriter, time.Minute) {
		t.Error("one round made a patron")
	}
}

func TestAPatronStaysUntilOthersHaveAThirdOfTheCalls(t *testing.T) {
	for name, c := range map[string]struct {
		round Traffic
		want  time.Duration
	}{
		"nobody calls":    {Traffic{}, 0},
		"others call":     {Traffic{Writes: 3000, Others: 1500}, 0},
		"others call on":  {Traffic{Writes: 3000, Others: 2000}, time.Second},
		"a trickle alone": {Traffic{Others: 1}, 125 * time.Second},
	} {
		if got := turnAfter(&Patronage{claimed: true}, c.round); got != c.want {
			t.Errorf("%s: it gave up after %v, want %v", name, got, c.want)
		}
	}
}

func TestAPatronWithATrickleGivesWayToAnotherMembersBatches(t *testing.T) {
	trickle := Traffic{Writes: 3}
	if got := turnAfter(&Patronage{claimed: true}, Traffic{Writes: 3, Others: 1000}, trickle, trickle, trickle); got != time.Second {
		t.Errorf("it gave up after %v", got)
	}
}

func TestEachEndedClaimSlowsTheNextUntilItIsForgotten(t *testing.T) {
	var p Patronage
	for _, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second} {
		if got := turnAfter(&p, soleWriter); got > want || got < want*9/10 || turnAfter(&p, idleMember) != time.Second {
			t.Fatalf("a claim took %v, want %v", got, want)
		}
	}
	turnAfter(&p, Traffic{})
	if got := turnAfter(&p, soleWriter); got != time.Second {
		t.Errorf("after a quiet hour a claim took %v", got)
	}
}

func TestAPatronGetsEveryNestThatOthersCanSpare(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		w := randomWorld(t, seed, func(*rand.Rand, *Member) {})
		w.floor = min(w.floor, len(w.members))
		patron := &w.members[w.rnd.IntN(len(w.members))]
		patron.Patron = true
		w.settle()
		_, keeps := w.counts()
		for _, n := range w.nests {
			if !n.Registry && n.Keeper != patron.Node && keeps[n.Keeper] > 1 && slices.Contains(n.Voters, patron.Node) {
				t.Fatalf("seed %d: %+v is not with the patron %d: %v", seed, n, patron.Node, keeps)
			}
		}
		if len(w.nests)-1 >= len(w.members) && slices.Min(slices.Collect(maps.Values(keeps))) == 0 {
			t.Fatalf("seed %d: a member keeps no nest: %v", seed, keeps)
		}
	}
}

func TestThePatronGetsTheOnlyHomeInExchangeForItsEmptyNest(t *testing.T) {
	for seed := range uint64(30) {
		w := world{t: t, rnd: rand.New(rand.NewPCG(seed, 3)), floor: 3, members: upMembers(3, 1)}
		w.nests = founded(3, 3, w.members)
		w.nests[1].Empty, w.nests[2].Empty = true, true
		for range 3 {
			patron := &w.members[w.rnd.IntN(3)]
			for _, patron.Patron = range []bool{true, false} {
				w.settle()
				if _, keeps := w.counts(); w.nests[0].Keeper != patron.Node || gap(keeps) > 0 {
					t.Fatalf("seed %d: the patron is %d, and the nests are %+v", seed, patron.Node, w.nests)
				}
			}
		}
	}
}

func TestAPatronThatIsContestedOrUnwillingGetsNothing(t *testing.T) {
	for name, change := range map[string]func([]Member){
		"contested":    func(m []Member) { m[1].Patron = true },
		"leaving":      func(m []Member) { m[0].Leaving = true },
		"low on space": func(m []Member) { m[0].LowOnSpace = true },
		"down":         func(m []Member) { m[0].Up = false },
	} {
		members := upMembers(3, 1)
		nests := founded(3, 16, members)
		members[0].Patron = true
		change(members)
		for id, step := range PlanFloor(3, members, nests) {
			if nests[id].Keeper != members[0].Node || name == "contested" {
				t.Errorf("%s: nest %d gets %+v", name, id, step)
			}
		}
	}
}

func TestKeepersAreNotEvenedOutWhileANestChangesHands(t *testing.T) {
	members := upMembers(3, 1)
	nests := founded(3, 16, members)
	for i := range nests {
		if nests[i].Keeper == 3 {
			nests[i].Keeper = 0
		}
	}
	if plan := PlanFloor(3, members, nests); len(plan) > 0 {
		t.Errorf("the plan is %v", plan)
	}
}

func TestNestsDoNotBounceWhileAMemberIsNotReadyForItsOnlyOne(t *testing.T) {
	t.Parallel()
	const size = 7
	start := founded(3, 16, upMembers(size, 1))
	for pair := range size * size {
		members := upMembers(size, 1)
		nests, late := slices.Clone(start), members[pair/size].Node
		members[pair%size].Patron = true
		settles := func(unready Node) bool {
			for range 30 {
				plan := PlanFloor(3, members, nests)
				maps.DeleteFunc(plan, func(_ int, s Step) bool { return s.HandTo == unready })
				if len(plan) == 0 {
					return true
				}
				for id, step := range plan {
					nests[id] = nests[id].after(step)
				}
			}
			return false
		}
		settles(0)
		for i, n := range nests {
			if n.Keeper == late {
				nests[i].Keeper = without(n.Voters, late)[0]
			}
		}
		if !settles(late) {
			t.Errorf("patron %d, with %d not ready: %v", pair%size+1, late, PlanFloor(3, members, nests))
		}
	}
}
