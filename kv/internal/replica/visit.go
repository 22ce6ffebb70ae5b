package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	// maxBacklog bounds the unapplied entries of all groups, beyond those of
	// groups that could not move on without more.
	maxBacklog = 64 << 20
	// maxReadies is how many rounds of work a group gets before others have a turn.
	maxReadies = 4
)

// visit does all that g has to do, or else marks it ripe. Raft is stepped and its
// Ready taken in one hold of the lock, so nobody sees a role that Raft has given up.
func (g *Group) visit(tick bool) error {
	g.Lock()
	defer g.Unlock()
	defer clear(g.mail)
	if g.ripe = false; g.ended {
		return nil
	}
	if tick && g.loaded && !g.installing {
		g.machine.Tick()
	}
	if !g.alone() && (tick || len(g.rounds) > 0 || len(g.unreachable) > 0) {
		if err := g.needRaft(); err != nil {
			return err
		}
	}
	g.startRounds()
	g.reportUnreachable()
	if tick {
		g.tick()
	}
	// A leader's sync frees only its own acknowledgements. Unless Raft is to be
	// stepped anyway, they wait until the next batch is on its way.
	if g.role != raft.StateLeader || len(g.mail) > 0 {
		g.release()
	}
	for i := range g.mail {
		m := &g.mail[i]
		if g.hearSteadily(m) {
			continue
		}
		if err := g.step(m); err != nil {
			return err
		}
	}
	if g.aside() {
		g.keepPace()
	}
	g.takeReadies()
	if g.fit() && g.drain() {
		g.takeReadies()
	}
	g.account()
	g.ripe = g.releasable() || len(g.committed) > 0 || len(g.tasks) > 0 || !g.calm()
	return nil
}

// noteSynced gives Raft what a visit has held back.
func (g *Group) noteSynced() {
	g.Lock()
	defer g.Unlock()
	if !g.ended && g.releasable() {
		g.release()
		g.takeReadies()
	}
}

// reap applies what a visit has left, and does the work that is off the path of a write.
func (g *Group) reap() error {
	g.Lock()
	defer g.Unlock()
	if g.ended {
		return nil
	}
	if err := g.advance(); err != nil {
		return err
	}
	busy := len(g.tasks) > 0 || !g.calm()
	if busy {
		if err := g.needRaft(); err != nil {
			return err
		}
		if g.runTasks(); g.ended {
			return nil
		}
		g.tend()
	}
	var err error
	if g.drain() || busy {
		err = g.advance()
	}
	g.account()
	return err
}

func (g *Group) account() {
	backlog := g.tail.bytes(g.applied, g.tail.last())
	g.h.backlog += backlog - g.backlog
	g.backlog = backlog
}

func (g *Group) tick() {
	g.ticks++
	g.progress.tick()
	for _, p := range g.peers {
		p.stalled = min(p.stalled, g.h.stall.length()) // It ends with ours, even if the peer is silent.
	}
	if !g.alone() {
		g.raft.Tick()
	}
}

// step gives Raft a message from a peer.
func (g *Group) step(m *message) error {
	if err := g.needRaft(); err != nil {
		return err
	}
	from, current := ID(m.from), m.term >= g.term
	if p := g.peer(from); p != nil && m.term == g.term {
		p.hear(m, g.ticks)
	}
	switch m.kind {
	case msgAbsent:
		return nil
	case msgApplied, msgRetiring:
		return g.hearApplied(m)
	case pb.MsgHeartbeat:
		if current {
			// A leader names only what we have acknowledged, and so synced.
			if m.commit > g.tail.last() {
				return staleError(g.nest, m.commit, g.tail.last())
			}
			g.keepAfter = m.index
			g.progress.hear(m.term, m.logTerm)
		}
	case pb.MsgApp:
		if g.refuses(m) {
			return nil
		}
		if current {
			g.progress.hear(m.term, m.commit)
		}
	case pb.MsgHeartbeatResp:
		if p := g.peer(from); p != nil {
			p.stalled = g.h.stall.overlap(p.stalled, m.index, m.logTerm)
		}
	case pb.MsgPreVote:
		if g.h.stall.hung() {
			return nil
		}
		g.tellApplied(msgApplied, from)
		if from == g.leader && m.term > g.term {
			_ = g.raft.ForgetLeader() // It has restarted or stepped down.
		}
	case pb.MsgTimeoutNow:
		if !g.fit() {
			return nil
		}
	}
	_ = g.raft.Step(m.toRaft()) // It refuses only answers from removed replicas.
	return nil
}

