package floor

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

func id(n ident.Node) replica.ID { return replica.ID(n<<24 | 1) }

// A scene is a nest kept by node 1, with voters 1 to 3, among five members.
type scene struct {
	s replica.GroupStatus
	v View
}

func newScene() *scene {
	sc := &scene{
		s: replica.GroupStatus{Self: id(1), Leader: 1, CaughtUp: true, Peers: map[replica.ID]replica.PeerStatus{}},
		v: View{Floor: 3, Members: map[ident.Node]Member{}},
	}
	sc.s.Config.Voters = []replica.ID{id(1), id(2), id(3)}
	for n := ident.Node(1); n <= 5; n++ {
		sc.v.Members[n] = Member{Up: true, For: time.Minute}
		sc.s.Peers[id(n)] = replica.PeerStatus{CaughtUp: true}
	}
	return sc
}

func learner(sc *scene) { sc.s.Config.Learners = []replica.ID{id(4)} }

func TestNextAction(t *testing.T) {
	replace := placement.Step{Add: 4, Remove: 3}
	for name, tc := range map[string]struct {
		step  placement.Step
		setup func(*scene)
		want  action
	}{
		"a replacement starts as a learner":         {replace, func(*scene) {}, action{addLearner: 4}},
		"and is swapped in one change":              {replace, learner, action{promote: id(4), remove: id(3)}},
		"but not before it has caught up":           {replace, func(sc *scene) { learner(sc); delete(sc.s.Peers, id(4)) }, action{}},
		"nor while joint":                           {replace, func(sc *scene) { sc.s.Config.Outgoing = sc.s.Config.Voters }, action{}},
		"an unwanted learner goes first":            {placement.Step{Add: 5}, learner, action{removeLearner: id(4)}},
		"no voter goes from a nest at floor":        {placement.Step{Remove: 3}, func(*scene) {}, action{}},
		"one goes from a nest above it":             {placement.Step{Remove: 3}, func(sc *scene) { sc.v.Floor = 2 }, action{remove: id(3)}},
		"a keeper hands over before it goes":        {placement.Step{Add: 4, Remove: 1, HandTo: 2}, learner, action{handTo: 2}},
		"or, with no successor, to its replacement": {placement.Step{Add: 4, Remove: 1, HandTo: 4}, learner, action{promote: id(4), handTo: 4}},
		"nothing is handed to a node that lags":     {placement.Step{HandTo: 2}, func(sc *scene) { delete(sc.s.Peers, id(2)) }, action{}},
		"nor to one that is closing":                {placement.Step{HandTo: 2}, func(sc *scene) { sc.v.Members[2] = Member{Up: true, For: time.Minute, Closing: true} }, action{}},
	} {
		sc := newScene()
		tc.setup(sc)
		if got := nextAction(tc.step, sc.s, sc.v); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestNothingIsSpreadOnAPartialView(t *testing.T) {
	sc := newScene()
	sc.v.Members[1], sc.v.Nests = Member{Up: true}, []Nest{{Nest: 7}}
	for _, step := range []placement.Step{{Add: 4, Remove: 3}, {HandTo: 2}} {
		if got := nextAction(step, sc.s, sc.v); got != (action{}) {
			t.Errorf("%+v gave %+v", step, got)
		}
	}
	if got := nextAction(placement.Step{Add: 4}, sc.s, sc.v); got.addLearner != 4 {
		t.Errorf("growth waits too: %+v", got)
	}
}

func TestUnresponsiveVoterIsLostThoughItsNodeIsConnected(t *testing.T) {
	sc := newScene()
	sc.s.Peers[id(3)] = replica.PeerStatus{Silent: time.Hour}
	sc.v.markUnresponsive(sc.s, minSilenceLimit)
	for _, m := range sc.v.members(minSilenceLimit) {
		if m.Lost != (m.Node == 3) {
			t.Errorf("%+v", m)
		}
	}
}

func TestSuccessorIsAvailableCaughtUpAndLeastBusy(t *testing.T) {
	sc, keeps := newScene(), map[ident.Node]int{2: 5, 3: 1}
	for _, step := range []struct {
		change func()
		want   ident.Node
	}{
		{func() {}, 3},
		{func() { delete(sc.s.Peers, id(3)) }, 2},
		{func() { sc.v.Members[2] = Member{Up: true, Closing: true} }, 3},
		{func() { sc.v.Members[3] = Member{} }, 0},
	} {
		step.change()
		if got := successor(sc.s, sc.v, keeps); got != step.want {
			t.Errorf("got %v, want %v", got, step.want)
		}
	}
}

func TestStuckLearnerGivesWayToAnotherTarget(t *testing.T) {
	for name, peer := range map[string]replica.PeerStatus{"silent": {Silent: time.Hour}, "turned away": {TurnedAway: true}} {
		sc := newScene()
		learner(sc)
		sc.v.Members[3], sc.s.Peers[id(4)] = Member{Retired: true}, peer
		e := &Enforcer{rnd: rand.New(rand.NewPCG(1, 2))}
		var got action
		var td progress
		for round := 0; round < 100 && got == (action{}); round++ {
			td.refusedSince = time.Now().Add(-busyTargetWait)
			got = e.replaceStuckLearner(&td, sc.s, sc.v, sc.v.members(time.Minute), 4)
		}
		if got != (action{removeLearner: id(4)}) || td.nextTarget != 5 {
			t.Errorf("%s: got %+v, redirected to %v", name, got, td.nextTarget)
		}
	}
}
