package nest

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

func (m *member) begin() state.TxnID {
	m.t.Helper()
	a, ok := m.nest().Begin()
	if !ok {
		m.t.Fatal("no attempt can begin")
	}
	return a
}

func (p *peer) commit(a state.TxnID, ops ...cell.Op) answer {
	return p.ask(msg.Request{Verb: msg.Propose, Command: state.Command{Step: state.Commit, Txn: a, Ops: ops, Others: []ident.Nest{1}}})
}

func (p *peer) wantFate(a state.TxnID, want msg.TxnStatus, when string) {
	p.to.t.Helper()
	if got := p.ask(msg.Request{Verb: msg.Inquire, Command: state.Command{Txn: a}}).want(msg.Served).TxnStatus; got != want {
		p.to.t.Fatalf("the fate is %d %s, want %d", got, when, want)
	}
}

func TestAttemptIsUndecidedForAsLongAsItMayCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p, a := m.peer(), m.begin()
		p.wantFate(a, msg.Undecided, "while it runs")
		p.wantFate(state.TxnID{Term: a.Term + 1, Number: 9}, msg.Undecided, "in a later term")

		release := m.stall()
		defer release()
		committed := p.commit(a, put("k", "v"))
		m.nest().End(a)
		p.wantFate(a, msg.Undecided, "while its commit is proposed")
		release()
		committed.want(msg.Served)
		p.wantFate(a, msg.Committed, "once that is applied")

		m.restart()
		m.keeper().peer().wantFate(a, msg.Committed, "under the next keeper")
	})
}

func TestAttemptThatWasCalledAbortedNeverCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p, ended, orphaned := m.peer(), m.begin(), m.begin()
		m.nest().End(ended)
		p.wantFate(ended, msg.Aborted, "after its coordinator gave up")
		p.commit(ended, put("k", "v")).want(msg.NotKeeper)

		m.restart()
		m.keeper().begin()
		namesake := m.begin()
		if namesake == orphaned || namesake.Number != orphaned.Number {
			t.Fatalf("%+v came after %+v", namesake, orphaned)
		}
		p.wantFate(orphaned, msg.Aborted, "under the next keeper")
		p.commit(orphaned, put("k", "v")).want(msg.NotKeeper)
		m.nest().End(orphaned)
		p.wantFate(namesake, msg.Undecided, "after an attempt of an earlier term ended")
		p.wantValue("k", "")
	})
}

func TestNewKeeperChasesTheLocksAndCommitsThatItFinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p, a := m.peer(), m.begin()
		p.commit(a, put("k", "v")).want(msg.Served)
		p.propose(state.Prepare, foreign(1), put("locked", "v")).want(msg.Served)
		m.restart()
		for range 2 { // A chase may fail.
			m.chased.Clear()
			eventually(t, "both are chased", func() bool {
				_, finishing := m.chased.Load(a)
				_, inquiring := m.chased.Load(foreign(1))
				return finishing && inquiring
			})
		}
	})
}

func TestReadsAndWritesWaitForALockAndGoBeforeTheNextPrepare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p := m.peer()
		p.propose(state.Prepare, foreign(1), put("k", "1")).want(msg.Served)
		p.propose(state.Prepare, foreign(2), put("k", "0")).want(msg.Refused)
		p.commit(m.begin(), put("k", "0")).want(msg.Refused)

		add := cell.Op{Action: cell.Add, Key: "k", Delta: 1}
		read, written := p.read("k"), p.write(add, put("free", "v"), add)
		m.until("both wait", func(k *keeper) bool {
			for i := range k.parked["k"] {
				k.parked["k"][i].until = longLease // However slow the disk is.
			}
			return len(k.parked["k"]) == 2
		})
		p.propose(state.Resolve, foreign(1)).want(msg.Served)
		next := p.propose(state.Prepare, foreign(3), put("k", "0"))

		if res := read.result(); string(res.Value) != "1" {
			t.Errorf("the read gave %+v", res)
		}
		if results := written.want(msg.Served).Results; results[0].Number != 2 || results[2].Number != 3 {
			t.Errorf("the writes gave %+v", results)
		}
		next.want(msg.Served)
	})
}

func TestWriteThatOutwaitsALockIsNeverAppliedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newCluster(t, 1, longLease).peer()
		p.propose(state.Prepare, foreign(1), put("k", "aborted")).want(msg.Served)
		if res := p.write(put("k", "late")).result(); res.Status != cell.Retryable {
			t.Fatalf("a write of a locked key gave %+v", res)
		}
		p.propose(state.Abort, foreign(1)).want(msg.Served)
		p.barrier()
		p.wantValue("k", "")
	})
}

func TestNestSheltersNoCellsOfAStrongerOneNorWithAVoterAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 3, longLease)
		n := m.nest()
		eventually(t, "it shelters its equal", func() bool { return n.CanTakeCells(msg.Redundancy{Voters: 3}) })
		if n.CanTakeCells(msg.Redundancy{Voters: 4}) || n.CanTakeCells(msg.Redundancy{Voters: 3, PastZone: 1}) || n.CanTakeCells(msg.Redundancy{PastRegion: 1}) {
			t.Error("a move would weaken a cell")
		}
		m.members[int(m.env.Self)%3].isolated.Store(true)
		eventually(t, "it shelters none", func() bool { return !n.CanTakeCells(msg.Redundancy{}) })
	})
}

func TestRepeatedResolvesDoNotPileUpBehindAHungDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p := m.peer()
		release := m.stall()
		defer release()
		p.write(put("k", "v"))
		m.until("the write is at the log", func(k *keeper) bool { return len(k.pipeline.inFlight) > 0 })
		var served atomic.Int64
		for range maxQueued {
			q := msg.Request{Verb: msg.Propose, Command: state.Command{Step: state.Resolve, Txn: foreign(1)}}
			m.nest().Serve(p, &q, func(reply msg.Reply) {
				if reply.Outcome == msg.Served {
					served.Add(1)
				}
			})
		}
		p.propose(state.Resolve, foreign(1)).want(msg.Busy)
		release()
		eventually(t, "those that it took are served", func() bool { return served.Load() == maxQueued })
		p.propose(state.Resolve, foreign(1)).want(msg.Served)
	})
}
