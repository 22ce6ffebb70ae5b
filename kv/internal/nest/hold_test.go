package nest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// heldKeys has "k" in it, and not "barrier" or "other".
var heldKeys = cell.Range{Start: "k", End: "l"}

func readerRequest(id uint64, step msg.ReaderStep) msg.Request {
	return msg.Request{Verb: msg.Snapshot, Reader: msg.Reader{ID: id, Step: step}, Query: cell.Query{Range: heldKeys, Limit: 100}, Budget: 1 << 20}
}

func (p *peer) step(id uint64, step msg.ReaderStep) answer { return p.ask(readerRequest(id, step)) }

func (p *peer) pin(id uint64) {
	p.to.t.Helper()
	p.step(id, msg.Hold).want(msg.Served)
	p.step(id, msg.Pin).want(msg.Served)
}

func (a answer) wantPage(want string) msg.Reply {
	a.t.Helper()
	reply, got := a.want(msg.Served), ""
	for _, item := range reply.Page.Items {
		got += item.Key + "=" + string(item.Value) + " "
	}
	if strings.TrimSpace(got) != want {
		a.t.Fatalf("the page has %q, want %q", got, want)
	}
	return reply
}

func (a answer) wantGone() {
	a.t.Helper()
	if err := a.want(msg.Errored).Err; !errors.Is(err, fault.ErrSnapshotGone) {
		a.t.Fatal(err)
	}
}

// wantWaiting requires that no answer comes, although all that is free to be applied is.
func (p *peer) wantWaiting(a answer, when string) {
	p.to.t.Helper()
	p.barrier()
	synctest.Wait()
	a.wantEmpty(when)
}

func inCluster(t *testing.T, members int, lease time.Duration, test func(*member, *peer)) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, members, lease)
		test(m, m.peer())
	})
}

func TestAHoldMakesWritesWaitAndRefusesPreparesAndAnchors(t *testing.T) {
	inCluster(t, 1, longLease, func(m *member, p *peer) {
		p.step(1, msg.Hold).wantPage("")
		p.propose(state.Prepare, foreign(1), put("k1", "v")).want(msg.Busy)
		txn, _ := m.nest().Begin()
		p.propose(state.Commit, txn, put("k2", "v")).want(msg.Busy)
		span := state.Command{Step: state.Prepare, Txn: foreign(2), Spans: state.Spans{{Hashes: m.nest().Home().Home.Share[0], Changes: true}}}
		p.ask(msg.Request{Verb: msg.Propose, Command: span}).want(msg.Busy)
		p.propose(state.Prepare, foreign(3), put("other", "v")).want(msg.Served)

		written, committed := p.write(put("k3", "v")), p.propose(state.Commit, state.TxnID{}, put("k4", "v"))
		p.wantWaiting(written, "under a hold")
		p.wantWaiting(committed, "under a hold")
		p.step(1, msg.Confirm).want(msg.Served)
		written.want(msg.Served)
		committed.want(msg.Served)
	})
}

func TestAHoldWaitsForWhatIsUnderWay(t *testing.T) {
	inCluster(t, 1, longLease, func(m *member, p *peer) {
		_, holder := holding(m)
		p.propose(state.Prepare, foreign(1), put("k2", "resolved")).want(msg.Served)
		held := p.step(1, msg.Hold)
		p.wantWaiting(held, "beside a lock")
		p.propose(state.Resolve, foreign(1)).want(msg.Served)
		held.wantPage("k=old k2=resolved")
		p.step(1, msg.ReleaseSnapshot).want(msg.Served)

		p.write(put("k", "new"))
		held = p.step(2, msg.Hold)
		p.wantWaiting(held, "before a write that waits for a holder")
		holder.obey(lease.Invalidate, lease.Confirm)
		held.wantPage("k=new k2=resolved")
	})
}

func TestAHoldLapsesAndCannotBeConfirmedAfterAWrite(t *testing.T) {
	inCluster(t, 3, shortLease, func(m *member, p *peer) {
		for id, step := range map[uint64]msg.ReaderStep{1: msg.Confirm, 2: msg.Pin, 3: msg.Checksum} {
			asked := time.Now()
			term := p.step(id, msg.HoldInTurn).want(msg.Served).Held.For
			granted := time.Now()
			p.write(put("k", "v")).result()
			if term <= 0 || time.Since(asked) < term*105/95 || time.Since(granted) > shortLease {
				t.Errorf("a hold for %v kept a write out for %v", term, time.Since(granted))
			}
			p.step(id, step).want(msg.Busy)
		}
		p.step(4, msg.HoldInTurn).want(msg.Served)
		time.Sleep(2 * shortLease)
		p.step(4, msg.Confirm).want(msg.Served) // Nothing has changed.
	})
}

