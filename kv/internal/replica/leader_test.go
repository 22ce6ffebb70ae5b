package replica

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func (n *node) confirm(round uint64) { n.with(0, func(m *machine) { m.g.Confirm(round) }) }

func (n *node) confirmed(round uint64) (yes bool) {
	n.with(0, func(m *machine) { yes = slices.Contains(m.confirmed, round) })
	return yes
}

func TestWaitingWritesOfAllGroupsShareOneSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 16, hooks.Hooks{})
		n := c.nodes[0]
		c.write(1, 1)
		before, release := n.disk.Syncs(), n.disk.Hang()
		defer release()
		writes := []<-chan bool{n.propose(0, "first=v")}
		eventually(t, "a sync begins", func() bool { return n.disk.Syncs() > before })
		for nest := range ident.Nest(16) {
			writes = append(writes, n.propose(nest, "k=v"))
		}
		release()
		for _, done := range writes {
			<-done
		}
		if n.wait(2); n.disk.Syncs() != before+2 {
			t.Fatalf("%d syncs, want 2", n.disk.Syncs()-before)
		}
	})
}

func TestCommitsAloneAreNotAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		c.settled()
		var empty, beats atomic.Int32
		c.pass(func(m *message) bool {
			if m.kind == pb.MsgApp && len(m.entries) == 0 {
				empty.Add(1)
			} else if m.kind == pb.MsgHeartbeatResp {
				beats.Add(1)
			}
			return true
		})
		c.write(100, 10)
		c.wantAll(c.nodes...)
		// Each answer to a heartbeat may draw a probe, and so may the last commit before the count began.
		if empty.Load() > beats.Load()+4 {
			t.Fatalf("%d empty appends beside %d heartbeats", empty.Load(), beats.Load())
		}
	})
}

func TestLostAppendsAreSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		var count atomic.Int32
		c.pass(func(m *message) bool { return m.kind != pb.MsgApp && m.kind != pb.MsgAppResp || count.Add(1)%5 != 0 })
		c.write(12, 10)
		c.wantAll(c.nodes...)
	})
}

// Under the race detector, copying the entry can hold up a node or the process for seconds.
func TestLargestEntryIsReplicated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 2, 1, hooks.Hooks{ElectionTicks: 600})
		c.put(0, "big", strings.Repeat("v", 20<<20-4))
		c.wantAll(c.nodes...)
	})
}

func TestRoundsNeedAQuorumButNoDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, _ := c.settled()
		for _, n := range c.nodes {
			defer n.disk.Hang()()
		}
		leader.propose(0, "k=v")
		leader.confirm(1)
		eventually(t, "the round is confirmed", func() bool { return leader.confirmed(1) })
		leader.isolated.Store(true)
		leader.confirm(2)
		if leader.wait(3); leader.confirmed(2) {
			t.Fatal("confirmed with no quorum")
		}
	})
}

// Raft parks a read until the leader's first commit, and keeps it across terms.
func TestRoundOfAnEarlierTermIsNeverConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		n := others[0]
		c.pass(func(m *message) bool { return m.kind != pb.MsgAppResp || ID(m.to).Node() != n.id })
		must(t, leader.group(0).HandOver(c.ctx, n.id))
		n.confirm(1)
		n.wait(1)
		// A newer term deposes it, with no restart of its Raft.
		g := n.group(0)
		must(t, g.call(func(r *replica) error {
			return r.raft.Step(&pb.Message{Type: pb.MsgAppResp.Enum(), From: new(uint64(makeID(leader.id, 0))), Term: new(r.log.term + 1)})
		}))
		c.filter.Store(nil)
		c.onLeader(func(g *Group) error { return g.HandOver(c.ctx, n.id) })
		c.write(1, 1)
		n.confirm(2)
		eventually(t, "the new round is confirmed", func() bool { return n.confirmed(2) })
		if n.confirmed(1) {
			t.Fatal("a round was confirmed in a later term")
		}
	})
}

func TestIsolatedLeaderStepsDownAndLosesItsUncommittedEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, _ := c.settled()
		leader.isolated.Store(true)
		if <-leader.propose(0, "lost=v") {
			t.Fatal("an isolated leader acknowledged a write")
		}
		c.write(2, 10)
		leader.isolated.Store(false)
		c.wantAll(c.nodes...)
		leader.crash()
		leader.start()
		c.wantAll(c.nodes...)
	})
}

func TestRefusedLeaderIsReplacedBeforeAnElectionTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		c.write(1, 1)
		leader.kill()
		for _, n := range others {
			// Tasks run in order, so this one sees what PeerRefused did.
			g := n.group(0)
			must(t, g.call(func(r *replica) error {
				if r.leader.Node() == leader.id {
					return errors.New("it still follows the dead leader")
				}
				return nil
			}))
		}
		c.write(1, 1)
		c.wantAll(others...)
	})
}

func TestHandOverSurrendersFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 4, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		g := leader.group(0)
		if err := g.HandOver(c.ctx, 4); !errors.Is(err, fault.ErrUnavailable) || !leader.leads(0) {
			t.Fatalf("handing over to a node with no vote: %v", err)
		}
		must(t, g.HandOver(c.ctx, others[1].id))
		leader.with(0, func(m *machine) { m.check(m.surrenders == 1 && m.term == 0, "did not surrender once") })
		if err := g.HandOver(c.ctx, 0); !errors.Is(err, ErrNotLeader) || !others[1].leads(0) {
			t.Fatalf("after the handover: %v", err)
		}
		must(t, others[1].group(0).HandOver(c.ctx, 0))
		c.write(1, 1)
	})
}

func TestFailedHandOverEndsTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, _ := c.settled()
		term := leader.status().Term
		c.pass(func(m *message) bool { return m.kind != pb.MsgTimeoutNow })
		if err := leader.group(0).HandOver(c.ctx, 0); !errors.Is(err, fault.ErrUnavailable) {
			t.Fatalf("got %v", err)
		}
		if c.write(1, 1); c.leader(0).status().Term == term {
			t.Fatal("it serves again in the term that it surrendered")
		}
	})
}

func TestSoleVoterOnlySurrenders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{})
		n := c.leader(0)
		must(t, n.group(0).HandOver(c.ctx, 0))
		n.with(0, func(m *machine) { m.check(m.surrendered && m.term != 0, "did not surrender") })
	})
}

func TestLeaderSeesASilentVoter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		eventually(t, "a follower has caught up", func() bool { return others[0].status().CaughtUp })
		others[0].isolated.Store(true)
		eventually(t, "it is silent", func() bool {
			p := leader.status().Peers[makeID(others[0].id, 0)]
			return p.Silent > recentTicks*tickInterval && !p.CaughtUp
		})
		leader.with(0, func(m *machine) { m.check(!m.g.Status().Settled, "settled with a silent voter") })
	})
}
