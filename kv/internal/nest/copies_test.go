package nest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// regrant asks for a copy in the way that placement never turns down.
func (p *peer) regrant(key string) cell.Result {
	q := reading(key, true)
	q.Purpose = msg.ForRegrant
	return p.ask(q).result()
}

func TestEveryChangeWaitsForTheKeysHolders(t *testing.T) {
	for name, c := range map[string]state.Command{
		"write":   {Step: state.Write, Ops: []cell.Op{put("k", "new")}},
		"delete":  {Step: state.Write, Ops: []cell.Op{{Action: cell.Delete, Key: "k"}}},
		"prepare": {Step: state.Prepare, Txn: foreign(1), Ops: []cell.Op{put("k", "new")}},
		"commit":  {Step: state.Commit, Ops: []cell.Op{put("other", "new"), put("k", "new")}},
		"move":    {Step: state.Prepare, Txn: foreign(1), Ops: []cell.Op{{Action: cell.Leave, Key: "k", To: 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				writer, holder := holding(newCluster(t, 1, longLease))
				changed := writer.ask(msg.Request{Verb: msg.Propose, Command: c})
				writer.barrier()
				changed.wantEmpty("before the holder had confirmed")
				writer.wantValue("k", "old")
				holder.obey(lease.Invalidate, lease.Confirm)
				changed.want(msg.Served)
			})
		})
	}
}

func TestExpiryWaitsForTheKeysHoldersAndReadsWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		reader, holder, op := m.peer(), m.peer(), put("k", "v")
		op.TTL = longLease / 4
		reader.write(op).result()
		holder.take("k")
		m.env.Clock.StepWall(longLease / 2)
		if m.env.KeeperCache.Read("k") != nil {
			t.Error("an overdue cell is served from memory")
		}
		if res := reader.read("k").result(); res.Status != cell.Retryable {
			t.Errorf("with its holder silent, an overdue cell was read as %+v", res)
		}
		holder.obey(lease.Invalidate, lease.Confirm)
		holder.wantNotice(lease.Gone)
		reader.wantValue("k", "")
	})
}

func TestNoCopyOfABusyKeyIsGrantedUntilItsLastWriteIsApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		writer, holder := holding(m)
		release := m.stall()
		defer release()
		writer.write(put("k", "new")) // Nobody waits for it.
		holder.obey(lease.Invalidate, lease.Confirm)
		last := writer.write(put("k", "newer"))
		if res := m.peer().regrant("k"); string(res.Value) != "old" || res.Grant != 0 {
			t.Errorf("a busy key was read as %+v", res)
		}
		release()
		last.result()
		if n := holder.wantNotice(lease.Refresh); string(n.Cell.Value) != "newer" {
			t.Errorf("the holder was refreshed with %q", n.Cell.Value)
		}
		writer.write(put("k", "newest"))
		holder.wantNotice(lease.Invalidate)
	})
}

func TestQueuedAndLoggedWritesMakeTheirKeysBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		writer := m.peer()
		writer.write(put("logged", "old"), put("queued", "old"), put("quiet", "old")).result()
		m.is(func(k *keeper) bool { k.enableLeases(); return true })
		writer.barrier()
		release := m.stall()
		defer release()
		writer.write(put("logged", "new"))
		m.until("the first write is in the log's hands", func(k *keeper) bool { return k.pipeline.queued.len() == 0 })
		last := writer.write(put("queued", "new"))
		for key, copied := range map[string]bool{"logged": false, "queued": false, "quiet": true} {
			if res := m.peer().regrant(key); string(res.Value) != "old" || (res.Grant != 0) != copied {
				t.Errorf("%s was read as %+v", key, res)
			}
		}
		release()
		last.result()
		for _, key := range []string{"logged", "queued"} {
			if res := m.peer().regrant(key); string(res.Value) != "new" || res.Grant == 0 {
				t.Errorf("once written, %s was read as %+v", key, res)
			}
		}
	})
}

func TestLockedKeyIsNeitherServedNorGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		writer, holder := holding(m)
		prepared := writer.propose(state.Prepare, foreign(1), put("k", "new"))
		holder.obey(lease.Invalidate, lease.Confirm)
		prepared.want(msg.Served)
		holder.notices.wantEmpty("while the key is locked")
		if m.env.KeeperCache.Read("k") != nil {
			t.Error("a locked key is served from memory")
		}
		if res := m.peer().regrant("k"); res.Status != cell.Retryable || res.Grant != 0 {
			t.Errorf("a locked key was read as %+v", res)
		}
		writer.propose(state.Resolve, foreign(1))
		if n := holder.wantNotice(lease.Refresh); string(n.Cell.Value) != "new" {
			t.Errorf("the holder was refreshed with %q", n.Cell.Value)
		}
	})
}

func TestWriteWaitsOutAHolderThatRenewsButNeverConfirms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, shortLease)
		writer, holder := holding(m)
		var written answer
		var ends time.Time
		eventually(t, "the write is applied", func() bool {
			asked := time.Now()
			terms := holder.ask(msg.Request{Verb: msg.Renew}).want(msg.Served).Extension
			if written.ch == nil {
				holder.take("k")
				ends, written = asked.Add(terms.For), writer.write(put("k", "new"))
			}
			return len(written.ch) > 0
		})
		if early := time.Until(ends); early > 0 {
			t.Errorf("the write went ahead with %v of the lease to run", early)
		}
	})
}

func TestNoGrantOutlastsTheKeepersOwnLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		_, holder := holding(m)
		m.env.Clock.StepWall(longLease / 2)
		for _, q := range []msg.Request{{Verb: msg.Renew}, reading("k", true)} {
			if terms := holder.ask(q).want(msg.Served).Extension; terms.For <= 0 || terms.For > longLease/2 {
				t.Errorf("with half its lease left, the keeper granted %v", terms.For)
			}
		}
	})
}

func TestWriterGetsItsCopyBackWhateverBecomesOfItsWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newCluster(t, 1, longLease).peer()
		p.write(put("k", "old")).result()
		p.propose(state.Prepare, foreign(1), put("locked", "v")).want(msg.Served)
		held := p.take("k")
		for _, c := range []struct {
			ops  []cell.Op
			want msg.Outcome
		}{
			{[]cell.Op{put("k", "new")}, msg.Served},
			{[]cell.Op{put("k", "refused"), put("locked", "refused")}, msg.Refused},
		} {
			p.ask(msg.Request{Verb: msg.Propose, Command: state.Command{Step: state.Commit, Ops: c.ops}, Yielded: []lease.Notice{held}}).want(c.want)
			n := p.wantNotice(lease.Refresh)
			if held.Number = n.Number; string(n.Cell.Value) != "new" {
				t.Errorf("the writer was refreshed with %q", n.Cell.Value)
			}
		}
	})
}

// Readers of the cache take no lock. A watcher's signal is a moment in the middle
// of applying at which to look as they might.
func TestCacheNeverShowsHalfATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p := m.peer()
		p.write(put("a", "old"), put("b", "old")).result()
		p.wantValue("a", "old")
		p.wantValue("b", "old")
		p.subscribe(msg.Present)
		looked := false
		p.onSignal = func() {
			if !looked && (m.env.KeeperCache.Read("a") != nil || m.env.KeeperCache.Read("b") != nil) {
				t.Error("the keys are still cached when they are about to change one at a time")
			}
			looked = true
		}
		p.propose(state.Commit, state.TxnID{}, put("a", "new"), put("b", "new")).want(msg.Served)
		p.wantValue("a", "new")
		p.wantValue("b", "new")
		if !looked {
			t.Error("no signal came")
		}
	})
}
