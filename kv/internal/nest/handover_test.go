package nest

import (
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

var batchTxn = foreign(77)

// askForBatch asks for the first batch of a handover of everything to nest 1.
func (p *peer) askForBatch() answer {
	return p.ask(msg.Request{Verb: msg.Propose, Command: state.Command{
		Step: state.Prepare, Txn: batchTxn, Spans: state.Spans{{Hashes: ident.AllHashes(), Changes: true}},
		Batch: &state.Batch{Handover: ident.Handover{Number: 1, Hashes: ident.AllHashes(), To: 1}},
	}})
}

func TestABatchRecallsCopiesAndGrantsNoneMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		anchor, holder := holding(m)
		anchor.barrier()
		given := anchor.askForBatch()
		synctest.Wait()
		given.wantEmpty("before the holder had confirmed")
		anchor.wantValue("k", "old") // The span is locked only after the recall.
		if res := holder.regrant("barrier"); res.Grant != 0 {
			t.Error("a copy was granted in a span that is about to be locked")
		}
		holder.obey(lease.Invalidate, lease.Confirm)
		if take := given.want(msg.Served).Take; len(take.Ops) != 2 || m.env.KeeperCache.Read("k") != nil {
			t.Errorf("the batch is %+v, and the keeper has %v in its cache", take, m.env.KeeperCache.Read("k"))
		}

		read, write := anchor.read("k"), anchor.write(put("absent", "v"))
		anchor.propose(state.Commit, state.TxnID{}, put("k", "v")).want(msg.Busy) // It is no conflict.
		anchor.propose(state.Resolve, batchTxn).want(msg.Served)
		holder.wantNotice(lease.Gone)
		for _, res := range []cell.Result{read.result(), write.result()} {
			if res.Status != cell.Elsewhere || res.Nest != 1 {
				t.Errorf("a call that waited for the batch got %+v", res)
			}
		}
	})
}

func TestABatchWaitsForOldLocksAndLetsNoNewOnesIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newCluster(t, 1, longLease).peer()
		p.propose(state.Prepare, foreign(1), put("a", "v")).want(msg.Served)
		given := p.askForBatch()
		synctest.Wait()
		p.propose(state.Prepare, foreign(2), put("b", "v")).want(msg.Busy)
		p.write(put("c", "v")).result()
		given.wantEmpty("while a key was locked")
		p.propose(state.Resolve, foreign(1)).want(msg.Served)
		if take := given.want(msg.Served).Take; len(take.Ops) != 2 {
			t.Errorf("the batch is %+v", take)
		}
	})
}

func TestANestTellsOfOpeningsThatItsCallersHaveMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p := m.peer()
		c := state.Command{Step: state.Prepare, Txn: foreign(1), Ops: []cell.Op{put("k", "v")}, Openings: 3}
		p.ask(msg.Request{Verb: msg.Propose, Command: c}).want(msg.Served)

		m.restart()
		m.keeper()
		scanned := p.ask(msg.Request{Verb: msg.Scan, Query: cell.Query{Limit: 1}}).want(msg.Served)
		if subscribed := p.subscribe(msg.Present); scanned.Openings != 3 || subscribed.Openings != 3 {
			t.Errorf("a scan is told of %d openings, and a subscriber of %d", scanned.Openings, subscribed.Openings)
		}
	})
}
