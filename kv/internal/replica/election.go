package replica

import (
	"slices"

	"go.etcd.io/raft/v3"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	// voteTicks is the least time that a hurried election gets to finish.
	voteTicks = 5
	// hurriedTerms is how many elections may fail before Raft's random timeouts
	// take over.
	hurriedTerms = 3
)

// A hurry makes a replica campaign without waiting for the election timeout,
// when there is reason to think that nobody leads. If somebody does, the
// pre-vote fails and no harm is done.
type hurry struct {
	rank      int // Those of lower rank go first.
	at        int // The tick of the next campaign.
	term      uint64
	untilTerm uint64
}

func (g *Group) startHurry(rank int) {
	g.hurry = &hurry{rank: rank, at: g.ticks + 2*rank, term: g.term, untilTerm: g.term + hurriedTerms}
}

// rank orders the voters but one, differently in each nest.
func (g *Group) rank(except ID) int {
	voters := without(g.config.Voters, except)
	i := slices.Index(voters, g.id)
	if i < 0 {
		return len(voters)
	}
	return (i + int(g.nest)) % len(voters)
}

// hurryAtStart lets the last leader, or the first of the founders, go first, so
// that leaders stay spread as they were.
func (g *Group) hurryAtStart() {
	g.Lock()
	defer g.Unlock()
	founding := g.term == foundingTerm
	switch {
	case ID(g.vote) == g.id, founding && g.config.Voters[0] == g.id:
		g.startHurry(0)
	case !founding:
		g.startHurry(2 + g.rank(ID(g.vote)))
	}
}

// PeerRefused says that n's connection closed and nobody listens at its
// address. The groups that it led elect another leader at once.
func (h *Host) PeerRefused(n ident.Node) {
	for _, g := range h.groups.Load().list {
		g.post(func() {
			for _, p := range g.peers {
				p.gone = p.gone || p.id.Node() == n
			}
			if g.leader.Node() == n && g.role == raft.StateFollower {
				g.loseLeader()
			}
		})
	}
}

// post has the driver run f, and does not wait.
func (g *Group) post(f func()) {
	g.locked(func() {
		if !g.ended {
			g.tasks = append(g.tasks, &task{func() (bool, error) { f(); return true, nil }, make(chan error, 1)})
		}
	})
	g.h.schedule(g)
}

func (g *Group) loseLeader() {
	rank := g.rank(g.leader)
	_ = g.raft.ForgetLeader() // It never fails.
	g.setRole(g.role, 0)
	g.startHurry(rank)
}

func (g *Group) maybeCampaign() {
	if g.role == raft.StateFollower && g.config.soleVoter(g.id) && g.retirement == nil {
		_ = g.raft.Campaign() // It never fails.
		return
	}
	u := g.hurry
	switch {
	case u == nil:
	case g.term >= u.untilTerm || !g.config.votes(g.id):
		g.hurry = nil
	case g.term != u.term:
		u.term, u.at = g.term, g.ticks+voteTicks+2*u.rank
	case g.ticks >= u.at && g.fit():
		u.at = g.ticks + 1 + u.rank
		_ = g.raft.Campaign()
	}
}

// stepDown ends this node's leadership, with no successor. It may be called
// only when Raft has nothing ready that anyone has heard of.
func (g *Group) stepDown() {
	_ = g.h.stop(g.restartRaft())
	g.startHurry(2)
	g.h.schedule(g)
}
