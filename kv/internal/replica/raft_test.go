package replica

import (
	"errors"
	"testing"
	"testing/synctest"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

// A forwarded proposal could be appended in a term that its machine never led.
func TestFollowerRefusesAProposalRatherThanForwardIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		_, others := c.settled()
		g := others[0].group(0)
		eventually(t, "a follower that knows its leader is asked", func() (asked bool) {
			must(t, g.call(func(r *replica) error {
				s := r.raft.BasicStatus()
				if asked = s.RaftState == raft.StateFollower && s.Lead != 0; asked {
					if err := r.raft.Propose([]byte("k=v")); !errors.Is(err, raft.ErrProposalDropped) {
						t.Errorf("proposing gave %v", err)
					}
				}
				return nil
			}))
			return asked
		})
	})
}

func TestRemovedLeaderStepsDownWithoutBeingDeposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		id, g := c.addLearner(c.nodes[1]), c.nodes[0].group(0)
		// It hears of no later term, and of nothing that would let it be dropped.
		term := g.Status().Term
		c.pass(func(m *message) bool {
			return ID(m.to) != g.id || m.term == term && (m.kind == pb.MsgAppResp || m.kind == pb.MsgHeartbeatResp || m.kind == msgAbsent)
		})
		c.swap(id, g.id)
		must(t, g.call(func(r *replica) error {
			if r.raft.BasicStatus().RaftState == raft.StateLeader {
				return errors.New("it still leads the group that removed it")
			}
			return nil
		}))
	})
}

// A Raft that is started afresh takes the whole tail for synced.
func TestNothingUnsyncedIsAppliedAfterSteppingDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, _ := c.settled()
		before, g := leader.status().Applied, leader.group(0)
		defer leader.disk.Hang()()
		leader.propose(0, "k=v")
		eventually(t, "the others commit the entry", func() bool { return leader.status().Commit > before })
		must(t, g.call(func(r *replica) error { r.stepDown(); return nil }))
		if leader.wait(2); leader.status().Applied != before {
			t.Fatalf("applied an entry that is not synced: %+v", leader.status())
		}
	})
}
