package replica

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func (n *node) wantDropped() {
	n.c.t.Helper()
	eventually(n.c.t, "the replica is dropped", func() bool { return n.group(0) == nil && len(n.store.Tables()) == 0 })
}

func TestSwapReplacesAVoterInOneJointChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 4, 3, 1, hooks.Hooks{})
		c.write(5, 100)
		leader, others := c.settled()
		old, fresh := others[0], c.nodes[3]
		id := c.addLearner(fresh)
		c.swap(id, makeID(old.id, 0))
		// One change adds the learner, one enters the joint state and one leaves it.
		if got := leader.status().Config; got.Version != 3 || got.Size() != 3 || !slices.Contains(got.Voters, id) {
			t.Fatalf("got %+v", got)
		}
		old.host.Load().Removed(0, leader.status().Config)
		old.wantDropped()
		leader.kill()
		c.write(2, 10)
		c.wantAll(others[1:]...)
	})
}

func TestSwapWaitsForTheLearnerAndRefusesNonsense(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		c.nodes[1].isolated.Store(true)
		id, g := c.addLearner(c.nodes[1]), c.nodes[0].group(0)
		if again := c.addLearner(c.nodes[1]); again != id {
			t.Fatalf("added %v beside %v", again, id)
		}
		_, addVoter := g.AddLearner(c.ctx, 1)
		for _, err := range []error{addVoter, g.Swap(c.ctx, 0, g.id), g.Swap(c.ctx, id+1, 0), g.RemoveLearner(c.ctx, g.id)} {
			if !errors.Is(err, fault.ErrInvalid) {
				t.Errorf("got %v", err)
			}
		}
		ctx, cancel := context.WithTimeout(c.ctx, 300*time.Millisecond)
		defer cancel()
		if err := g.Swap(ctx, id, 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("promoting a silent learner: %v", err)
		}
		must(t, g.RemoveLearner(c.ctx, id))
		c.write(1, 1)
	})
}

func TestRemovedReplicaStaysUntilTheRestCanDoWithoutIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		old, fresh := c.nodes[0], c.nodes[1]
		c.write(2, 10)
		id := c.addLearner(fresh)
		// The new voter never hears from its leader that the joint state is over.
		leave := old.status().Applied + 3 // After the roll call, and the start of the joint state.
		var quiet atomic.Bool
		quiet.Store(true)
		c.pass(func(m *message) bool {
			if m.kind == pb.MsgApp || m.kind == pb.MsgHeartbeat {
				return ID(m.to) != id || m.commit < leave
			}
			return m.kind < msgApplied || !quiet.Load()
		})
		c.swap(id, makeID(old.id, 0))
		if old.wait(3); old.leads(0) || !fresh.status().Config.Joint() {
			t.Fatalf("the new voter has %+v", fresh.status())
		}
		quiet.Store(false)
		old.wantDropped()
		c.write(1, 1)
		c.wantAll(fresh)
	})
}

func TestChangeIsAppliedOnlyOnceItsCommitIsSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		n := c.nodes[0]
		n.at("config/applied", func() error { return errCrash })
		_, _ = c.leader(0).group(0).AddLearner(c.ctx, 2)
		_ = n.wantStop("crash")
		n.crash()
		s := n.openStore()
		defer s.Abort()
		states, err := Inspect(n.dir, s)
		if must(t, err); states[0].Commit != states[0].LastIndex {
			t.Fatalf("got %+v", states[0])
		}
	})
}

func TestDroppedReplicaIsNeverMadeAgainButItsNodeMayRejoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		leader, n := c.nodes[0], c.nodes[1]
		g := leader.group(0)
		before := leader.status().Config
		first := c.addLearner(n)
		c.write(2, 10)
		c.wantAll(c.nodes...)
		n.host.Load().Removed(0, before)
		n.wait(2) // An older configuration has not removed it.

		n.isolated.Store(true)
		must(t, g.RemoveLearner(c.ctx, first))
		n.isolated.Store(false)
		n.host.Load().Removed(0, leader.status().Config)
		n.wantDropped()
		n.crash()
		n.start()
		if err := g.offer(c.ctx, request{From: g.id, To: first, Term: 2, Index: 2}, &peer{}); !errors.Is(err, errRefused) {
			t.Fatalf("offering a snapshot to the dropped id: %v", err)
		}

		if second := c.addLearner(n); second <= first {
			t.Fatalf("%v joined after %v", second, first)
		}
		c.write(1, 10)
		c.wantAll(c.nodes...)
		term := n.status().Term
		leader.Send(n.id, encode(&pb.Message{Type: pb.MsgHeartbeat.Enum(), To: new(uint64(first)), Term: new(term + 5)}), true)
		if n.wait(1); n.status().Term != term {
			t.Fatal("a message for the old id reached the new one")
		}
	})
}

func TestNewerIDReplacesAReplicaThatMissedItsRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		n := c.nodes[1]
		first := c.addLearner(n)
		c.write(2, 10)
		c.wantAll(c.nodes...)
		n.crash()
		must(t, c.nodes[0].group(0).RemoveLearner(c.ctx, first))
		second := c.addLearner(n)
		n.start()
		c.write(1, 10)
		c.wantAll(c.nodes...)
		n.crash()
		if n.start(); n.status().Self != second {
			t.Fatalf("restarted as %v, want %v", n.status().Self, second)
		}
		c.wantAll(c.nodes...)
	})
}

func TestReplacementSurvivesACrashAtEachStep(t *testing.T) {
	const leaderRole, oldRole, freshRole = 0, 1, 3
	for point, role := range map[string]int{
		"config/before-propose": leaderRole, "config/before-apply": leaderRole, "config/applied": leaderRole,
		"snapshot/before-send": leaderRole, "snapshot/before-install": freshRole, "snapshot/after-install": freshRole,
		"drop/before-record": oldRole, "drop/after-record": oldRole,
	} {
		t.Run(point, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 4, 3, 1, hooks.Hooks{})
				c.write(3, 100)
				leader, others := c.settled()
				cast := append([]*node{leader}, others...)
				victim, old := cast[role], cast[oldRole]
				victim.at(point, func() error { return errCrash })
				tellOld := func() { old.host.Load().Removed(0, c.leader(0).status().Config) }
				replace := func() {
					c.swap(c.addLearner(cast[freshRole]), makeID(old.id, 0))
					tellOld()
				}
				if role == oldRole {
					replace()
				} else {
					_, _ = leader.group(0).AddLearner(c.ctx, cast[freshRole].id)
				}
				_ = victim.wantStop("crash")
				victim.crash()
				victim.start()
				if role != oldRole {
					replace()
				}
				c.write(1, 10)
				tellOld()
				old.wantDropped()
				c.wantAll(cast[0], cast[2], cast[3])
			})
		})
	}
}

func TestSwapDoesNotCountOnAReplicaThatHasJustDied(t *testing.T) {
	for name, promotes := range map[string]bool{"a voter": false, "a learner": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 4, 3, 1, hooks.Hooks{})
				leader, others := c.settled()
				var promote ID
				if promotes {
					promote = c.addLearner(c.nodes[3])
					c.write(1, 1)
					c.wantAll(c.nodes[3])
					c.nodes[3].isolated.Store(true)
				}
				others[0].isolated.Store(true)
				if err := leader.group(0).Swap(c.ctx, promote, makeID(others[1].id, 0)); !errors.Is(err, fault.ErrUnavailable) {
					t.Errorf("got %v", err)
				}
				c.write(1, 1)
			})
		})
	}
}
