package health_test

import (
	"strings"
	"testing"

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
		{func(v *cluster.View) { v.Members[1].Up, v.Members[2].Up = false, false }, []string{"kv recover", "b is down", "c is down", "no spare"}},
		{func(v *cluster.View) { v.Registry.Voters = []ident.Node{1, 8, 9} }, []string{"no quorum in the registry", "not met in the registry"}},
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
	got := health.Problems(healthy(), map[ident.Node][]ident.Nest{2: {0, 5}})
	if len(got) != 1 || !strings.Contains(got[0], "b has damaged data in nests 0, 5") {
		t.Errorf("got %q", got)
	}
}
