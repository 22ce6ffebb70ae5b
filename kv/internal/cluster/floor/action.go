package floor

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

const (
	// startGrace is how long a node waits to learn of every keeper.
	startGrace = 3 * time.Second
	// warmUp is how long a member must be up before it is handed a nest that
	// could as well stay where it is.
	warmUp = 300 * time.Millisecond
	// maxSilence is how lately a voter must have answered to be counted on when another goes.
	maxSilence = 300 * time.Millisecond
)

// An action is what a keeper does next for one nest, in the order of its
// fields. The zero action waits.
type action struct {
	removeLearner   replica.ID
	addLearner      ident.Node
	promote, remove replica.ID // One joint change.
	handTo          ident.Node
}

// nextAction turns a planned step into what can be done now by the keeper whose
// status is s. A voter goes only in the change that promotes its replacement,
// or from a nest that is above the floor.
func nextAction(step placement.Step, s replica.GroupStatus, v View) action {
	add, remove, handTo := ident.Node(step.Add), ident.Node(step.Remove), ident.Node(step.HandTo)
	self := s.Self.Node()
	if s.Config.Joint() || !s.CaughtUp {
		return action{}
	}
	for _, id := range s.Config.Learners {
		if id.Node() != add {
			return action{removeLearner: id}
		}
	}
	learner := replicaOn(s.Config.Learners, add)
	switch {
	case handTo != 0 && handTo != add:
		next := v.Members[handTo]
		if !s.Peers[replicaOn(s.Config.Voters, handTo)].CaughtUp || !next.available() || next.For < warmUp || v.isPartial(self) {
			return action{}
		}
		return action{handTo: handTo}
	case add != 0 && learner == 0:
		if old := v.Members[remove]; old.Up && !old.Leaving && v.isPartial(self) {
			return action{}
		}
		return action{addLearner: add}
	case add != 0 && !s.Peers[learner].CaughtUp:
		return action{}
	case add != 0 && remove == self:
		// A keeper cannot remove itself; its successor will.
		return action{promote: learner, handTo: add}
	case add != 0:
		return action{promote: learner, remove: replicaOn(s.Config.Voters, remove)}
	case remove != self && len(s.Config.Voters) > v.Floor && quorumWithout(s, remove):
		return action{remove: replicaOn(s.Config.Voters, remove)}
	}
	return action{}
}

// quorumWithout reports whether most of the voters that would stay are answering
// their keeper. The view is not enough: it shows a dead member as up for seconds.
func quorumWithout(s replica.GroupStatus, remove ident.Node) bool {
	staying, answering := 0, 0
	for _, id := range s.Config.Voters {
		if id.Node() == remove {
			continue
		}
		if staying++; id == s.Self || s.Peers[id].CaughtUp && s.Peers[id].Silent <= maxSilence {
			answering++
		}
	}
	return 2*answering > staying
}

// successor picks the voter that takes over from a closing keeper: one that is
// caught up and staying, and among those one in the nest's region that keeps fewest
// nests. It returns zero if no other voter is available.
func successor(s replica.GroupStatus, v View, keeps map[ident.Node]int) (best ident.Node) {
	least, nest := 0, v.nest(s)
	for _, id := range s.Config.Voters {
		m := v.Members[id.Node()]
		if id == s.Self || !m.available() {
			continue
		}
		cost := keeps[id.Node()]
		if nest.Pinned && placement.RegionOf(m.Zone) != nest.Region {
			cost += ident.MaxNests
		}
		if m.Leaving || m.LowOnSpace || m.Starved {
			cost += 2 * ident.MaxNests
		}
		if p := s.Peers[id]; !p.CaughtUp || p.Silent > time.Second {
			cost += 4 * ident.MaxNests
		}
		if best == 0 || cost < least {
			best, least = id.Node(), cost
		}
	}
	return best
}
