package replica

import (
	"encoding/binary"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// A group proposes no more while this many entries or bytes are proposed and not yet applied.
// The count is high enough that, even with distant voters, a new write seldom waits for an
// earlier entry's round trip.
const (
	maxFlightEntries = 32
	maxFlightBytes   = 8 << 20
)

// A leadership is what a replica keeps while Raft has it lead, in one term.
type leadership struct {
	term uint64
	// machineLeads says that the machine was told to lead. A replica that cannot serve leads
	// only in Raft's eyes, until it has found a successor.
	machineLeads bool
	peers        peerList
	handover     *handover
	commits      commitTimer
}

func (r *replica) machineLeads() bool { return r.lead != nil && r.lead.machineLeads }

// peers is empty unless the replica leads.
func (r *replica) peers() peerList {
	if r.lead == nil {
		return nil
	}
	return r.lead.peers
}

// canServe reports whether the machine could serve as the leader.
func (r *replica) canServe() bool { return !r.damaged && !r.log.replacing && !r.diskRulesOutLeading() }

// setRole notes Raft's role, and tells the machine what follows from it.
func (r *replica) setRole(role raft.StateType, leader ID) {
	if leader != r.leader {
		r.group.host.changed.Store(true)
		r.leaderHeard = r.ticks
	}
	r.role, r.leader = role, leader
	if leader != 0 {
		r.election = nil
	}
	leads := role == raft.StateLeader
	if leads {
		r.catchUp.hear(r.log.term, r.log.commit)
	}
	if l := r.lead; l != nil {
		over := !leads || l.term != r.log.term
		if l.machineLeads && (over || !r.canServe()) {
			l.machineLeads = false
			r.group.machine.Follow()
		}
		if over {
			r.lead = nil
		}
	}
	if leads && r.lead == nil {
		r.group.host.counters.Elections.Add(1)
		r.lead = &leadership{term: r.log.term}
		r.lead.peers.follow(r.config, r.id, r.ticks, false)
		if r.canServe() {
			r.lead.machineLeads = true
			r.group.machine.Lead(r.log.term)
		}
	}
}

// reportUnreachable makes Raft stop streaming entries that are being dropped.
func (r *replica) reportUnreachable() {
	for _, p := range r.peers() {
		if slices.Contains(r.unreachable, p.id.Node()) {
			p.gone = true
			r.raft.ReportUnreachable(uint64(p.id))
		}
	}
	r.unreachable = r.unreachable[:0]
}

// propose gives Raft what the machine has waiting. It reports false if some of that has
// to wait longer, for the store or for entries in flight.
func (r *replica) propose() (finished bool) {
	g := r.group
	if !r.machineLeads() || r.lead.handover != nil && r.lead.handover.surrendered.Load() {
		g.hasProposals.Store(false)
		r.proposing = false
		return true
	}
	if g.host.o.Store.Full() {
		return false
	}
	var entries []*pb.Entry
	count, bytes := r.log.last()-r.apply.applied, r.log.bytes(r.apply.applied, r.log.last())
	for count == 0 || count < maxFlightEntries && bytes < maxFlightBytes && r.driver.backlog < r.driver.maxBacklog()/2 {
		g.hasProposals.Store(false)
		data := g.machine.Drain()
		if len(data) == 0 {
			r.proposing = false
			break
		}
		count, bytes = count+1, bytes+int64(len(data))
		entries = wal.AppendEntry(entries, r.apply.applied+count, r.log.term, pb.EntryNormal, data)
		r.lead.commits.start(r.apply.applied + count)
	}
	if len(entries) > 0 {
		if r.tellRaft(pb.MsgProp, uint64(r.id), entries) != nil {
			r.stepDown()
		}
		r.takeReadies()
		r.countBacklog()
		r.publishStatus()
	}
	return !r.proposing
}

// startRounds labels each round with its term. Raft keeps some reads across terms, and
// would answer them in a later one.
func (r *replica) startRounds(rounds []uint64) {
	if !r.machineLeads() {
		return
	}
	for _, round := range rounds {
		label := binary.LittleEndian.AppendUint64(make([]byte, 0, 16), r.lead.term)
		r.raft.ReadIndex(binary.LittleEndian.AppendUint64(label, round))
	}
}

func (r *replica) confirmRounds(states []raft.ReadState) {
	for _, s := range states {
		if r.machineLeads() && binary.LittleEndian.Uint64(s.RequestCtx) == r.lead.term {
			r.group.machine.Confirmed(binary.LittleEndian.Uint64(s.RequestCtx[8:]))
		}
	}
}
