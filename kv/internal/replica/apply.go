package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// An applyStage is the driver's side of applying. It gives the applier one job at a time.
// Raft hands over only entries that are synced here, so the store never gets ahead of
// the log.
type applyStage struct {
	jobs    chan applyJob
	stopped chan struct{} // Closed when the applier has ended.
	busy    bool          // The applier has a job, so the table may be ahead of applied.
	paused  bool          // No job starts, because the table is about to be replaced.

	applied   uint64      // Index of the last entry that the applier has reported.
	committed []*pb.Entry // Handed over by Raft, and not yet reported.
	notBefore uint64      // No job starts before this batch is synced.

	// changeBatch records that the change of configuration at changeIndex is committed.
	changeIndex, changeBatch uint64
}

// maybeApply gives an idle applier as many committed entries as it may have now.
func (r *replica) maybeApply() {
	a := &r.apply
	if len(a.committed) == 0 || a.busy || a.paused || r.damaged || !r.log.isSynced(a.notBefore) || r.group.host.o.Store.Full() {
		return
	}
	n := 0
	for n < len(a.committed) && r.mayApply(a.committed[n]) {
		n++
	}
	if n > 0 {
		a.busy = true
		r.driver.applying++
		a.jobs <- applyJob{r.log.between(a.applied, a.applied+uint64(n)), r.config}
	}
}

// mayApply holds back a change of configuration until the log records its commit. A
// replica that forgot that commit in a crash could campaign among voters that are two
// changes out of date.
func (r *replica) mayApply(e *pb.Entry) bool {
	if e.GetType() == pb.EntryNormal {
		return true
	}
	if r.log.loggedCommit < e.GetIndex() {
		r.log.write(nil)
	}
	a := &r.apply
	if a.changeIndex != e.GetIndex() {
		a.changeIndex, a.changeBatch = e.GetIndex(), r.log.commitBatch
	}
	return r.log.isSynced(a.changeBatch)
}

// finishApply tells Raft of the entries that the applier has finished.
func (r *replica) finishApply(result *applyResult) error {
	a := &r.apply
	a.busy = false
	r.driver.applying--
	for _, e := range result.applied {
		a.applied = e.GetIndex()
		if e.GetType() != pb.EntryNormal {
			if err := r.applyChange(e); err != nil {
				return err
			}
		}
	}
	if r.lead != nil {
		r.lead.commits.finish(a.applied, &r.group.host.counters.Commits)
	}
	if len(result.applied) > 0 {
		// Raft may have been restarted during the job, so entries are matched by index.
		a.committed = slices.DeleteFunc(a.committed, func(e *pb.Entry) bool { return e.GetIndex() <= a.applied })
		if err := r.tellRaft(pb.MsgStorageApplyResp, raft.LocalApplyThread, result.applied); err != nil {
			return err
		}
	}
	return r.repairIfDamage(result.err)
}

// applyChange gives Raft a change of configuration that the table has already.
func (r *replica) applyChange(e *pb.Entry) error {
	change, err := decodeChange(e)
	if err != nil {
		return err
	}
	if next, ok := r.config.after(change); ok {
		r.setConfig(next)
		r.raft.ApplyConfChange(change)
		switch {
		case r.lead != nil && !next.votes(r.id):
			r.setRole(raft.StateFollower, 0)
		case r.lead != nil:
			r.lead.peers.follow(next, r.id, r.ticks, true)
		case r.leader != 0 && !next.Has(r.leader) && r.leader.incarnation() < next.Version && r.log.commit == e.GetIndex():
			r.loseLeader()
		}
	}
	return r.group.host.o.Hooks.At("config/applied")
}

func (r *replica) setConfig(c Config) {
	r.config, r.log.hasOtherVoters = c, !c.soleVoter(r.id)
	r.group.host.changed.Store(true)
	r.noteRemoval(c)
}
