package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// maxReadies is how many times a group may take work from Raft before others have a turn.
const maxReadies = 4

// takeReadies does the work that Raft has ready.
func (r *replica) takeReadies() {
	for range maxReadies {
		if !r.raft.HasReady() {
			return
		}
		r.takeReady()
	}
	r.group.host.queue.schedule(r.group)
}

// takeReady notes Raft's state, and passes its records, messages and committed entries on.
func (r *replica) takeReady() {
	rd := r.raft.Ready()
	if r.log.take(&rd) {
		r.group.host.changed.Store(true)
	}
	if rd.SoftState != nil {
		r.setRole(rd.RaftState, ID(rd.Lead))
	} else {
		r.setRole(r.role, r.leader)
	}
	r.confirmRounds(rd.ReadStates)
	r.apply.committed = append(r.apply.committed, rd.CommittedEntries...)
	var afterSync []*pb.Message
	for i, m := range rd.Messages {
		switch m.GetType() {
		case pb.MsgStorageAppend:
			afterSync = m.GetResponses()
		case pb.MsgSnap:
			if p := r.peers().find(ID(m.GetTo())); p != nil {
				p.needsSnapshot = true
			}
		default:
			if r.prepareToSend(m, rd.Messages[i+1:]) {
				r.send(m)
			}
		}
	}
	for _, p := range r.peers() {
		p.probed = false
	}
	r.log.afterSync(afterSync, r.deliver)
}

// prepareToSend reports whether to send m, and puts this package's own data in the fields that
// Raft leaves unused in heartbeats and their responses. It drops a pre-vote while the disk is
// stalled, a message that a later one makes needless, and types that never go to peers.
func (r *replica) prepareToSend(m *pb.Message, later []*pb.Message) bool {
	switch m.GetType() {
	case pb.MsgPreVote:
		return !r.driver.stall.severe()
	case pb.MsgHeartbeat:
		m.Index, m.LogTerm = &r.retainAfter, &r.log.commit
		// A later heartbeat confirms all the rounds that this one would.
		return r.lead != nil && !slices.ContainsFunc(later, func(next *pb.Message) bool {
			return next.GetType() == pb.MsgHeartbeat && next.GetTo() == m.GetTo()
		})
	case pb.MsgHeartbeatResp:
		if s := r.driver.stall; s.length() > 0 {
			m.Index, m.LogTerm = new(uint64(s.log)), new(uint64(s.store))
		}
	case pb.MsgApp:
		p := r.peers().find(ID(m.GetTo()))
		if p == nil {
			return true
		}
		// Raft announces every commit with an empty append. That would double the messages
		// for each write, and the next append or heartbeat says the same. Only a new term, a
		// change of configuration and a transfer of leadership need followers to hear at once.
		if len(m.GetEntries()) == 0 && !p.probed && p.toldCommit >= r.log.lastControl && r.lead.handover == nil {
			return false
		}
		p.toldCommit = min(m.GetCommit(), m.GetIndex()+uint64(len(m.GetEntries())))
	}
	return isPeerMessage(m.GetType())
}

// send queues a message once the term and vote that it speaks for are synced. A candidate
// that asked for votes sooner could crash, and win one term twice.
func (r *replica) send(m *pb.Message) {
	if r.log.isSynced(r.log.voteBatch) {
		r.driver.outbox.add(r, fromRaft(r.group.nest, m))
	} else if !r.driver.stall.severe() {
		r.log.afterSync([]*pb.Message{m}, r.deliver)
	}
}

// deliver passes on messages that have waited for the log: to the outbox, or back to Raft.
func (r *replica) deliver(messages []*pb.Message) {
	for _, m := range messages {
		if ID(m.GetTo()) == r.id {
			_ = r.raft.Step(m) // It refuses only our own answers once we are removed.
		} else {
			r.driver.outbox.add(r, fromRaft(r.group.nest, m))
		}
	}
}

// storage shows a replica to Raft, which compares its errors with ==.
type storage struct{ r *replica }

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	l := &s.r.log
	return &pb.HardState{Term: new(l.term), Vote: new(l.vote), Commit: new(l.commit)}, s.r.config.confState(), nil
}

func (s storage) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	t := &s.r.log.tail
	if lo <= t.base {
		return nil, raft.ErrCompacted
	}
	if hi > t.last()+1 {
		return nil, raft.ErrUnavailable
	}
	end := lo
	for end+1 < hi && uint64(t.bytes(lo-1, end+1)) <= maxSize {
		end++
	}
	return t.between(lo-1, end), nil
}

func (s storage) Term(index uint64) (uint64, error) {
	switch t := &s.r.log.tail; {
	case index < t.base:
		return 0, raft.ErrCompacted
	case index > t.last():
		return 0, raft.ErrUnavailable
	default:
		return t.termAt(index), nil
	}
}

func (s storage) LastIndex() (uint64, error)  { return s.r.log.last(), nil }
func (s storage) FirstIndex() (uint64, error) { return s.r.log.base + 1, nil }

// Snapshot returns no data. That goes on a stream, and may be newer.
func (s storage) Snapshot() (*pb.Snapshot, error) {
	applied := s.r.apply.applied
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{
		Index: new(applied), Term: new(s.r.log.termAt(applied)), ConfState: s.r.config.confState(),
	}}, nil
}
