package replica

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// AddLearner adds a replica without a vote on n, or returns the one that is
// there. It comes into being when its snapshot arrives. This and the other
// changes are for the leader.
func (g *Group) AddLearner(ctx context.Context, n ident.Node) (id ID, err error) {
	if n == 0 || n>>ident.MemberBits != 0 {
		return 0, fmt.Errorf("%w: node %v is not a member", fault.ErrInvalid, n)
	}
	onNode := func(id ID) bool { return id.Node() == n }
	err = g.change(ctx, func(c Config) bool {
		i := slices.IndexFunc(c.Learners, onNode)
		if i >= 0 {
			id = c.Learners[i]
		}
		return i >= 0
	}, func(_ *replica, c Config) (*pb.ConfChangeV2, error) {
		if slices.ContainsFunc(c.Voters, onNode) {
			return nil, fmt.Errorf("%w: node %v already votes in nest %d", fault.ErrInvalid, n, g.nest)
		}
		if c.Version >= maxIncarnation {
			return nil, fmt.Errorf("%w: nest %d has used up its Raft ids; restore a backup into a new cluster", fault.ErrInvalid, g.nest)
		}
		return withStep(&pb.ConfChangeV2{}, pb.ConfChangeAddLearnerNode, makeID(n, c.Version+1)), nil
	})
	return id, err
}

// RemoveLearner removes a replica that has no vote, if it is there.
func (g *Group) RemoveLearner(ctx context.Context, id ID) error {
	return g.change(ctx, func(c Config) bool { return !c.Has(id) }, func(_ *replica, c Config) (*pb.ConfChangeV2, error) {
		if c.votes(id) {
			return nil, fmt.Errorf("%w: replica %v votes in nest %d", fault.ErrInvalid, id, g.nest)
		}
		return withStep(&pb.ConfChangeV2{}, pb.ConfChangeRemoveNode, id), nil
	})
}

// Swap gives the learner promote a vote, once it has caught up, and removes the
// replica remove, in one joint change. Either may be 0. It changes nothing unless most
// of the resulting voters answer first, and returns when the configuration is no longer joint.
func (g *Group) Swap(ctx context.Context, promote, remove ID) error {
	var call rollCall
	return g.change(ctx, func(c Config) bool {
		return (promote == 0 || c.votes(promote)) && !c.Has(remove)
	}, func(r *replica, c Config) (*pb.ConfChangeV2, error) {
		if promote != 0 && (!c.Has(promote) || promote == remove) {
			return nil, fmt.Errorf("%w: %v is not a learner of nest %d that could stay", fault.ErrInvalid, promote, g.nest)
		}
		if call.index != 0 {
			if ok, err := call.answered(r); !ok {
				return nil, err
			}
		}
		change, voters := &pb.ConfChangeV2{Transition: pb.ConfChangeTransitionJointImplicit.Enum()}, without(c.Voters, remove)
		if slices.Contains(c.Learners, promote) {
			if !r.peers().find(promote).caughtUp(r.ticks, r.catchUp.goal) {
				return nil, nil
			}
			withStep(change, pb.ConfChangeAddNode, promote)
			voters = append(voters, promote)
		} else if c.soleVoter(remove) {
			return nil, fmt.Errorf("%w: %v is the last voter of nest %d", fault.ErrInvalid, remove, g.nest)
		}
		if call.index == 0 {
			return nil, call.begin(r, voters)
		}
		if c.Has(remove) {
			withStep(change, pb.ConfChangeRemoveNode, remove)
		}
		return change, nil
	})
}

func withStep(change *pb.ConfChangeV2, kind pb.ConfChangeType, id ID) *pb.ConfChangeV2 {
	change.Changes = append(change.Changes, &pb.ConfChangeSingle{Type: &kind, NodeId: new(uint64(id))})
	return change
}

// change proposes what plan returns, or waits if that is nil, until the
// configuration is as wanted. Raft may turn a proposal into an empty entry and
// say nothing, so only the result counts.
func (g *Group) change(ctx context.Context, wanted func(Config) bool, plan func(*replica, Config) (*pb.ConfChangeV2, error)) error {
	began := false
	return g.await(ctx, func(r *replica) (bool, error) {
		began = began || r.machineLeads()
		switch {
		case began && !r.config.Joint() && wanted(r.config):
			return true, nil
		case !r.machineLeads():
			return true, ErrNotLeader
		case r.config.Joint(), r.log.lastControl > r.apply.applied, r.lead.handover != nil:
			return false, nil
		}
		change, err := plan(r, r.config)
		if change == nil {
			return false, err
		}
		if err := g.host.at("config/before-propose"); err != nil {
			return true, err
		}
		change.Context = binary.AppendUvarint(nil, r.config.Version)
		if err := r.raft.ProposeConfChange(change); err != nil {
			return true, fault.Unavailable(err)
		}
		r.takeReady()
		return false, nil
	})
}
