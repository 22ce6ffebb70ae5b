package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func membersIn(zones ...string) (members []Member) {
	for i, zone := range zones {
		members = append(members, Member{Node: Node(i + 1), Zone: zone, Up: true})
	}
	return members
}

// pin carries out NextPin and PlanFloor until neither has more to do.
func (w *world) pin() {
	w.t.Helper()
	for range 200 {
		w.settle()
		id, region, ok := NextPin(w.members, w.nests)
		if !ok {
			return
		}
		w.nests[id].Pinned, w.nests[id].Region = true, region
	}
	w.t.Fatalf("nests change region for ever: %+v", w.nests)
}

// most returns how many of the nodes the fullest place has.
func (w *world) most(nodes []Node, place func(zone string) string) (most int) {
	counts := map[string]int{}
	for _, n := range nodes {
		counts[place(w.member(n).Zone)]++
		most = max(most, counts[place(w.member(n).Zone)])
	}
	return most
}

func TestNestsMeetEachGoalWhereverTheMembersAllow(t *testing.T) {
	t.Parallel()
	zoneOf := func(zone string) string { return zone }
	for seed := range uint64(8) {
		rnd := rand.New(rand.NewPCG(seed, 3))
		floor, zonesIn := 3+2*rnd.IntN(2), map[string]int{}
		var zones []string
		for _, region := range []string{"a", "b", "c"} {
			zonesIn[region] = 1 + rnd.IntN(3)
			for i := range 2 * zonesIn[region] {
				zones = append(zones, fmt.Sprint(region, "/", i/2))
			}
		}
		w := &world{t: t, rnd: rnd, floor: floor, members: membersIn(zones...)}
		w.nests = founded(floor, len(zones), w.members)
		w.pin()
		for _, n := range w.nests {
			inRegion := len(slices.DeleteFunc(slices.Clone(n.Voters), func(v Node) bool { return !n.allows(w.member(v).Zone) }))
			if want := min(floor, zonesIn[n.Region]*(floor/2)); inRegion != want || !n.allows(w.member(n.Keeper).Zone) || w.most(n.Voters, zoneOf) > floor/2 {
				t.Fatalf("seed %d: %+v does not have %d voters and its keeper in its region, with no zone vital; zones %q", seed, n, want, zones)
			}
		}
		if _, keeps := w.counts(); gap(keeps) != 0 || Misplaced(floor, w.members, w.nests) != 0 {
			t.Fatalf("seed %d: keepers %v, and %d nests misplaced", seed, keeps, Misplaced(floor, w.members, w.nests))
		}
		for i := range w.nests {
			w.nests[i].Pinned, w.nests[i].Region = false, ""
		}
		w.settle()
		for _, n := range w.nests {
			if w.most(n.Voters, RegionOf) > floor/2 {
				t.Fatalf("seed %d: %+v would not survive a region; zones %q", seed, n, zones)
			}
		}
	}
}

func TestElectingABorrowedVoterDoesNotRelocateANest(t *testing.T) {
	members := membersIn("a/1", "a/2", "b/1", "b/2", "b/3")
	nests := []Nest{{Keeper: 3, Voters: []Node{1, 2, 3}, Pinned: true, Region: "a"}}
	if got := PlanFloor(3, members, nests)[0]; got != (Step{HandTo: 1}) || Misplaced(3, members, nests) != 1 {
		t.Errorf("the step is %+v, with %d misplaced", got, Misplaced(3, members, nests))
	}
}

func TestNestsFollowRegionsThatComeAndGoButNotThoseThatAreDown(t *testing.T) {
	w := &world{t: t, rnd: rand.New(rand.NewPCG(1, 4)), floor: 3, members: membersIn("a/1", "a/2", "a/3")}
	w.nests = founded(3, 6, w.members)
	w.pin()
	want := func(inA int) {
		t.Helper()
		w.pin()
		if got := len(slices.DeleteFunc(slices.Clone(w.nests), func(n Nest) bool { return n.Region != "a" })); got != inA {
			t.Fatalf("region a has %d nests, want %d", got, inA)
		}
	}
	w.members = membersIn("a/1", "a/2", "a/3", "b/1", "b/2", "b/3")
	want(3)
	for i := range 3 {
		w.members[i].Up, w.members[i].Lost = false, true
	}
	want(3)
	for i := range 3 {
		w.members[i].Up, w.members[i].Lost, w.members[i].Leaving = true, false, true
	}
	want(0)
}

// threeRegions has the keeper and nodes 2 and 3 in one region, 4 to 6 in another, and 7 in a third.
func threeRegions(between time.Duration) Sites {
	return NewSites(keeper, "a/1", []Distance{
		{2, "a/2", time.Millisecond}, {3, "a/3", time.Millisecond}, {4, "b/1", between}, {5, "b/2", between}, {6, "b/3", between}, {7, "c/1", between},
	})
}

func TestACellGoesToTheRegionThatWritesItAndNotWithinOne(t *testing.T) {
	const far, near = 100 * time.Millisecond, 2 * time.Millisecond
	for _, c := range []struct {
		between time.Duration
		writers []Node
		want    Node
	}{
		{far, []Node{4, 5, 5, 6, keeper}, 5},
		{far, []Node{keeper, 4, 5, 6}, 6},
		{near, []Node{keeper, 4, 5, 6}, 0}, // The names of regions count for nothing by themselves.
		{far, []Node{2}, 0},
		{near, []Node{2}, 2},
		{far, []Node{2, 7, 3, 7}, 0},
	} {
		l := NewLedger(0)
		l.Sites = threeRegions(c.between)
		var to Node
		for i := 0; i < 64 && to == 0; i++ {
			writer := c.writers[i%len(c.writers)]
			l.Write(0, "k", writer, writer, keeper)
			if ants := l.Swarm(0, keeper, noHolders); len(ants) > 0 {
				to = ants[0].To
			}
		}
		if to != c.want {
			t.Errorf("written by %v, with regions %v apart, the cell goes to %d, want %d", c.writers, c.between, to, c.want)
		}
	}
}

func TestCopiesBesideTheKeeperDoNotCheapenADistantOne(t *testing.T) {
	sites, holders := threeRegions(time.Second), func() []Node { return []Node{2, 3, 7} }
	if distant, beside := sites.Sharers(4, 3, holders), sites.Sharers(2, 3, holders); distant != 1 || beside != 3 {
		t.Errorf("a distant reader shares with %d, and one beside the keeper with %d", distant, beside)
	}
}