// refuses reports whether to drop an append.
func (g *Group) refuses(m *message) bool {
	return g.h.stall.hung() || len(m.entries) > 0 && g.congested()
}

// congested reports whether to refuse entries, which the leader will send
// again. A group that waits for neither its disk nor its store refuses none,
// because it may need them to commit those it has.
func (g *Group) congested() bool {
	return g.h.backlog > maxBacklog && (g.commit > g.applied || g.lastBatch > g.h.synced)
}

func (g *Group) hasReady() bool { return !g.aside() && g.raft.HasReady() }

// advance does the work that Raft has ready.
func (g *Group) advance() error {
	for range maxReadies {
		if err := g.apply(); err != nil {
			return err
		}
		if !g.hasReady() {
			return nil
		}
		g.takeReady()
	}
	g.h.schedule(g)
	return nil
}

// takeReadies is advance, but applies nothing.
func (g *Group) takeReadies() {
	for range maxReadies {
		if !g.hasReady() {
			return
		}
		g.takeReady()
	}
	g.h.schedule(g)
}

// takeReady notes Raft's state, and passes its records and messages on.
func (g *Group) takeReady() {
	rd := g.raft.Ready()
	g.logReady(&rd)
	if rd.SoftState != nil {
		g.setRole(rd.RaftState, ID(rd.Lead))
	} else {
		g.setRole(g.role, g.leader)
	}
	g.confirmRounds(rd.ReadStates)
	g.committed = append(g.committed, rd.CommittedEntries...)
	var responses []*pb.Message
	for i, m := range rd.Messages {
		switch m.GetType() {
		case pb.MsgStorageAppend:
			responses = m.GetResponses()
		case pb.MsgSnap:
			if p := g.peer(ID(m.GetTo())); p != nil {
				p.needsSnapshot = true
			}
		default:
			if g.worthSending(m, rd.Messages[i+1:]) {
				g.send(m)
			}
		}
	}
	for _, p := range g.peers {
		p.probed = false
	}
	g.afterSync(responses)
}

// worthSending leaves out messages that are forbidden, or say nothing urgent.
func (g *Group) worthSending(m *pb.Message, later []*pb.Message) bool {
	switch m.GetType() {
	case pb.MsgPreVote:
		return !g.h.stall.hung()
	case pb.MsgHeartbeat:
		m.Index, m.LogTerm = &g.keepAfter, &g.commit
		// A later heartbeat confirms all the rounds that this one would.
		return g.role == raft.StateLeader && !slices.ContainsFunc(later, func(next *pb.Message) bool {
			return next.GetType() == pb.MsgHeartbeat && next.GetTo() == m.GetTo()
		})
	case pb.MsgHeartbeatResp:
		if s := g.h.stall; s.length() > 0 {
			m.Index, m.LogTerm = new(uint64(s.write)), new(uint64(s.full))
		}
	case pb.MsgApp:
		p := g.peer(ID(m.GetTo()))
		if p == nil {
			return true
		}
		// Raft announces every commit. That would double the messages per write,
		// and the next append or heartbeat says the same.
		if len(m.GetEntries()) == 0 && !p.probed && p.toldCommit >= g.lastVital && g.handover == nil {
			return false
		}
		p.toldCommit = min(m.GetCommit(), m.GetIndex()+uint64(len(m.GetEntries())))
	}
	return travels(m.GetType())
}