func TestAHoldEndsWithItsKeepersLease(t *testing.T) {
	inCluster(t, 3, time.Second, func(m *member, p *peer) {
		m.isolated.Store(true)
		time.Sleep(600 * time.Millisecond)
		var left time.Duration
		m.is(func(k *keeper) bool { left = k.rounds.lease.Left(k.now()); return true })
		if term := p.step(1, msg.Hold).want(msg.Served).Held.For; term > left {
			t.Errorf("a keeper with %v left granted a hold for %v", left, term)
		}
		confirm := readerRequest(1, msg.Confirm)
		confirm.Quorum = true
		p.ask(confirm).want(msg.NotKeeper)
	})
}

func TestAHoldOfANestThatRestartsAtOnceHasNoTerm(t *testing.T) {
	inCluster(t, 1, longLease, func(m *member, p *peer) {
		if term := p.step(1, msg.Hold).want(msg.Served).Held.For; term != 0 {
			t.Errorf("the hold is for %v", term)
		}
		m.restart()
		m.keeper()
		p.step(1, msg.Confirm).want(msg.Busy)
	})
}

func TestASurrenderWaitsForAHold(t *testing.T) {
	inCluster(t, 3, longLease, func(m *member, p *peer) {
		p.step(1, msg.Hold).want(msg.Served)
		waiting, handedOver := p.write(put("k", "v")), m.handOver()
		waiting.want(msg.NotKeeper)
		time.Sleep(200 * time.Millisecond)
		if !m.is(func(k *keeper) bool { return k.phase == draining }) {
			t.Fatal("the keeper did not wait")
		}
		p.step(1, msg.ReleaseSnapshot).want(msg.Served)
		handedOver()
	})
}

func TestOverdueCellsAreLoggedAwayBeforeASnapshotAndNoOthersLeaveIt(t *testing.T) {
	for _, first := range []msg.ReaderStep{msg.Hold, msg.ReadAlone} {
		inCluster(t, 1, longLease, func(m *member, p *peer) {
			early, late := put("k1", "early"), put("k2", "late")
			early.TTL, late.TTL = time.Minute, 2*time.Minute
			p.write(early, late).want(msg.Served)
			m.env.Clock.StepWall(90 * time.Second)
			p.step(1, first).wantPage("k2=late")
			pin := readerRequest(1, msg.Pin)
			pin.Reader.Alone = first == msg.ReadAlone
			p.ask(pin).want(msg.Served)

			m.env.Clock.StepWall(-90 * time.Second)
			p.wantValue("k1", "")
			m.env.Clock.StepWall(3 * time.Minute)
			p.wantValue("k2", "")
			p.step(1, msg.ReadPage).wantPage("k2=late")
		})
	}
}

func TestAHoldDoesNotQueueBehindTheWritersOfAnother(t *testing.T) {
	inCluster(t, 1, longLease, func(_ *member, p *peer) {
		p.step(1, msg.Hold).want(msg.Served)
		p.step(2, msg.Hold).want(msg.Served) // Nobody waits yet.
		written := p.write(put("k", "v"))
		p.step(3, msg.Hold).want(msg.Busy)
		queued := p.step(4, msg.HoldInTurn)
		time.Sleep(time.Second)
		p.step(1, msg.ReleaseSnapshot).want(msg.Served)
		p.wantWaiting(written, "under the second hold")
		p.step(2, msg.ReleaseSnapshot).want(msg.Served)
		written.result()

		p.step(5, msg.Hold).want(msg.Busy) // The writers have a gap.
		p.write(put("k", "in the gap")).result()
		queued.wantPage("k=in the gap")
	})
}

func TestARefusedPrepareGetsAGap(t *testing.T) {
	inCluster(t, 1, longLease, func(_ *member, p *peer) {
		p.step(1, msg.Hold).want(msg.Served)
		p.propose(state.Prepare, foreign(1), put("k", "v")).want(msg.Busy)
		time.Sleep(time.Second)
		p.step(1, msg.ReleaseSnapshot).want(msg.Served)
		p.step(2, msg.HoldInTurn)
		time.Sleep(2 * time.Second)
		p.propose(state.Prepare, foreign(2), put("k", "v")).want(msg.Served)
	})
}

func TestAHoldIgnoresWritersThatWaitForAReservation(t *testing.T) {
	inCluster(t, 1, longLease, func(_ *member, p *peer) {
		reserve := reading("k", false)
		reserve.Verb, reserve.Turn.ID = msg.Reserve, 7
		p.ask(reserve).want(msg.Served)
		p.wantWaiting(p.write(put("k", "v")), "past a reservation")
		p.step(1, msg.Hold).wantPage("")
	})
}

func (m *member) pinBytes() (pins int, bytes int64) {
	m.is(func(k *keeper) bool {
		for _, pin := range k.state.Pins() {
			pins, bytes = pins+1, bytes+pin.Bytes
		}
		return true
	})
	return pins, bytes
}

func (m *member) awaitNoHistory() {
	m.t.Helper()
	eventually(m.t, "no pin is left", func() bool { pins, _ := m.pinBytes(); return pins == 0 })
	must(m.t, m.group().Table().Range(state.Saved, "", "", func(row string, _ []byte) bool {
		m.t.Errorf("%q is left", row)
		return false
	}))
}

