package replica

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func (n *node) alone() (yes bool) {
	n.with(0, func(m *machine) { yes = m.g.alone() })
	return yes
}

// newAlone returns n nodes, of which the first has the only replica and has set Raft aside.
func newAlone(t *testing.T, n int, k hooks.Hooks) (*cluster, *node) {
	c := newCluster(t, n, 1, 1, k)
	c.write(2, 1)
	if !c.nodes[0].alone() {
		t.Fatal("the only replica writes through Raft")
	}
	return c, c.nodes[0]
}

// nudge brings Raft back.
func (n *node) nudge() { must(n.c.t, n.group(0).once(func() error { return nil })) }

func TestOnlyReplicaCommitsNothingBeforeItIsSynced(t *testing.T) {
	_, n := newAlone(t, 1, hooks.Hooks{})
	before := n.status()
	release := n.disk.Hang()
	defer release()
	done := n.propose(0, "k=v")
	wantNoProgress := func(when string) {
		t.Helper()
		n.wait(2)
		if s := n.status(); s.Commit != before.Commit || s.Applied != before.Applied || len(done) > 0 {
			t.Fatalf("%s, an entry that is not synced took effect: %+v", when, s)
		}
	}
	wantNoProgress("alone")
	n.nudge()
	wantNoProgress("with Raft back")
	if release(); !<-done || n.status().Term != before.Term {
		t.Fatalf("the write did not outlast Raft's return: %+v", n.status())
	}
}

func TestOnlyReplicaConfirmsRoundsWithoutItsDisk(t *testing.T) {
	_, n := newAlone(t, 1, hooks.Hooks{})
	defer n.disk.Hang()()
	n.propose(0, "k=v")
	n.confirm(7)
	eventually(t, "the round is confirmed", func() bool { return n.confirmed(7) })
}

func TestRaftReturnsForEntriesThatWaitForAFullStore(t *testing.T) {
	c, n := newAlone(t, 1, hooks.Hooks{FlushBytes: 1 << 10})
	resume := make(chan struct{})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	n.at("flush/before-commit", func() error { <-resume; return nil })
	var writes []<-chan bool
	n.with(0, func(m *machine) {
		for i := range 20 {
			entry, done := fmt.Sprintf("k%d=%01000d", i, i), make(chan bool, 1)
			m.queue, m.waiting[entry], writes = append(m.queue, entry), done, append(writes, done)
		}
		m.g.Wake()
	})
	eventually(t, "committed entries wait", func() bool { s := n.status(); return n.store.Full() && s.Commit > s.Applied })
	n.nudge()
	release()
	for i, done := range writes {
		if eventually(t, "a write ends", func() bool { return len(done) > 0 }); !<-done {
			t.Fatalf("write %d failed", i)
		}
	}
	c.write(1, 1)
}

func TestOnlyReplicaAnswersAMessage(t *testing.T) {
	c, n := newAlone(t, 2, hooks.Hooks{})
	var answered atomic.Bool
	c.pass(func(m *message) bool {
		answered.CompareAndSwap(false, m.kind == pb.MsgPreVoteResp && m.reject)
		return false
	})
	s := n.status()
	var w codec.Writer
	(&message{kind: pb.MsgPreVote, from: uint64(makeID(2, 0)), to: uint64(s.Self), term: s.Term - 1}).write(&w)
	n.host.Load().Receive(2, w.B)
	eventually(t, "the stray candidate is refused", answered.Load)
	if c.write(2, 1); n.status().Term != s.Term {
		t.Fatalf("the term went from %d to %d", s.Term, n.status().Term)
	}
}

func TestRaftStaysForAChangeWhoseCallerHasGone(t *testing.T) {
	c, n := newAlone(t, 2, hooks.Hooks{})
	syncs, release := n.disk.Syncs(), n.disk.Hang()
	defer release()
	n.nudge() // Its empty entry must be applied before a change can be proposed.
	eventually(t, "a sync begins", func() bool { return n.disk.Syncs() > syncs })
	holdNext := n.disk.Hang()
	defer holdNext()
	n.propose(0, "first=v")
	release()
	eventually(t, "the next sync begins", func() bool { return n.disk.Syncs() > syncs+1 })

	ctx, giveUp := context.WithCancel(c.ctx)
	var caller sync.WaitGroup
	caller.Go(func() { _, _ = n.group(0).AddLearner(ctx, 2) })
	holds := func(f func(*Group) bool) func() bool {
		return func() (ok bool) { n.with(0, func(m *machine) { ok = f(m.g) }); return ok }
	}
	eventually(t, "the change is proposed", holds(func(g *Group) bool {
		return g.tail.entries[len(g.tail.entries)-1].GetType() == pb.EntryConfChangeV2
	}))
	giveUp()
	caller.Wait()
	eventually(t, "its task is gone", holds(func(g *Group) bool { return len(g.tasks) == 0 }))
	done := n.propose(0, "second=v")
	if holdNext(); !<-done {
		t.Fatal("the write failed")
	}
	c.acked[0]["second"] = "v"
	c.wantAll(c.nodes...)
}

func TestBusyReplicaGainsAndLosesCompanyInOneTerm(t *testing.T) {
	c, n := newAlone(t, 2, hooks.Hooks{SegmentBytes: 4 << 10}) // With little retained, no learner would catch up.
	term := n.status().Term
	var stop atomic.Bool
	var writers sync.WaitGroup
	var written [8]int
	finish := func() { stop.Store(true); writers.Wait() }
	defer finish()
	for w := range written {
		writers.Go(func() {
			for ; !stop.Load(); written[w]++ {
				if !<-n.propose(0, fmt.Sprint(w, "/", written[w], "=v")) {
					t.Error("a write failed")
					return
				}
			}
		})
	}
	for range 50 {
		n.nudge()
		eventually(t, "Raft is set aside again", n.alone)
	}
	id := c.addLearner(c.nodes[1])
	if c.swap(id, 0); n.alone() {
		t.Fatal("one of two voters has set Raft aside")
	}
	c.swap(0, id)
	eventually(t, "the last voter sets Raft aside", n.alone)
	c.swap(c.addLearner(c.nodes[1]), 0)
	if finish(); n.status().Term != term {
		t.Errorf("the term went from %d to %d", term, n.status().Term)
	}
	for w, count := range written {
		for i := range count {
			c.acked[0][fmt.Sprint(w, "/", i)] = "v"
		}
	}
	c.wantAll(c.nodes...)
	for _, n := range c.nodes {
		n.crash()
		n.start()
	}
	c.wantAll(c.nodes...)
}

func TestOnlyReplicaSurvivesPowerLossAsRaftReturns(t *testing.T) {
	c, n := newAlone(t, 1, small)
	for round := range 12 {
		c.write(3, 700)
		n.propose(0, fmt.Sprint("unacknowledged", round, "=u"))
		if round%3 > 0 {
			n.nudge()
		}
		if round%3 > 1 {
			c.write(2, 1)
		}
		n.crash()
		n.start()
	}
	c.wantAll(n)
}
