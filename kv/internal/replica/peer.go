package replica

import (
	"context"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// recentTicks is how lately a peer must have answered to count as up.
const recentTicks = electionTicks

// A peer is another replica, as its leader sees it.
type peer struct {
	id         ID
	match      uint64 // Index of the last entry that it has acknowledged.
	heard      int    // The tick of its last answer.
	gone       bool   // A message or a dial has failed since.
	probed     bool   // Raft's next append may be looking for lost entries.
	toldCommit uint64 // The commit index that it was last sent.
	stalled    int    // Its longest wait for its disk during the leader's present wait.

	needsSnapshot bool
	sending       context.CancelFunc // Not nil while a snapshot is on its way.
	retryAt       int                // The tick before which no snapshot is offered.
	turnedAway    bool               // Its node was too busy or too full for the last offer.
	// pin keeps the entries after this index in memory, while the peer catches up from a
	// snapshot. Zero keeps none.
	pin uint64
}

func (p *peer) hear(m *message, now int) {
	p.heard, p.gone = now, false
	switch {
	case m.kind == pb.MsgAppResp && !m.reject:
		p.match = max(p.match, m.index)
	case m.kind == pb.MsgAppResp, m.kind == pb.MsgHeartbeatResp:
		p.probed = true
	case m.kind == msgAbsent && p.match == 0:
		p.needsSnapshot = true
	}
}

func (p *peer) silent(now int) bool { return now-p.heard > recentTicks }
func (p *peer) isUp(now int) bool   { return !p.gone && !p.silent(now) }

// caughtUp reports whether the peer is up, and has the entry goal.
func (p *peer) caughtUp(now int, goal uint64) bool {
	return p.isUp(now) && p.match > 0 && p.match >= goal
}

// A peerList is all replicas of a group but the leader's own.
type peerList []*peer

func (l peerList) find(id ID) *peer {
	for _, p := range l {
		if p.id == id {
			return p
		}
	}
	return nil
}

// follow brings the list in line with a configuration. After a change, any new peer has
// just been added to the group, and is sure to need a snapshot.
func (l *peerList) follow(c Config, self ID, now int, afterChange bool) {
	*l = slices.DeleteFunc(*l, func(p *peer) bool {
		removed := !c.Has(p.id)
		if removed && p.sending != nil {
			p.sending()
		}
		return removed
	})
	for _, id := range c.all() {
		if id != self && l.find(id) == nil {
			*l = append(*l, &peer{id: id, heard: now, needsSnapshot: afterChange})
		}
	}
}
