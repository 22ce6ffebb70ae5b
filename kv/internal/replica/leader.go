package replica

import (
	"context"
	"encoding/binary"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

const (
	// A group proposes no more while this much is unapplied. Enough entries may be
	// in flight that a distant quorum adds little wait for a turn.
	maxFlightEntries = 32
	maxFlightBytes   = 8 << 20
	// recentTicks is how lately a peer must have answered to count as up.
	recentTicks = electionTicks
)

// leadership is what a group keeps while Raft has it lead.
type leadership struct {
	peersTerm uint64 // The term in which Raft leads, or 0.
	// leadTerm is the term that the machine was told to lead, or 0. A replica that
	// is not fit leads only in Raft's eyes, until it has found a successor.
	leadTerm uint64
	peers    []*peer
	awake    bool
	hungryAt uint64 // The batch whose start the group is listed as waiting for.
	rounds   []uint64
	handover *handover
}

// A peer is another replica, as its leader sees it.
type peer struct {
	id         ID
	match      uint64
	knownMatch uint64 // As Raft has it, while it is aside.
	heard      int    // The tick of its last answer.
	gone       bool   // A message or a dial has failed since.
	probed     bool   // Raft's next append may be looking for lost entries.
	toldCommit uint64
	stalled    int // Its longest wait for its disk during the leader's present one.

	needsSnapshot bool
	sending       context.CancelFunc // Not nil while a snapshot is on its way.
	retryAt       int
	turnedAway    bool
	pin           uint64 // The index of the snapshot from which it is catching up.
}

func (p *peer) hear(m *message, now int) {
	p.heard, p.gone = now, false
	switch {
	case m.kind == pb.MsgAppResp && !m.reject:
		p.match = max(p.match, m.index)
	case m.kind == pb.MsgAppResp, m.kind == pb.MsgHeartbeatResp:
		p.probed = true
	case m.kind == msgAbsent && p.match == 0:
		p.needsSnapshot = true
	}
}

func (g *Group) peer(id ID) *peer {
	for _, p := range g.peers {
		if p.id == id {
			return p
		}
	}
	return nil
}

func (g *Group) silent(p *peer) bool { return g.ticks-p.heard > recentTicks }
func (g *Group) isUp(p *peer) bool   { return !p.gone && !g.silent(p) }

// fit reports whether the machine could serve.
func (g *Group) fit() bool { return !g.damaged && !g.installing && !g.sidelined() }

// setRole notes Raft's role, and tells the machine what follows from it.
func (g *Group) setRole(role raft.StateType, leader ID) {
	if leader != g.leader {
		g.h.changed.Store(true)
	}
	g.role, g.leader = role, leader
	if leader != 0 {
		g.hurry = nil
	}
	var term uint64
	if role == raft.StateLeader {
		term = g.term
		g.progress.hear(term, g.commit)
	}
	if g.leadTerm != 0 && (g.leadTerm != term || !g.fit()) {
		g.leadTerm, g.rounds = 0, nil
		g.machine.Follow()
	}
	if term == g.peersTerm {
		return
	}
	g.leadership = leadership{peersTerm: term}
	if term != 0 {
		g.trackPeers(false)
		if g.fit() {
			g.leadTerm = term
			g.machine.Lead(term)
		}
	}
}

// trackPeers brings the peers in line with the configuration. One that was just
// added is sure to need a snapshot.
func (g *Group) trackPeers(added bool) {
	g.peers = slices.DeleteFunc(g.peers, func(p *peer) bool {
		removed := !g.config.Has(p.id)
		if removed && p.sending != nil {
			p.sending()
		}
		return removed
	})
	for _, id := range g.config.all() {
		if id != g.id && g.peer(id) == nil {
			g.peers = append(g.peers, &peer{id: id, heard: g.ticks, needsSnapshot: added})
		}
	}
}

// reportUnreachable makes Raft stop streaming entries that are being dropped.
func (g *Group) reportUnreachable() {
	for _, p := range g.peers {
		if slices.Contains(g.unreachable, p.id.Node()) {
			p.gone = true
			g.raft.ReportUnreachable(uint64(p.id))
		}
	}
	g.unreachable = g.unreachable[:0]
}

// calm reports whether there is nothing to tend.
func (g *Group) calm() bool {
	return g.leader != 0 && g.leadTerm == g.peersTerm && g.handover == nil && g.retirement == nil && g.fit() &&
		!slices.ContainsFunc(g.peers, func(p *peer) bool { return p.needsSnapshot })
}

// tend does the work that is off the path of a write.
func (g *Group) tend() {
	g.setRole(g.role, g.leader)
	if g.role == raft.StateLeader {
		g.sendSnapshots()
		g.tendHandover()
	} else {
		g.maybeCampaign()
	}
	g.maybeRepair()
	g.tendRetirement()
}

// drain proposes what the machine has waiting, and reports whether it had any.
func (g *Group) drain() bool {
	h := g.h
	if !g.awake || g.leadTerm == 0 || g.handover != nil && g.handover.surrendered || h.o.Store.Full() {
		return false
	}
	if h.occupied() {
		if g.hungryAt != h.next.number {
			g.hungryAt = h.next.number
			h.hungry = append(h.hungry, g)
		}
		return false
	}
	var entries []*pb.Entry
	flying := g.tail.bytes(g.applied, g.tail.last())
	count, bytes := g.tail.last()-g.applied, flying
	for count == 0 || count < maxFlightEntries && bytes < maxFlightBytes && h.backlog < maxBacklog/2 {
		g.awake = false
		data := g.machine.Drain()
		if len(data) == 0 {
			break
		}
		g.awake = true
		entries = wal.AppendEntry(entries, g.applied+count+1, g.term, pb.EntryNormal, data)
		count, bytes = count+1, bytes+int64(len(data))
	}
	if len(entries) == 0 {
		return false
	}
	if g.leadSteadily(entries, bytes-flying) || g.h.stop(g.needRaft()) != nil {
		return true
	}
	if g.tellRaft(pb.MsgProp, uint64(g.id), entries) != nil {
		g.stepDown()
	}
	return true
}

// startRounds labels each round with its term. Raft keeps some reads across
// terms, and would answer them in a later one.
func (g *Group) startRounds() {
	if g.alone() {
		rounds := g.rounds
		g.rounds = nil // The machine may ask for another.
		for _, round := range rounds {
			g.machine.Confirmed(round, g.commit)
		}
		return
	}
	for _, round := range g.rounds {
		label := binary.LittleEndian.AppendUint64(make([]byte, 0, 16), g.leadTerm)
		g.raft.ReadIndex(binary.LittleEndian.AppendUint64(label, round))
	}
	g.rounds = g.rounds[:0]
}

func (g *Group) confirmRounds(states []raft.ReadState) {
	for _, s := range states {
		if binary.LittleEndian.Uint64(s.RequestCtx) == g.leadTerm {
			g.machine.Confirmed(binary.LittleEndian.Uint64(s.RequestCtx[8:]), s.Index)
		}
	}
}
