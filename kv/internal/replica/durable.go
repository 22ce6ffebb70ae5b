package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// logState is where a group stands with the log, in numbers of batches.
type logState struct {
	lastBatch  uint64 // Holds the group's latest record.
	voteFence  uint64 // Holds its term and vote. No message leaves before it is synced.
	applyFence uint64 // No entry is applied before it is synced.
	// loggedCommit is the commit index in the latest record, and commitBatch the
	// batch that first held it.
	loggedCommit, commitBatch uint64
	// needsWhole is set while the log's idea of the group is not the tail's.
	needsWhole  bool
	changeFence changeFence
	durable     uint64 // The table is known to be synced up to this entry.
	waiting     []waiter
}

// A waiter is messages, for peers or for Raft itself, that wait for a batch.
type waiter struct {
	batch    uint64
	messages []*pb.Message
}

// logReady takes the entries, term, vote and commit index of rd. The commit
// index alone is not worth a write.
func (g *Group) logReady(rd *raft.Ready) {
	voted := false
	if hs := rd.HardState; hs != nil {
		voted = hs.GetTerm() != g.term || hs.GetVote() != g.vote
		g.term, g.vote, g.commit = hs.GetTerm(), hs.GetVote(), hs.GetCommit()
	}
	g.tail.append(rd.Entries)
	for _, e := range rd.Entries {
		if vital(e) {
			g.lastVital = e.GetIndex()
		}
	}
	if voted || len(rd.Entries) > 0 {
		g.logEntries(rd.Entries)
	}
	if voted {
		g.voteFence = g.lastBatch
		g.h.changed.Store(true)
	}
}

func (g *Group) record(entries []*pb.Entry) wal.Record {
	return wal.Record{
		Replica: wal.Replica{Nest: g.nest, ID: uint64(g.id)},
		Term:    g.term, Vote: g.vote, Commit: g.commit, Entries: entries,
	}
}

// wholeRecord holds all that the group needs beyond what its table has synced.
func (g *Group) wholeRecord() wal.Record {
	base := g.durableIndex()
	rec := g.record(g.tail.between(base, g.tail.last()))
	rec.Whole, rec.BaseIndex, rec.BaseTerm = true, base, g.tail.term(base)
	return rec
}

func (g *Group) durableIndex() uint64 {
	if !g.installing {
		g.durable = max(g.durable, g.table.Durable().Index)
	}
	return g.durable
}

func (g *Group) logEntries(entries []*pb.Entry) {
	if g.needsWhole {
		g.logWhole()
	} else {
		g.log(g.record(entries))
	}
}

func (g *Group) logWhole() {
	g.needsWhole = false
	g.log(g.wholeRecord())
}

func (g *Group) log(rec wal.Record) {
	b := g.h.next
	b.records = append(b.records, rec)
	if g.lastBatch != b.number {
		g.lastBatch = b.number
		b.groups = append(b.groups, g)
		b.shared = b.shared || !g.config.soleVoter(g.id)
	}
	if rec.Commit > g.loggedCommit {
		g.loggedCommit, g.commitBatch = rec.Commit, b.number
	}
}

// send posts a message once the term and vote that it speaks for are synced. A
// candidate that asked for votes sooner could crash and win one term twice.
func (g *Group) send(m *pb.Message) {
	if g.voteFence <= g.h.synced {
		g.h.outbox.add(g, fromRaft(g.nest, m))
	} else if !g.h.stall.hung() {
		g.afterSync([]*pb.Message{m})
	}
}

// afterSync delivers messages once all of the group's records so far are synced.
func (g *Group) afterSync(messages []*pb.Message) {
	switch {
	case len(messages) == 0:
	case g.lastBatch > g.h.synced || len(g.waiting) > 0:
		g.waiting = append(g.waiting, waiter{g.lastBatch, messages})
	default:
		g.deliver(messages)
	}
}

func (g *Group) releasable() bool { return len(g.waiting) > 0 && g.waiting[0].batch <= g.h.synced }

// release delivers the messages whose batches are synced.
func (g *Group) release() {
	n := 0
	for ; n < len(g.waiting) && g.waiting[n].batch <= g.h.synced; n++ {
		g.deliver(g.waiting[n].messages)
	}
	g.waiting = slices.Delete(g.waiting, 0, n)
}

func (g *Group) deliver(messages []*pb.Message) {
	for _, m := range messages {
		if ID(m.GetTo()) == g.id {
			_ = g.raft.Step(m) // It refuses only our own answers once we are removed.
		} else {
			g.h.outbox.add(g, fromRaft(g.nest, m))
		}
	}
}