func putMany(n int, value string) (ops []cell.Op) {
	for i := range n {
		ops = append(ops, put(fmt.Sprintf("k%05d", i), value))
	}
	return ops
}

func TestAPinOutlivesItsKeeperAndNotItsReader(t *testing.T) {
	inCluster(t, 3, shortLease, func(m *member, p *peer) {
		p.write(put("k", "old")).result()
		p.pin(1)
		p.write(append(putMany(3*trimBatch, "v"), put("k", "new"))...).want(msg.Served)
		m.crash()
		m.isolated.Store(true)
		m = m.keeper()
		p = m.peer()
		for range 2 {
			time.Sleep(msg.PinPatience * 2 / 3)
			p.step(1, msg.RenewPin).want(msg.Served)
		}
		p.step(1, msg.ReadPage).wantPage("k=old")
		time.Sleep(msg.PinPatience)
		m.awaitNoHistory()
		p.step(1, msg.ReadPage).wantGone()
	})
}

func TestAnAbandonedPinEndsThoughNoKeeperLastsLong(t *testing.T) {
	inCluster(t, 1, longLease, func(m *member, p *peer) {
		p.pin(1)
		p.write(put("k", "v")).result()
		m.crash()
		time.Sleep(abandonedAfter + time.Second)
		m.restart()
		m.keeper().awaitNoHistory()
	})
}

func TestAPinForgetsWhatWasReadAndEndsPastItsLimit(t *testing.T) {
	inCluster(t, 1, longLease, func(m *member, p *peer) {
		m.is(func(k *keeper) bool { k.env.PinBytes = 40 << 10; return true })
		ops := putMany(1000, strings.Repeat("v", 100))
		p.write(ops...).want(msg.Served)
		p.pin(1)
		page := readerRequest(1, msg.ReadPage)
		for read := 0; read < 600; read += 100 {
			page.Query.Start = ops[read].Key
			p.ask(page).want(msg.Served)
			p.write(ops[read : read+100]...).want(msg.Served)
			time.Sleep(200 * time.Millisecond)
		}
		p.write(ops[600:]...).want(msg.Served)
		p.ask(page).wantGone()
		m.awaitNoHistory()
	})
}

func TestACellThatIsOverdueWhenItsWriteIsAppliedIsInNoSnapshot(t *testing.T) {
	late := put("k", "late")
	late.Expires = 1
	for _, step := range []msg.ReaderStep{msg.Hold, msg.Pin, msg.ReadAlone} {
		inCluster(t, 1, longLease, func(m *member, p *peer) {
			time.Sleep(time.Second) // A sweep finds that nothing is overdue.
			resume := m.stall()
			written, release := p.write(late), func() {}
			if step == msg.ReadAlone { // It waits for no write, but may meet one while it waits for the disk.
				gate := make(chan struct{})
				for range store.MaxReaders() {
					m.env.Reads.Add(func() { <-gate })
				}
				release = func() { written.result(); close(gate) }
			}
			q := readerRequest(1, step)
			q.Reader.Alone = step == msg.Pin
			answer := p.ask(q)
			resume()
			if release(); step == msg.Pin {
				answer.want(msg.Served)
				answer = p.step(1, msg.ReadPage)
			}
			answer.wantPage("")
		})
	}
}

// A lock's expiry is negative, and must not be taken for one that has passed.
func TestAScanOfOneNestTakesNoHoldForAUsersLock(t *testing.T) {
	inCluster(t, 1, longLease, func(m *member, p *peer) {
		p.takeLock("k1", time.Hour)
		defer m.stall()()
		p.write(put("k2", "v")) // A hold would wait for this.
		p.step(1, msg.ReadAlone).wantPage("k1=")
	})
}

func TestAReaderThatMetADeletionGoesBeforeTheNextUnlessItStaysAway(t *testing.T) {
	inCluster(t, 1, shortLease, func(m *member, p *peer) {
		deletion := func(number uint64) answer {
			spans := state.Spans{{Keys: heldKeys, Hashes: m.nest().Home().Home.Share[0], Changes: true, Deletes: true}}
			return p.ask(msg.Request{Verb: msg.Propose, Command: state.Command{Step: state.Prepare, Txn: foreign(number), Spans: spans}})
		}
		turnAway := func(number uint64) {
			deletion(number).want(msg.Served)
			p.step(number, msg.Hold).want(msg.Busy)
			p.propose(state.Abort, foreign(number)).want(msg.Served)
			deletion(number + 1).want(msg.Busy)
		}
		turnAway(1)
		p.step(3, msg.Hold).want(msg.Served)
		p.step(3, msg.ReleaseSnapshot).want(msg.Served)
		turnAway(4)
		time.Sleep(shortLease)
		deletion(6).want(msg.Served)
	})
}
