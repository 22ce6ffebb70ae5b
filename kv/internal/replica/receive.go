package replica

import (
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// maxUrgentBytes is room beyond the inbox's bound for bodies as small as heartbeats.
const maxUrgentBytes = 4 << 20

var errStale = errors.New("this directory is an old copy; empty it and let the node join again")

func staleError(nest ident.Nest, synced, last uint64) error {
	return fmt.Errorf("nest %d knows this node to have synced entry %d, but its log ends at %d: %w", nest, synced, last, errStale)
}

// Receive takes a body that a peer gave to its Transport, and keeps the memory. It never
// waits for the disk or for the driver.
func (h *Host) Receive(from ident.Node, body []byte) {
	var room [16]message
	messages, err := readMessages(room[:0], from, h.o.Self, body)
	if err != nil {
		h.o.Logger.Warn("dropped a malformed Raft message", "from", from)
		return
	}
	q, groups, onlyEntries := &h.queue, h.groups.Load(), true
	var unclaimed []message // Heartbeats for replicas that are not here.
	q.mu.Lock()
	// Raft resends what a full inbox drops.
	if limit := h.o.Memory.Inbox(); q.messageBytes < limit || q.messageBytes+len(body) < limit+maxUrgentBytes {
		q.messageBytes += len(body) + len(messages)*entryOverhead
		for i := range messages {
			m := &messages[i]
			onlyEntries = onlyEntries && len(m.entries) > 0
			if g := groups.find(m.nest); g != nil && g.id == ID(m.to) {
				g.mailbox.messages = append(g.mailbox.messages, *m)
				q.addLocked(g)
			} else if m.kind == pb.MsgHeartbeat {
				unclaimed = append(unclaimed, *m)
			}
		}
	}
	// Entries could only wait for the next batch, for which the driver wakes anyway.
	canWait := onlyEntries && q.logBusy
	q.mu.Unlock()
	if !canWait {
		signal(q.wake)
	}
	h.askForSnapshots(from, unclaimed)
}

// askForSnapshots answers the heartbeats for replicas that are yet to be made here.
func (h *Host) askForSnapshots(from ident.Node, heartbeats []message) {
	var w codec.Writer
	for _, m := range heartbeats {
		if !h.isNew(m.nest, ID(m.to)) || h.ctx.Err() != nil {
			continue
		}
		if m.commit > 0 {
			_ = h.stop(staleError(m.nest, m.commit, 0))
			return
		}
		answer := message{nest: m.nest, kind: msgAbsent, from: m.to, to: m.from, term: m.term}
		answer.write(&w)
	}
	if len(w.B) > 0 {
		h.o.Transport.Send(from, w.B, true)
	}
}

// receive gives Raft a message from a peer, unless it is to be dropped.
func (r *replica) receive(m *message) error {
	from, current := ID(m.from), m.term >= r.log.term
	p := r.peers().find(from)
	if p != nil && m.term == r.log.term {
		p.hear(m, r.ticks)
	}
	if from == r.leader && current && (m.kind == pb.MsgHeartbeat || m.kind == pb.MsgApp) {
		r.leaderHeard = r.ticks
	}
	switch m.kind {
	case msgAbsent:
		return nil
	case msgApplied, msgRemoved:
		return r.hearApplied(m)
	case pb.MsgHeartbeat:
		if current {
			// A leader names only what we have acknowledged, and so synced.
			if m.commit > r.log.last() {
				return staleError(r.group.nest, m.commit, r.log.last())
			}
			r.retainAfter = m.index
			r.catchUp.hear(m.term, m.logTerm)
		}
	case pb.MsgApp:
		if r.driver.stall.severe() || len(m.entries) > 0 && r.congested() {
			return nil // The leader will send it again.
		}
		if current {
			r.catchUp.hear(m.term, m.commit)
		}
	case pb.MsgHeartbeatResp:
		if p != nil {
			p.stalled = r.driver.stall.overlap(p.stalled, m.index, m.logTerm)
		}
	case pb.MsgPreVote:
		if r.driver.stall.severe() {
			return nil
		}
		r.tellApplied(msgApplied, from)
		if from == r.leader && m.term > r.log.term {
			_ = r.raft.ForgetLeader() // It has restarted or stepped down.
		}
	case pb.MsgTimeoutNow:
		if !r.canServe() {
			return nil
		}
	}
	_ = r.raft.Step(m.toRaft()) // It refuses only answers from removed replicas.
	return nil
}

// maxBacklog bounds the unapplied entries of all groups, beyond those of groups that
// could not move on without more.
func (d *driver) maxBacklog() int64 { return int64(d.host.o.Memory.Backlog()) }

// congested reports whether the node has too many unapplied entries to take more. A group
// that waits for neither its log nor its store always takes them, because it may need
// them to commit those that it has.
func (r *replica) congested() bool {
	return r.driver.backlog > r.driver.maxBacklog() && (r.log.commit > r.apply.applied || !r.log.isSynced(r.log.lastBatch))
}
