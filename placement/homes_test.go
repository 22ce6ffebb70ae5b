package placement

import (
	"slices"
	"testing"
)

const allHashes = 1 << 32

// A growingCluster carries out every plan at once.
type growingCluster struct {
	floor     int
	members   []Member
	homes     []Home
	handovers int
	moved     uint64
}

func newGrowingCluster(floor, members, homes int) *growingCluster {
	c := &growingCluster{floor: floor}
	for range members {
		c.members = append(c.members, Member{Node: Node(len(c.members) + 1), Up: true})
	}
	for i, voters := range Layout(floor, homes, c.members) {
		share := Interval{uint64(i) * allHashes / uint64(homes), uint64(i+1) * allHashes / uint64(homes)}
		c.homes = append(c.homes, Home{Nest{ID: i, Keeper: voters[0], Voters: voters}, []Interval{share}})
	}
	return c
}

func (c *growingCluster) nests() (nests []Nest) {
	for _, h := range c.homes {
		nests = append(nests, h.Nest)
	}
	return nests
}

func (c *growingCluster) join() {
	c.members = append(c.members, Member{Node: Node(len(c.members) + 1), Up: true})
	for changed := true; changed; {
		steps := PlanFloor(c.floor, c.members, c.nests())
		for id, step := range steps {
			c.homes[id].Nest = c.homes[id].after(step)
		}
		founder := PlanNests(c.floor, c.members, c.nests(), nil).Founder
		if founder != 0 {
			c.homes = append(c.homes, Home{Nest: Nest{ID: len(c.homes), Keeper: founder, Voters: []Node{founder}}})
		}
		changed = len(steps) > 0 || founder != 0
	}
	for h, ok := NextHandover(c.floor, c.members, c.homes, nil); ok; h, ok = NextHandover(c.floor, c.members, c.homes, nil) {
		from := &c.homes[h.From].Share
		i := slices.IndexFunc(*from, func(i Interval) bool { return i.Start <= h.Hashes.Start && i.End == h.Hashes.End })
		if (*from)[i].End = h.Hashes.Start; (*from)[i].size() == 0 {
			*from = slices.Delete(*from, i, i+1)
		}
		c.homes[h.To].Share = append(c.homes[h.To].Share, h.Hashes)
		c.handovers, c.moved = c.handovers+1, c.moved+h.Hashes.size()
	}
}

func TestGrowthKeepsMembersEvenAndMovesLittle(t *testing.T) {
	for _, founded := range []struct{ members, homes int }{{1, 1}, {3, 16}} {
		c, needed := newGrowingCluster(3, founded.members, founded.homes), 0.0
		for len(c.members) < 100 {
			c.join()
			n := len(c.members)
			if n <= c.floor && c.handovers > 0 {
				t.Fatalf("%d members, which all store everything, handed over homes", n)
			}
			if len(c.homes) != max(n, founded.homes) {
				t.Fatalf("%d members have %d nests", n, len(c.homes))
			}
			stores, keeps := map[Node]uint64{}, map[Node]int{}
			for _, h := range c.homes {
				keeps[h.Keeper]++
				for _, v := range h.Voters {
					for _, i := range h.Share {
						stores[v] += i.size()
					}
				}
			}
			for _, m := range c.members {
				if ratio := float64(stores[m.Node]) * float64(n) / allHashes / float64(min(n, c.floor)); keeps[m.Node] == 0 || ratio > 1.5 {
					t.Fatalf("of %d members, one keeps %d nests and stores %.2f times the mean", n, keeps[m.Node], ratio)
				}
			}
			if left := HashesToHandOver(c.floor, c.members, c.homes, nil); left != 0 {
				t.Fatalf("%d members are even, and %d hashes are said to be left", n, left)
			}
			if n > founded.homes {
				needed += 1 / float64(n)
			}
		}
		intervals := 0
		for _, h := range c.homes {
			intervals += len(h.Share)
		}
		moved := float64(c.moved) / allHashes
		t.Logf("%+v: %d handovers moved each key %.2f times, where exact shares need %.2f; %d intervals", founded, c.handovers, moved, needed, intervals)
		if moved > 1.3*needed || c.handovers > 8*len(c.members) || intervals > 6*len(c.members) {
			t.Error("that is too much")
		}
	}
}

func TestHandoversAreBoundedAndNeedSoundNests(t *testing.T) {
	c := newGrowingCluster(3, 20, 20)
	for i := range 10 {
		c.homes[i].Share, c.homes[10+i].Share = append(c.homes[i].Share, c.homes[10+i].Share...), nil
	}
	var underWay []Handover
	nests := map[int]bool{}
	for h, ok := NextHandover(3, c.members, c.homes, nil); ok; h, ok = NextHandover(3, c.members, c.homes, underWay) {
		underWay, nests[h.From], nests[h.To] = append(underWay, h), true, true
	}
	if len(underWay) != maxHandovers || len(nests) != 2*maxHandovers {
		t.Errorf("under way at once: %v", underWay)
	}
	if left := float64(HashesToHandOver(3, c.members, c.homes, underWay)) / allHashes; left < 0.49 || left > 0.51 {
		t.Errorf("half of the hashes are to move, not %.2f", left)
	}

	c = newGrowingCluster(3, 5, 2)
	c.homes[0].Share, c.homes[1].Share = []Interval{{0, allHashes}}, nil
	for _, spoil := range []func(*Member){func(m *Member) { m.Up = false }, func(m *Member) { m.LowOnSpace = true }} {
		members := slices.Clone(c.members)
		spoil(&members[c.homes[1].Voters[1]-1])
		if h, ok := NextHandover(3, members, c.homes, nil); ok {
			t.Errorf("%+v begins among %+v", h, members)
		}
	}
}

func TestPlanNests(t *testing.T) {
	up := func(n Node) Member { return Member{Node: n, Up: true} }
	open := []Nest{{ID: 0, Keeper: 1, Voters: []Node{1, 2, 3}}, {ID: 9, Keeper: 1, Voters: []Node{1, 2, 3}, Registry: true}}
	begun := []NewNest{{Nest{ID: 1, Keeper: 2, Voters: []Node{2}}, 2}}
	for _, tc := range []struct {
		name    string
		members []Member
		making  []NewNest
		founder Node
		abandon []int
	}{
		{"a lone member", []Member{up(1)}, nil, 0, nil},
		{"fewer members than the floor", []Member{up(1), up(2)}, nil, 2, nil},
		{"one is being made", []Member{up(1), up(2), up(3)}, begun, 3, nil},
		{"the floor is out of reach", []Member{up(1), up(2), {Node: 3}}, nil, 0, nil},
		{"the founder is down", []Member{up(1), {Node: 2}, up(3)}, begun, 0, nil},
		{"the founder is lost", []Member{up(1), {Node: 2, Lost: true}, up(3)}, begun, 0, []int{1}},
		{"the founder has left", []Member{up(1), up(3)}, []NewNest{{Nest{ID: 1}, 7}}, 0, []int{1}},
		{"a learner is lost", []Member{up(1), up(2), {Node: 3, Lost: true}}, []NewNest{{Nest{ID: 1, Keeper: 2, Voters: []Node{2}, Learners: []Node{3}}, 2}}, 0, nil},
	} {
		if plan := PlanNests(3, tc.members, open, tc.making); plan.Founder != tc.founder || !slices.Equal(plan.Abandon, tc.abandon) {
			t.Errorf("%s: %+v", tc.name, plan)
		}
	}
}
