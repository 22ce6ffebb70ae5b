package replica

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

func wantAside(t *testing.T, want bool, nodes ...*cranked) {
	t.Helper()
	for _, n := range nodes {
		if n.g.aside() != want {
			t.Fatalf("at node %d, that Raft is aside is %v", n.id, !want)
		}
	}
}

// nextAppend returns one entry that would follow the log of to.
func nextAppend(leader, to *cranked, kind pb.EntryType) *message {
	last := to.g.tail.last()
	m := leader.g.compose(pb.MsgApp, leader.g.id, to.g.id, last)
	m.logTerm, m.entries = m.term, []*pb.Entry{{Type: &kind, Term: new(m.term), Index: new(last + 1), Data: []byte("x")}}
	return &m
}

func forge(from, to *cranked, m *message) letter {
	var w codec.Writer
	m.write(&w)
	return letter{from, to, w.B}
}

func TestSteadyWriteNeedsItsLeadersSyncAndOneMore(t *testing.T) {
	t.Parallel()
	for _, leaderFirst := range []bool{true, false} {
		_, leader, a, b := newCrank(t)
		done := leader.write("k=v")
		a.hear()
		b.hear()
		order := []*cranked{a, b, leader}
		if leaderFirst {
			order = []*cranked{leader, a}
		}
		for _, n := range order {
			if len(done) > 0 {
				t.Fatalf("the write ended before node %d had synced", n.id)
			}
			n.sync()
			leader.hear()
		}
		if wantAside(t, true, leader, a, b); len(done) == 0 || !<-done {
			t.Fatal("the write has not succeeded")
		}
	}
}

func TestFollowerAppliesManyEntriesAtOnceOrAtTheNextTick(t *testing.T) {
	t.Parallel()
	k, leader, a, _ := newCrank(t)
	for i, value := range []string{"v", "v", strings.Repeat("v", followerApplyBytes), "v"} {
		before := a.g.applied
		leader.write(fmt.Sprint(i, "=", value))
		// An entry's commit comes with the next one.
		if k.settle(k.nodes...); (a.g.applied > before) != (i == 3) {
			t.Fatalf("with write %d the follower went from entry %d to %d", i, before, a.g.applied)
		}
	}
	if k.tick(k.nodes...); a.g.applied != leader.g.applied {
		t.Fatalf("the follower is at entry %d of %d", a.g.applied, leader.g.applied)
	}
}

func TestBusyLeaderThatHearsNobodyStepsDown(t *testing.T) {
	t.Parallel()
	k, leader, _, _ := newCrank(t)
	for i := range 2 * electionTicks {
		if leader.write(fmt.Sprint(i, "=v")); i == 0 {
			wantAside(t, true, leader)
		}
		k.tick(leader)
	}
	if leader.leads(0) {
		t.Fatal("it still leads")
	}
}

func TestSilentFollowerIsSentNoMoreThanRaftWould(t *testing.T) {
	t.Parallel()
	k, leader, a, b := newCrank(t)
	for i := range 80 {
		done := leader.write(fmt.Sprint("k=", i, strings.Repeat("v", 100<<10)))
		if k.settle(leader, a); len(done) == 0 {
			t.Fatalf("write %d is not applied", i)
		}
	}
	sent := 0
	for _, l := range k.take(b) {
		sent += len(l.body)
	}
	if sent > maxFlowBytes+maxAppendBytes {
		t.Fatalf("%d bytes were sent", sent)
	}
	for range 3 {
		k.tick(k.nodes...)
	}
	if b.g.applied != leader.g.applied {
		t.Fatalf("the follower is at entry %d of %d", b.g.applied, leader.g.applied)
	}
}

func TestRaftMendsALostAppendAndIsSetAsideAgain(t *testing.T) {
	t.Parallel()
	k, leader, a, b := newCrank(t)
	leader.write("lost=v")
	k.take(b)
	k.settle(k.nodes...)
	leader.write("next=v")
	if k.settle(k.nodes...); b.g.tail.last() != leader.g.tail.last() {
		t.Fatalf("the follower's log ends at %d of %d", b.g.tail.last(), leader.g.tail.last())
	}
	k.tick(k.nodes...)
	leader.write("later=v")
	k.settle(k.nodes...)
	wantAside(t, true, leader, a, b)
}

func TestFollowerLeavesAChangeOfConfigurationToRaft(t *testing.T) {
	t.Parallel()
	k, leader, a, _ := newCrank(t)
	leader.write("k=v")
	k.settle(k.nodes...)
	wantAside(t, true, a)
	// The change is not yet applied when the plain entry comes.
	for _, kind := range []pb.EntryType{pb.EntryConfChangeV2, pb.EntryNormal} {
		forge(leader, a, nextAppend(leader, a, kind)).deliver()
		k.settle(a)
		wantAside(t, false, a)
	}
}

