package replica

import (
	"fmt"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// apply gives the machine as many committed entries as it may have now. Raft
// hands over only those that are synced here, so the store never gets ahead of
// the log.
func (g *Group) apply() error {
	n := 0
	for ; n < len(g.committed) && g.mayApply(g.committed[n]); n++ {
		if err := g.applyEntry(g.committed[n]); err != nil {
			if err = g.survive(err); err != nil {
				return err
			}
			g.setRole(g.role, g.leader)
			break
		}
	}
	if n == 0 {
		return nil
	}
	var err error
	if !g.aside() {
		err = g.tellRaft(pb.MsgStorageApplyResp, raft.LocalApplyThread, g.committed[:n])
	}
	rest := copy(g.committed, g.committed[n:])
	clear(g.committed[rest:])
	g.committed = g.committed[:rest]
	return err
}

func (g *Group) mayApply(e *pb.Entry) bool {
	if g.damaged || g.installing || g.applyFence > g.h.synced || g.h.o.Store.Full() {
		return false
	}
	if e.GetType() == pb.EntryNormal {
		return true
	}
	// A replica that forgot this commit in a crash could campaign among voters
	// that are two changes out of date.
	if g.loggedCommit < e.GetIndex() {
		g.logEntries(nil)
	}
	if g.changeFence.index != e.GetIndex() {
		g.changeFence = changeFence{e.GetIndex(), g.commitBatch}
	}
	return g.changeFence.batch <= g.h.synced
}

// A changeFence names a batch that records the commit of a change of configuration.
type changeFence struct{ index, batch uint64 }

func (g *Group) applyEntry(e *pb.Entry) error {
	data, isChange := e.GetData(), e.GetType() != pb.EntryNormal
	if isChange {
		if err := g.applyChange(data); err != nil {
			return err
		}
	}
	if isChange || len(data) == 0 {
		data = nil
	}
	if err := g.machine.Apply(e.GetIndex(), e.GetTerm(), data); err != nil {
		g.table.Rollback()
		return fmt.Errorf("applying entry %d: %w", e.GetIndex(), err)
	}
	g.table.Commit(store.Mark{Index: e.GetIndex(), Term: e.GetTerm(), Config: g.seat})
	g.applied = e.GetIndex()
	if isChange {
		return g.h.o.Hooks.At("config/applied")
	}
	return nil
}

func (g *Group) applyChange(data []byte) error {
	change := &pb.ConfChangeV2{}
	if err := proto.Unmarshal(data, change); err != nil {
		return fmt.Errorf("reading a change of configuration: %w", err)
	}
	next, ok := g.config.after(change)
	if !ok {
		return nil
	}
	if err := g.h.o.Hooks.At("config/before-apply"); err != nil {
		return err
	}
	g.setConfig(next)
	if g.raft == nil {
		return nil // The log is being replayed offline: Raft is never aside for a change.
	}
	g.raft.ApplyConfChange(change)
	switch {
	case g.role == raft.StateLeader && !next.votes(g.id):
		g.setRole(raft.StateFollower, 0)
	case g.role == raft.StateLeader:
		g.trackPeers(true)
	case g.leader != 0 && !next.Has(g.leader) && g.leader.incarnation() < next.Version && g.commit == g.applied+1:
		g.loseLeader()
	}
	return nil
}

func (g *Group) setConfig(c Config) {
	g.config, g.seat = c, encodeSeat(g.id, c)
	g.h.changed.Store(true)
	g.retire(c)
}
