package replica

import (
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// An ID is a Raft id: a node, and the version of the configuration that added
// it to the group. A node that joins again therefore has a greater one.
type ID uint64

const (
	incarnationBits = 64 - ident.MemberBits
	maxIncarnation  = 1<<incarnationBits - 1
)

func makeID(n ident.Node, incarnation uint64) ID { return ID(uint64(n)<<incarnationBits | incarnation) }

// Node returns the node that runs the replica.
func (id ID) Node() ident.Node { return ident.Node(id >> incarnationBits) }

func (id ID) incarnation() uint64 { return uint64(id) & maxIncarnation }

func (id ID) String() string { return fmt.Sprintf("%v.%d", id.Node(), id.incarnation()) }

// A Config lists a group's replicas. Its slices are never modified.
type Config struct {
	Voters   []ID
	Outgoing []ID // The former voters, while a change is joint.
	Learners []ID
	Version  uint64 // The count of applied changes.
}

// Joint reports whether both the old and the new voters must agree.
func (c Config) Joint() bool { return len(c.Outgoing) > 0 }

// Size counts the distinct replicas.
func (c Config) Size() int {
	if !c.Joint() {
		return len(c.Voters) + len(c.Learners)
	}
	return len(c.all())
}

// Has reports whether id is a replica of any kind.
func (c Config) Has(id ID) bool { return c.votes(id) || slices.Contains(c.Learners, id) }

func (c Config) votes(id ID) bool {
	return slices.Contains(c.Voters, id) || slices.Contains(c.Outgoing, id)
}

func (c Config) soleVoter(id ID) bool { return !c.Joint() && len(c.Voters) == 1 && c.Voters[0] == id }

func (c Config) all() []ID {
	ids := slices.Concat(c.Voters, c.Outgoing, c.Learners)
	slices.Sort(ids)
	return slices.Compact(ids)
}

func without(ids []ID, id ID) []ID {
	var rest []ID
	for _, other := range ids {
		if other != id {
			rest = append(rest, other)
		}
	}
	return rest
}

// after returns the configuration that change leads to, or false if change is
// void. It agrees with Raft about every change that it accepts.
func (c Config) after(change *pb.ConfChangeV2) (Config, bool) {
	next := Config{Voters: c.Voters, Learners: c.Learners, Version: c.Version + 1}
	if change.LeaveJoint() {
		return next, c.Joint()
	}
	if r := (codec.Reader{B: change.GetContext()}); r.Uint() != c.Version || c.Joint() {
		return c, false
	}
	if _, joint := change.EnterJoint(); joint {
		next.Outgoing = c.Voters
	}
	for _, step := range change.GetChanges() {
		id := ID(step.GetNodeId())
		next.Voters, next.Learners = without(next.Voters, id), without(next.Learners, id)
		switch step.GetType() {
		case pb.ConfChangeAddNode:
			next.Voters = append(next.Voters, id)
		case pb.ConfChangeAddLearnerNode:
			next.Learners = append(next.Learners, id)
		}
	}
	return next, len(next.Voters) > 0
}

func (c Config) confState() *pb.ConfState {
	raw := func(ids []ID) (out []uint64) {
		for _, id := range ids {
			out = append(out, uint64(id))
		}
		return out
	}
	return &pb.ConfState{Voters: raw(c.Voters), VotersOutgoing: raw(c.Outgoing), Learners: raw(c.Learners), AutoLeave: new(c.Joint())}
}

// encodeConfig returns what a table's mark holds: the replica's id, the version,
// and the lists of voters, outgoing voters and learners, all as varints.
func encodeConfig(self ID, c Config) []byte {
	var w codec.Writer
	w.Uint(uint64(self))
	w.Uint(c.Version)
	for _, ids := range [][]ID{c.Voters, c.Outgoing, c.Learners} {
		codec.WriteList(&w, ids, func(id *ID, w *codec.Writer) { w.Uint(uint64(*id)) })
	}
	return w.B
}

func decodeConfig(b []byte) (ID, Config, error) {
	r := codec.Reader{B: b}
	self, c := ID(r.Uint()), Config{Version: r.Uint()}
	for _, ids := range []*[]ID{&c.Voters, &c.Outgoing, &c.Learners} {
		*ids = codec.ReadList(&r, func(id *ID, r *codec.Reader) { *id = ID(r.Uint()) })
	}
	if len(c.Voters) == 0 || c.Has(0) {
		r.Fail()
	}
	return self, c, r.Done()
}
