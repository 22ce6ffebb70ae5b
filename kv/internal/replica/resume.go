package replica

import (
	"fmt"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// needRaft brings Raft back, if it is aside.
func (g *Group) needRaft() error {
	switch {
	case !g.aside():
		return nil
	case g.alone():
		return g.winAgain()
	}
	return g.catchRaftUp()
}

// catchRaftUp tells Raft in a few messages what has happened while it rested. Raft
// works out the commit index for itself, and the node stops if the two differ.
func (g *Group) catchRaftUp() error {
	g.keepPace()
	last := g.tail.last()
	g.raft, g.resting, g.hidden, g.committed = g.resting, nil, last-g.known, nil
	g.deliver(g.retell(g.tail.between(g.known, g.synced)))
	g.afterSync(g.retell(g.tail.between(g.synced, last)))
	if g.role != raft.StateLeader {
		g.stepAppend(last, g.commit, nil)
	}
	for _, p := range g.peers {
		if p.match > p.knownMatch { // Otherwise Raft would take it for a sign of life.
			g.remind(g.compose(pb.MsgAppResp, p.id, g.id, p.match))
		}
	}
	if s := g.raft.BasicStatus(); s.GetCommit() != g.commit || s.GetTerm() != g.term {
		return fmt.Errorf("nest %d has committed entry %d in term %d, but Raft makes it %d in %d", g.nest, g.commit, g.term, s.GetCommit(), s.GetTerm())
	}
	if g.applied > g.knownApplied {
		// The tail may have lost that entry, and Raft needs only its index.
		if err := g.tellRaft(pb.MsgStorageApplyResp, raft.LocalApplyThread, []*pb.Entry{{Index: new(g.applied)}}); err != nil {
			return err
		}
	}
	g.takeReady()
	return nil
}

// retell gives Raft entries that are logged and sent already, and returns the
// messages that are due once they are synced.
func (g *Group) retell(entries []*pb.Entry) []*pb.Message {
	if len(entries) == 0 {
		return nil
	}
	if g.role == raft.StateLeader {
		_ = g.tellRaft(pb.MsgProp, uint64(g.id), entries) // If it refuses, the commit index will differ.
	} else {
		g.stepAppend(entries[0].GetIndex()-1, 0, entries)
	}
	g.hidden -= uint64(len(entries))
	return afterStorage(g.raft.Ready())
}

func (g *Group) stepAppend(after, commit uint64, entries []*pb.Entry) {
	m := g.compose(pb.MsgApp, g.leader, g.id, after)
	m.logTerm, m.commit, m.entries = g.tail.term(after), commit, entries
	g.remind(m)
}

// remind steps a message on which the group has acted already.
func (g *Group) remind(m message) {
	_ = g.raft.Step(m.toRaft()) // It refuses only answers from removed replicas.
}

func afterStorage(rd raft.Ready) []*pb.Message {
	for _, m := range rd.Messages {
		if m.GetType() == pb.MsgStorageAppend {
			return m.GetResponses()
		}
	}
	return nil
}

// winAgain makes a new Raft for an only replica, which may have been without one for
// longer than it keeps its entries. Raft can only start as a follower, so it replays the
// election that this replica has won, out of everyone's sight. That is safe because
// the term and vote that come of it are on disk already, and the log is the one that
// the term's leader wrote.
func (g *Group) winAgain() error {
	if err := g.startRaft(beforeElection{storage{g}}); err != nil {
		return err
	}
	_ = g.raft.Campaign() // It never fails.
	for g.raft.BasicStatus().RaftState != raft.StateLeader && g.raft.HasReady() {
		rd := g.raft.Ready()
		g.committed = append(g.committed, rd.CommittedEntries...)
		g.deliver(afterStorage(rd))
	}
	if s := g.raft.BasicStatus(); s.RaftState != raft.StateLeader || s.GetTerm() != g.term {
		return fmt.Errorf("nest %d did not resume as the leader of term %d", g.nest, g.term)
	}
	g.takeReady()
	return nil
}

// beforeElection is a group's storage, but in the term before its own.
type beforeElection struct{ storage }

func (s beforeElection) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return &pb.HardState{Term: new(s.g.term - 1), Commit: new(s.g.commit)}, s.g.config.confState(), nil
}
