package replica

import (
	"sync"
	"time"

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
	// Settled says that this node leads, the configuration is not joint, and every voter
	// is up and has caught up.
	Settled bool
	Damaged bool
	// Peers is set on the leader only, and has every replica, the leader too.
	Peers map[ID]PeerStatus
}

// PeerStatus is what a leader knows of a replica.
type PeerStatus struct {
	ID       ID
	Match    uint64
	CaughtUp bool
	// Silent is the time since its last answer, or since this leader took over or
	// added it. Time for which this process was frozen does not count.
	Silent time.Duration
	// TurnedAway says that its node was too busy or too full for the last snapshot.
	TurnedAway bool
}

// publishedStatus is a replica's status as of the driver's last step. The peers are a
// list, so that publishing allocates nothing.
type publishedStatus struct {
	mu     sync.Mutex
	status GroupStatus
	peers  []PeerStatus
}

// Status describes the replica.
func (g *Group) Status() GroupStatus {
	g.status.mu.Lock()
	defer g.status.mu.Unlock()
	s := g.status.status
	if peers := g.status.peers; len(peers) > 0 {
		s.Peers = make(map[ID]PeerStatus, len(peers))
		for _, p := range peers {
			s.Peers[p.ID] = p
		}
	}
	return s
}

func (r *replica) publishStatus() {
	out := &r.group.status
	out.mu.Lock()
	defer out.mu.Unlock()
	s := &out.status
	*s = GroupStatus{
		Nest: r.group.nest, Self: r.id, Term: r.log.term, Config: r.config,
		Commit: r.log.commit, Applied: r.apply.applied, Damaged: r.damaged,
	}
	if !r.ended && r.removal == nil {
		s.Leader = r.leader.Node()
	}
	out.peers = out.peers[:0]
	if r.lead == nil {
		s.CaughtUp = s.Leader != 0 && !r.damaged && r.catchUp.term == s.Term && s.Applied >= r.catchUp.goal
		return
	}
	s.CaughtUp = r.lead.machineLeads && r.log.termAt(s.Applied) == s.Term
	s.Settled = r.lead.machineLeads && !r.config.Joint()
	out.peers = append(out.peers, PeerStatus{ID: r.id, Match: r.log.last(), CaughtUp: true})
	for _, p := range r.lead.peers {
		caughtUp := p.caughtUp(r.ticks, r.catchUp.goal)
		s.Settled = s.Settled && (caughtUp || !r.config.votes(p.id))
		out.peers = append(out.peers, PeerStatus{p.id, p.match, caughtUp, time.Duration(r.ticks-p.heard) * tickInterval, p.turnedAway})
	}
}

// catchUp follows the leader's commit index with a delay of a tick or two, as a goal that
// a replica can meet while writes go on.
type catchUp struct {
	term               uint64
	latest, next, goal uint64
}

func (c *catchUp) hear(term, commit uint64) {
	if term > c.term {
		*c = catchUp{term, commit, commit, commit}
	}
	c.latest = max(c.latest, commit)
}

func (c *catchUp) tick() { c.goal, c.next = c.next, c.latest }
