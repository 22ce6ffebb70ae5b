package replica

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// GroupStatus describes a replica at one moment.
type GroupStatus struct {
	Nest            ident.Nest
	Self            ID
	Term            uint64
	Leader          ident.Node // Or 0 if none is known.
	Config          Config
	Commit, Applied uint64
	// CaughtUp says that a follower hears a leader and has applied what that had
	// committed a moment ago, or that a leader has applied an entry of its term.
	CaughtUp bool
	Damaged  bool
	// Peers is set on the leader only, and has every replica, the leader too.
	Peers map[ID]PeerStatus
}

// PeerStatus is what a leader knows of a replica.
type PeerStatus struct {
	Match    uint64
	CaughtUp bool
	// Silent is the time since its last answer, or since this leader took over or
	// added it. Time for which this process was frozen does not count.
	Silent time.Duration
	// TurnedAway says that its node was too busy or too full for the last snapshot.
	TurnedAway bool
}

// progress follows the leader's commit index with a delay of a tick or two, as
// a goal that a replica can meet while writes go on.
type progress struct {
	term               uint64
	latest, next, goal uint64
}

func (p *progress) hear(term, commit uint64) {
	if term > p.term {
		*p = progress{term, commit, commit, commit}
	}
	p.latest = max(p.latest, commit)
}

func (p *progress) tick() { p.goal, p.next = p.next, p.latest }

func (g *Group) caughtUp(p *peer) bool {
	return g.isUp(p) && p.match > 0 && p.match >= g.progress.goal
}

// Settled reports whether this node leads, the configuration is not joint, and
// every voter is up and has caught up. It needs the lock.
func (g *Group) Settled() bool {
	return g.leadTerm != 0 && !g.config.Joint() && !slices.ContainsFunc(g.peers, func(p *peer) bool {
		return g.config.votes(p.id) && !g.caughtUp(p)
	})
}

// Status describes the replica. It must not be called with the lock.
func (g *Group) Status() GroupStatus {
	g.Lock()
	defer g.Unlock()
	s := GroupStatus{
		Nest: g.nest, Self: g.id, Term: g.term, Leader: g.Leader(), Config: g.config,
		Commit: g.commit, Applied: g.applied, Damaged: g.damaged,
	}
	if g.role != raft.StateLeader {
		s.CaughtUp = s.Leader != 0 && !g.damaged && g.progress.term == g.term && g.applied >= g.progress.goal
		return s
	}
	s.CaughtUp = g.leadTerm != 0 && g.tail.term(g.applied) == g.term
	s.Peers = map[ID]PeerStatus{g.id: {Match: g.tail.last(), CaughtUp: true}}
	for _, p := range g.peers {
		s.Peers[p.id] = PeerStatus{p.match, g.caughtUp(p), time.Duration(g.ticks-p.heard) * tickInterval, p.turnedAway}
	}
	return s
}
