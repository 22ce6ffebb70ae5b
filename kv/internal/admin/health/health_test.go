package health_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/admin/health"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

func healthy() cluster.View {
	voters := []ident.Node{1, 2, 3}
	v := cluster.View{Floor: 3, Nests: []cluster.NestView{{Keeper: 1, Voters: voters}}, Registry: cluster.NestView{Keeper: 1, Voters: voters}}
	for i, name := range []string{"a", "b", "c", "d"} {
		v.Members = append(v.Members, cluster.MemberView{ID: ident.Node(i + 1), Name: name, Up: true})
	}
	return v
}

func TestEachFaultIsToldWithItsRemedyAndTheGravestFirst(t *testing.T) {
	for _, c := range []struct {
		change func(*cluster.View)
		want   []string
	}{
		{func(*cluster.View) {}, nil},
		{func(v *cluster.View) { v.Members[3].Up = false }, []string{"kv node remove d"}},
		{func(v *cluster.View) { v.Members[2].Up = false }, []string{"c is down", "restored by itself"}},
		{func(v *cluster.View) { v.Members[0].Up = false }, []string{"no keeper in nest 0", "a is down", "restored by itself"}},
		{func(v *cluster.View) { v.Members[1].Up, v.Members[2].Up = false, false }, []string{"kv recover", "b is down", "c is down"}},
		{func(v *cluster.View) { v.Registry.Voters = []ident.Node{1, 8, 9} }, []string{"no quorum in the registry"}},
		{func(v *cluster.View) { v.Registry.Voters = []ident.Node{1, 2, 9} }, []string{"not met in the registry"}},
		{func(v *cluster.View) { v.Members[2].Leaving = true }, []string{"c is leaving"}},
		{func(v *cluster.View) { v.Members[1].LowOnSpace = true }, []string{"b's disk is full"}},
		{func(v *cluster.View) {
			alone := cluster.NestView{Keeper: 1, Voters: []ident.Node{1}}
			v.Members, v.Nests[0], v.Registry = v.Members[:1], alone, alone
		}, nil},
		{func(v *cluster.View) { v.Floor = 5 }, []string{`"kv floor 4"`}},
	} {
		v := healthy()
		c.change(&v)
		got := health.Problems(v, nil)
		ok := got != nil && len(got) == len(c.want)
		for i := 0; ok && i < len(got); i++ {
			ok = strings.Contains(got[i], c.want[i])
		}
		if !ok {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	got := health.Problems(healthy(), map[ident.Node]health.Report{2: {Damaged: []ident.Nest{0, 5}}})
	if len(got) != 1 || !strings.Contains(got[0], "b has damaged data in nests 0, 5") {
		t.Errorf("got %q", got)
	}
}

func TestAdviceFitsTheState(t *testing.T) {
	v := healthy()
	v.Members = v.Members[:3]
	v.Members[0].Addr, v.Members[2].Name, v.Members[2].Up = "db1:7400", "Ada's; rm", false
	if got := health.Problems(v, nil)[0]; !strings.Contains(got, `--name 'Ada'\''s; rm' --join db1:7400`) {
		t.Errorf("with no spare member: %s", got)
	}
}

func TestMemberThatOthersStillReachIsDownOnlyUntilTheyCouldHaveNoticed(t *testing.T) {
	v := healthy()
	v.Self, v.Members[3].Up = 1, false
	reports := map[ident.Node]health.Report{1: {Reaches: []ident.Node{2, 3}}, 2: {Reaches: []ident.Node{1, 3, 4}}, 3: {Reaches: []ident.Node{1, 2}}}
	for silent, want := range map[time.Duration]string{time.Second: "d is down", time.Minute: "a and d cannot reach each other, nor can c and d."} {
		v.Members[3].Silent = silent
		if got := health.Problems(v, reports); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("after %v: %q", silent, got)
		}
	}
}

func TestSurvivesCountsMembersAndZones(t *testing.T) {
	for _, c := range []struct {
		zones    []string // Of the voters.
		down     int
		want     string
		problems int // That name a zone.
	}{
		{[]string{""}, 0, "its only member", 0},
		{[]string{"x", "y"}, 0, "one more member", 0},
		{[]string{"", "", ""}, 0, "any one member.", 0},
		{[]string{"x", "x", "x"}, 0, "but not of zone x.", 0},
		{[]string{"", "", "x"}, 0, "but not of the members that have no zone.", 1},
		{[]string{"x", "y", "z"}, 0, "or of any one zone.", 0},
		{[]string{"x", "y", "z"}, 1, "one more member", 0},
		{[]string{"x", "y", "z"}, 2, "unavailable now", 0},
		{[]string{"x", "x", "y", "y"}, 0, "but not of zone x or zone y.", 2},
		{[]string{"x", "x", "y", "y", "z"}, 0, "any 2 members at once, or of any one zone.", 0},
		{[]string{"x", "x", "y", "y", "z"}, 1, "any one member, but not of zone y.", 0},
		{[]string{"x", "y"}, 0, "nothing: ", 0},
		{[]string{"x", "x", "y"}, 0, "node: ", 1},
		{[]string{"x", "y", "z"}, 0, "zone: ", 0},
		{[]string{"eu/a", "eu/b", "eu/c"}, 0, "zone: The cluster survives the loss of any one member, or of any one zone. Losing region eu would", 0},
		{[]string{"eu/a", "eu/b", "us/a"}, 0, "zone: ", 1},
		{[]string{"eu/a", "as/a", "us/a"}, 0, "region: ", 0},
		{[]string{"eu/a", "eu/b", "us/a", "us/b", "as/a"}, 1, "zone: ", 0},
	} {
		v := cluster.View{Floor: len(c.zones), Nests: make([]cluster.NestView, 1)}
		for i, zone := range c.zones {
			v.Members = append(v.Members, cluster.MemberView{ID: ident.Node(i + 1), Zone: zone, Up: i >= c.down})
			v.Nests[0].Voters = append(v.Nests[0].Voters, ident.Node(i+1))
		}
		loss, sentence := health.Survives(v, nil)
		got, problems := string(loss)+": "+sentence, strings.Join(health.Problems(v, nil), "\n")
		if !strings.Contains(got, c.want) || strings.Count(problems, "Losing ") != c.problems {
			t.Errorf("%q with %d down: %s\n%s", c.zones, c.down, got, problems)
		}
	}
}

func TestSurvivesCountsTheFormerVotersOfANestThatIsChangingThem(t *testing.T) {
	v := cluster.View{Floor: 3, Nests: []cluster.NestView{{Voters: []ident.Node{1, 2, 3}, Outgoing: []ident.Node{1, 2, 4}, Joint: true}}}
	for i, zone := range []string{"eu/a", "us/a", "as/a", "eu/b"} {
		v.Members = append(v.Members, cluster.MemberView{ID: ident.Node(i + 1), Zone: zone, Up: true})
	}
	if loss, sentence := health.Survives(v, nil); loss != health.Zone {
		t.Errorf("with two former voters in one region it survives %s: %s", loss, sentence)
	}
	v.Members[3].Up = false
	if loss, sentence := health.Survives(v, nil); loss != health.Nothing {
		t.Errorf("with a former voter down it survives %s: %s", loss, sentence)
	}
}

func TestSurvivesCountsADamagedReplicaAsLost(t *testing.T) {
	v := cluster.View{Nests: []cluster.NestView{{Nest: 0, Voters: []ident.Node{1, 2, 3}}, {Nest: 1, Voters: []ident.Node{1, 2, 3, 4, 5}}}}
	for i, zone := range []string{"eu/a", "us/a", "as/a", "eu/b", "us/b"} {
		v.Members = append(v.Members, cluster.MemberView{ID: ident.Node(i + 1), Zone: zone, Up: true})
	}
	for _, c := range []struct {
		report health.Report
		want   health.Loss
	}{
		{health.Report{}, health.Region},
		{health.Report{Damaged: []ident.Nest{0}}, health.Nothing},
		{health.Report{DamagedAlone: []ident.Nest{0}}, health.Nothing},
		{health.Report{Damaged: []ident.Nest{1}}, health.Zone},
	} {
		if loss, sentence := health.Survives(v, map[ident.Node]health.Report{3: c.report}); loss != c.want {
			t.Errorf("with %+v it survives %s: %s", c.report, loss, sentence)
		}
	}
}
