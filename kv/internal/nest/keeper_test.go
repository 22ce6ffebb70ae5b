package nest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

func (m *member) wantNoService() {
	m.t.Helper()
	p := m.peer()
	for _, a := range []answer{
		p.read("k"), p.write(put("k", "early")), p.propose(state.Prepare, foreign(1), put("k", "early")),
		p.ask(msg.Request{Verb: msg.Renew}), p.ask(msg.Request{Verb: msg.Inquire}), p.ask(msg.Request{Verb: msg.Scan}),
	} {
		a.want(msg.NotKeeper)
	}
	_, begun := m.nest().Begin()
	if cached := m.env.KeeperCache.Read("k") != nil; begun || cached {
		m.t.Fatalf("begins attempts: %v; answers from memory: %v", begun, cached)
	}
}

func TestNewKeeperServesOnlyWhenEveryOlderLeaseHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newCluster(t, 3, shortLease)
		old.peer().write(put("k", "old")).result()
		old.peer().wantValue("k", "old")
		old.isolated.Store(true)

		m := old.keeper()
		if waited := m.sinceWinning(); waited < lease.WaitOut(shortLease) {
			t.Errorf("it served %v after it won", waited)
		}
		m.peer().write(put("k", "new")).result()
		if c := old.env.KeeperCache.Read("k"); c != nil {
			t.Errorf("the old keeper still serves %q", c.Value)
		}
		old.peer().read("k").want(msg.NotKeeper)
	})
}

func TestLoneKeeperRestartsAtOnceUntilItsFirstGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		m.peer().write(put("k", "v")).result()
		m.restart()
		p := m.keeper().peer()

		release := m.stall()
		defer release()
		for range 3 {
			if res := p.ask(reading("k", true)).result(); res.Grant != 0 {
				t.Fatal("a copy was granted before the nest was durably shared")
			}
		}
		release()
		p.take("k")
		m.restart()
		m.until("the keeper has a quorum", func(k *keeper) bool { return k.rounds.lease.Left(k.now()) > 0 })
		m.wantNoService()
	})
}

func TestKeeperServesNothingBeforeAnEntryOfItsOwnTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		n := m.nest()
		n.mu.Lock()
		defer n.unlock()
		k := newKeeper(n, n.keeper.term+1)
		if k.servesFrom = 0; k.serving() {
			t.Error("a keeper serves that may not have applied all that was committed")
		}
	})
}

func TestSurrenderWaitsForEveryLeaseAndSparesTheNextKeeperItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		writer, holder := holding(m)
		written := writer.write(put("k", "new"))
		holder.wantNotice(lease.Invalidate)
		other := m.peer()
		other.ask(msg.Request{Verb: msg.Renew}).want(msg.Served)

		wait := m.handOver()
		holder.obey(lease.Recall, lease.Drop)
		m.wantNoService()
		written.result()
		if !m.is(func(k *keeper) bool { return k.phase == draining }) {
			t.Fatal("it surrendered with a lease still out")
		}
		other.obey(lease.Recall, lease.Drop)
		wait()
		m.wantNoService()

		m.restart()
		m.keeper().peer().wantValue("k", "new")
	})
}

func TestKeeperSurrendersOnlyAfterItsOwnWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, shortLease)
		holding(m)
		m.restart()
		m.until("it leads", func(*keeper) bool { return true })
		m.handOver()()
		if waited := m.sinceWinning(); waited < lease.WaitOut(shortLease) {
			t.Errorf("it surrendered %v after it won", waited)
		}
	})
}

func TestPlannedHandoverWaitsOutNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newCluster(t, 3, longLease)
		_, holder := holding(old)
		wait := old.handOver()
		holder.obey(lease.Recall, lease.Drop)
		wait()
		old.keeper().peer().wantValue("k", "old")
		old.wantNoService()
	})
}

func TestLeaseCountsFromTheStartOfARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		m.is(func(k *keeper) bool {
			k.rounds.start(k.now())
			started := k.now()
			k.rounds.confirmed(k.rounds.latest, started.Add(10*time.Millisecond))
			if left := k.rounds.lease.Left(started); left > longLease || left < longLease-patience {
				t.Errorf("the lease lasts %v from the start of its round", left)
			}
			return true
		})
	})
}

func TestKeeperCutOffConfirmsNoRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 3, longLease)
		p := m.peer()
		p.write(put("k", "v")).result()
		quorum := reading("k", false)
		quorum.Quorum = true
		p.ask(quorum).result()

		m.isolated.Store(true)
		unsure, written := p.ask(quorum), p.write(put("k", "w"))
		m.env.Clock.StepWall(2 * longLease) // As if it had slept.
		if m.env.KeeperCache.Read("k") != nil {
			t.Error("it answers from memory with no lease")
		}
		p.read("k").want(msg.NotKeeper)
		unsure.want(msg.NotKeeper)
		written.want(msg.InDoubt)
	})
}

func TestReadWithoutALeaseWaitsForARoundThatStartsAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		replies := newInbox[msg.Reply](t)
		q := reading("k", false)
		m.is(func(k *keeper) bool {
			k.rounds.start(k.now())
			earlier := k.rounds.latest
			k.env.Clock.StepWall(2 * longLease)
			k.serveRead(incoming{&q, m.peer(), func(reply msg.Reply) { replies.ch <- reply }, k.nest})
			k.confirmed(earlier)
			replies.wantEmpty("on a round that began before the read")
			return true
		})
		answer{replies}.want(msg.Served)
	})
}

func TestLostTermSaysWhichWritesWereNeverProposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 3, longLease)
		writer, _ := holding(m)
		writer.propose(state.Prepare, foreign(1), put("locked", "v")).want(msg.Served)
		writer.subscribe(msg.Present)
		writer.signals.next()
		gated, parked := writer.write(put("k", "1"), put("k", "2")), writer.read("locked")
		m.isolated.Store(true)
		writer.write(put("free", "v")).want(msg.InDoubt)
		gated.want(msg.NotKeeper)
		if res := parked.result(); res.Version != 0 {
			t.Errorf("a locked key was read as %+v", res)
		}
		if s := writer.signals.next(); s.Kind != msg.Ended {
			t.Errorf("the watcher heard %+v, not that its subscription has ended", s)
		}
	})
}
