package replica

import (
	"fmt"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// A group's only replica has nobody to agree with: an entry is committed once it
// is synced. Raft takes a quarter of a lone node's time to say so, and is set aside
// for as long as the replica does nothing but write. The log is the same either
// way. Any message or task brings Raft back, as the leader of the same term.

func (g *Group) alone() bool { return g.raft == nil }

// goAlone sets Raft aside if it has nothing to decide. The group must lead.
func (g *Group) goAlone() {
	// An unapplied vital entry may be, or may commit, a change of configuration.
	if g.alone() || len(g.peers) > 0 || !g.config.soleVoter(g.id) || g.lastVital > g.applied ||
		len(g.tasks) > 0 || !g.calm() || g.raft.HasReady() {
		return
	}
	g.raft, g.waiting = nil, nil // All that waits is for Raft itself.
	g.commitAlone()
}

func (g *Group) appendAlone(entries []*pb.Entry) {
	for i, e := range entries {
		e.Term, e.Index = new(g.term), new(g.tail.last()+1+uint64(i))
	}
	g.tail.append(entries)
	g.logEntries(entries)
}

// commitAlone commits the whole tail, if it is synced. That is so before each
// drain, so a busy group cannot put it off.
func (g *Group) commitAlone() {
	if g.lastBatch > g.h.synced {
		return
	}
	g.commit = g.tail.last()
	g.committed = append(g.committed, g.tail.between(g.applied+uint64(len(g.committed)), g.commit)...)
	g.progress.hear(g.term, g.commit)
}

// needRaft brings Raft back. It can only start as a follower, so it replays the
// election that this replica has won, out of everyone's sight. That is safe because
// the term and vote that come of it are on disk already, and the log is the one that
// the term's leader wrote.
func (g *Group) needRaft() error {
	if !g.alone() {
		return nil
	}
	if err := g.startRaft(beforeElection{storage{g}}); err != nil {
		return err
	}
	_ = g.raft.Campaign() // It never fails.
	for g.raft.BasicStatus().RaftState != raft.StateLeader && g.raft.HasReady() {
		rd := g.raft.Ready()
		g.committed = append(g.committed, rd.CommittedEntries...)
		for _, m := range rd.Messages {
			if m.GetType() == pb.MsgStorageAppend {
				g.deliver(m.GetResponses())
			}
		}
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
