package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// While a group only appends plain entries to logs that agree, Raft has nothing to
// decide, and takes a fifth of a node's time to say so. It is then set aside, and the
// group sends, logs and commits exactly what Raft would. Anything else brings Raft
// back: see needRaft.

// followerApplyBytes is how much a follower lets collect before it applies any. Nobody
// waits for that, and many entries at once cost less. The next tick applies the rest.
const followerApplyBytes = 32 << 10

// steady is what a group keeps while Raft is aside.
type steady struct {
	resting *raft.RawNode // Nil for an only replica, whose Raft is made anew.
	// The last entry that Raft knows of, and the last that it knows to be applied.
	known, knownApplied uint64

	synced   uint64     // The last entry that is.
	unsynced []milepost // Oldest first.
}

// A milepost is a group's last entry in a batch.
type milepost struct{ batch, index uint64 }

func (g *Group) aside() bool { return g.raft == nil }

// alone reports whether Raft is aside with nobody to hear from, so that it needs no
// ticks and no rounds.
func (g *Group) alone() bool { return g.aside() && g.resting == nil }

// vital reports whether e may be, or may commit, a change of term or configuration.
func vital(e *pb.Entry) bool { return len(e.GetData()) == 0 || e.GetType() != pb.EntryNormal }

// goSteady sets Raft aside if it has nothing under way, and reports whether it is aside.
func (g *Group) goSteady() bool {
	if g.aside() {
		return true
	}
	last, only := g.tail.last(), g.config.soleVoter(g.id)
	if len(g.tasks) > 0 || !g.calm() || g.config.Joint() || len(g.config.Learners) > 0 {
		return false
	}
	if only && g.role != raft.StateLeader {
		return false // Its leader has just been removed, and it has an election to win.
	}
	// What waits at an only replica is for Raft itself, and goes with it.
	if !only && (len(g.waiting) > 0 || len(g.committed) > 0 || g.lastBatch > g.h.synced) {
		return false
	}
	if g.raft.HasReady() || slices.ContainsFunc(g.tail.between(g.applied, last), vital) || !g.streaming() {
		return false
	}
	g.steady = steady{known: last, knownApplied: g.applied, synced: last, unsynced: g.unsynced[:0]}
	if only {
		g.synced, g.unsynced, g.waiting = g.commit, append(g.unsynced, milepost{g.lastBatch, last}), nil
	} else {
		g.resting = g.raft
	}
	g.raft = nil
	g.keepPace()
	return true
}

// streaming reports whether a leader's Raft has sent every peer its whole log, and
// would send the next entry at once.
func (g *Group) streaming() bool {
	all := true
	if len(g.peers) > 0 {
		g.raft.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
			if p := g.peer(ID(id)); p != nil {
				p.knownMatch = pr.Match
				all = all && pr.State == tracker.StateReplicate && !pr.MsgAppFlowPaused &&
					pr.Next == g.tail.last()+1 && pr.Match == p.match
			}
		})
	}
	return all
}

// leadSteadily appends and sends a leader's new entries, which take so many bytes,
// unless that is for Raft to do. Raft paces a peer that is far behind.
func (g *Group) leadSteadily(entries []*pb.Entry, bytes int64) bool {
	last := g.tail.last()
	behind := func(p *peer) bool {
		return p.match < g.tail.base || p.match > last || g.tail.bytes(p.match, last)+bytes > maxAppendBytes
	}
	if slices.ContainsFunc(g.peers, behind) || !g.goSteady() {
		return false
	}
	for _, p := range g.peers {
		m := g.compose(pb.MsgApp, g.id, p.id, last)
		m.logTerm, m.commit, m.entries = g.tail.term(last), g.commit, entries
		g.h.outbox.add(g, m)
		p.toldCommit = g.commit
	}
	g.appendSteadily(entries)
	return true
}

// hearSteadily takes the leader's next entries or a follower's acknowledgement. It
// reports false for any other message, and leaves that to Raft.
func (g *Group) hearSteadily(m *message) bool {
	last := g.tail.last()
	switch {
	case m.term != g.term:
		return false
	case m.kind == pb.MsgAppResp:
		p := g.peer(ID(m.from))
		if !g.aside() || p == nil || m.reject || m.index > last {
			return false
		}
		p.hear(m, g.ticks)
	case m.kind == pb.MsgApp:
		follows := g.role == raft.StateFollower && ID(m.from) == g.leader && m.index == last && m.logTerm == g.tail.term(last)
		if !follows || len(m.entries) == 0 || slices.ContainsFunc(m.entries, vital) || g.refuses(m) || !g.goSteady() {
			return false
		}
		g.appendSteadily(m.entries)
		g.commit = max(g.commit, min(m.commit, g.tail.last()))
		g.progress.hear(m.term, m.commit)
	default:
		return false
	}
	return true
}

func (g *Group) appendSteadily(entries []*pb.Entry) {
	g.tail.append(entries)
	g.logEntries(entries)
	if n := len(g.unsynced); n > 0 && g.unsynced[n-1].batch == g.lastBatch {
		g.unsynced = g.unsynced[:n-1]
	}
	g.unsynced = append(g.unsynced, milepost{g.lastBatch, g.tail.last()})
}

// keepPace acts on syncs and acknowledgements. As with Raft, an entry is applied
// only once it is both committed and synced here.
func (g *Group) keepPace() {
	before := g.synced
	for len(g.unsynced) > 0 && g.unsynced[0].batch <= g.h.synced {
		g.synced = g.unsynced[0].index
		g.unsynced = slices.Delete(g.unsynced, 0, 1)
	}
	if g.role == raft.StateLeader {
		g.commit = max(g.commit, g.agreed())
		g.progress.hear(g.term, g.commit)
	} else if g.synced > before {
		g.h.outbox.add(g, g.compose(pb.MsgAppResp, g.id, g.leader, g.synced))
	}
	handed, ripe := g.applied+uint64(len(g.committed)), min(g.commit, g.synced)
	if ripe > handed && (g.role == raft.StateLeader || g.tail.bytes(handed, ripe) >= followerApplyBytes) {
		g.committed = append(g.committed, g.tail.between(handed, ripe)...)
	}
}

// agreed returns the last entry that a majority has synced. All peers vote. The
// entry that began this term is applied, so any later one may be committed by count.
func (g *Group) agreed() uint64 {
	var room [7]uint64
	matches := append(room[:0], g.synced)
	for _, p := range g.peers {
		matches = append(matches, p.match)
	}
	slices.Sort(matches)
	return matches[(len(matches)-1)/2]
}

// compose returns a message of the present term.
func (g *Group) compose(kind pb.MessageType, from, to ID, index uint64) message {
	return message{nest: g.nest, kind: kind, from: uint64(from), to: uint64(to), term: g.term, index: index}
}