func TestAcknowledgementOfAnEarlierTermCommitsNothing(t *testing.T) {
	t.Parallel()
	_, leader, a, _ := newCrank(t)
	done := leader.write("k=v")
	leader.sync()
	m := a.g.compose(pb.MsgAppResp, a.g.id, leader.g.id, leader.g.tail.last())
	m.term--
	if forge(a, leader, &m).deliver(); len(done) > 0 {
		t.Fatal("the write ended")
	}
}

func TestFollowerTakesNothingAfterAnEntryOfAnotherTerm(t *testing.T) {
	t.Parallel()
	_, leader, a, _ := newCrank(t)
	last, m := a.g.tail.last(), nextAppend(leader, a, pb.EntryNormal)
	m.logTerm--
	if forge(leader, a, m).deliver(); a.g.tail.last() != last {
		t.Fatal("it took the entry")
	}
}

func TestFollowerThatIsLeftAsTheOnlyVoterDoesNotTakeOverItsLeadersTerm(t *testing.T) {
	t.Parallel()
	_, leader, a, _ := newCrank(t)
	a.g.config.Voters = []ID{a.g.id}
	forge(leader, a, nextAppend(leader, a, pb.EntryNormal)).deliver()
	wantAside(t, false, a)
}

func TestRaftReturnsThoughAllThatWasAppliedIsTrimmed(t *testing.T) {
	t.Parallel()
	k, leader, a, _ := newCrank(t)
	// Both commit an entry that Raft knows of, with Raft aside.
	leader.write("first=" + strings.Repeat("v", followerApplyBytes))
	k.settle(a)
	leader.sync()
	for _, n := range []*cranked{leader, a} {
		must(t, n.g.needRaft())
	}
	leader.write("second=v")
	leader.hear()
	leader.sync()
	leader.write("third=v")
	a.hear()
	for _, n := range []*cranked{leader, a} {
		if wantAside(t, true, n); n.g.applied == n.g.knownApplied {
			t.Fatalf("node %d has applied nothing without Raft", n.id)
		}
		n.g.tail.trim(n.g.applied)
		must(t, n.g.needRaft())
	}
}

func TestHungFollowerTakesNoEntries(t *testing.T) {
	t.Parallel()
	k, leader, a, _ := newCrank(t)
	leader.write("first=v")
	a.hear()
	k.settle(leader)
	last := a.g.tail.last()
	a.h.stall.write = hungTicks
	leader.write("second=v")
	if a.hear(); a.g.tail.last() != last {
		t.Fatal("it took one")
	}
}

func TestNodeStopsIfRaftDisagreesAboutACommit(t *testing.T) {
	t.Parallel()
	_, leader, _, _ := newCrank(t)
	leader.write("k=v")
	leader.g.commit++
	if err := leader.h.pass(true, true); err == nil || !strings.Contains(err.Error(), "but Raft makes it") {
		t.Fatalf("got %v", err)
	}
}

// Each turn checks what is acknowledged, committed and applied against the disks.
func TestSteadyGroupsKeepRaftsRulesInAnyOrderOfEvents(t *testing.T) {
	t.Parallel()
	var aside, terms uint64
	for seed := range uint64(12) {
		k, _, _, _ := newCrank(t)
		k.shuffle(rand.New(rand.NewPCG(seed, 6)), func(n *cranked) {
			if n.g.aside() {
				aside++
			}
		})
		for range 10 * electionTicks {
			k.tick(k.nodes...)
		}
		for _, n := range k.nodes {
			if last := k.nodes[0].g.tail.last(); n.g.applied != last {
				t.Fatalf("with seed %d, node %d ends at entry %d of %d", seed, n.id, n.g.applied, last)
			}
		}
		terms += k.nodes[0].g.term - foundingTerm
	}
	if aside < 10_000 || terms < 24 {
		t.Errorf("Raft was aside at only %d steps, in %d terms", aside, terms)
	}
}

// shuffle goes through spells of calm, of a bad network, and of one node being cut off.
func (k *crank) shuffle(random *rand.Rand, observe func(*cranked)) {
	const spells, steps = 40, 400
	for spell := range spells {
		lossy, cutOff := random.IntN(3) == 0, random.IntN(8)
		for step := range steps {
			n := k.nodes[random.IntN(len(k.nodes))]
			switch dice := random.IntN(100); {
			case dice < 20:
				n.write(fmt.Sprint(spell, "/", step, "=", strings.Repeat("v", 1<<random.IntN(14))))
			case dice < 50:
				n.sync()
			case dice < 53, dice < 68 && cutOff < len(k.nodes):
				n.turn(true)
			case len(k.post) > 0:
				k.carry(random, lossy, cutOff)
			}
			observe(n)
		}
	}
}

// carry delivers one letter, or if lossy may lose it, repeat it or let it overtake.
func (k *crank) carry(random *rand.Rand, lossy bool, cutOff int) {
	i, fate := 0, -1
	if lossy {
		i, fate = random.IntN(min(len(k.post), 3)), random.IntN(10)
	}
	l := k.post[i]
	if fate != 0 {
		k.post = slices.Delete(k.post, i, i+1)
	}
	if fate != 1 && int(l.from.id)-1 != cutOff && int(l.to.id)-1 != cutOff {
		l.deliver()
	}
}
