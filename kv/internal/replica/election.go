package replica

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	// voteTicks is the least time that an early election gets to finish.
	voteTicks = 5
	// earlyTerms is how many elections may fail before Raft's random timeouts take over.
	earlyTerms = 3
)

// An earlyElection makes a replica campaign without waiting for the election timeout,
// when there is reason to think that nobody leads. If somebody does, the pre-vote fails
// and no harm is done.
type earlyElection struct {
	rank      int // Replicas of lower rank campaign first.
	at        int // The tick of the next campaign.
	term      uint64
	untilTerm uint64
}

func (r *replica) electEarly(rank int) {
	r.election = &earlyElection{rank: rank, at: r.ticks + 2*rank, term: r.log.term, untilTerm: r.log.term + earlyTerms}
}

// rank orders the voters but one, differently in each nest.
func (r *replica) rank(except ID) int {
	voters := without(r.config.Voters, except)
	i := slices.Index(voters, r.id)
	if i < 0 {
		return len(voters)
	}
	return (i + int(r.group.nest)) % len(voters)
}

// electAtStart lets the last leader, or the first of the founders, campaign first, so
// that leaders stay spread as they were.
func (r *replica) electAtStart() {
	founding := r.log.term == foundingTerm
	switch {
	case ID(r.log.vote) == r.id, founding && r.config.Voters[0] == r.id:
		r.electEarly(0)
	case !founding:
		r.electEarly(2 + r.rank(ID(r.log.vote)))
	}
}

// PeerRefused says that n's connection closed and nobody listens at its address. The
// groups that n led elect another leader at once.
func (h *Host) PeerRefused(n ident.Node) {
	for _, g := range h.groups.Load().list {
		g.post(func(r *replica) {
			for _, p := range r.peers() {
				p.gone = p.gone || p.id.Node() == n
			}
			if r.leader.Node() == n && r.role == raft.StateFollower {
				r.loseLeader()
			}
		})
	}
}

func (r *replica) loseLeader() {
	rank := r.rank(r.leader)
	_ = r.raft.ForgetLeader() // It never fails.
	r.setRole(r.role, 0)
	r.electEarly(rank)
}

// electionTimeout is for how many ticks a leader may be silent.
func (r *replica) electionTimeout() int {
	return cmp.Or(r.group.host.o.Hooks.ElectionTicks, electionTicks)
}

func (r *replica) maybeCampaign() {
	// Raft would wait up to twice as long, at random, so that followers do not campaign
	// together. Their ranks see to that.
	if r.role == raft.StateFollower && r.leader != 0 && r.ticks-r.leaderHeard >= r.electionTimeout() {
		r.loseLeader()
	}
	if r.role == raft.StateFollower && r.config.soleVoter(r.id) && r.removal == nil {
		_ = r.raft.Campaign() // It never fails.
		return
	}
	switch e := r.election; {
	case e == nil:
	case r.log.term >= e.untilTerm || !r.config.votes(r.id):
		r.election = nil
	case r.log.term != e.term:
		e.term, e.at = r.log.term, r.ticks+voteTicks+2*e.rank
	case r.ticks >= e.at && r.canServe():
		e.at = r.ticks + 1 + e.rank
		_ = r.raft.Campaign()
	}
}

// stepDown ends this node's leadership, with no successor. Whatever Raft has ready and
// the replica has not taken is lost, so nobody else may have heard of that.
func (r *replica) stepDown() {
	h := r.group.host
	_ = h.stop(r.restartRaft())
	r.electEarly(2)
	h.queue.schedule(r.group)
}
