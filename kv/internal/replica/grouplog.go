package replica

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// A groupLog is one group's part of the shared log: its entries, term, vote and commit
// index as Raft last gave them, which is ahead of the disk, and the numbers of the batches
// that carry them there.
type groupLog struct {
	tail
	term, vote, commit uint64

	group          *Group
	batches        *batchLog
	hasOtherVoters bool // The group has other voters.

	lastBatch uint64 // Holds the group's latest record.
	voteBatch uint64 // Holds its term and vote. No message leaves before that is synced.
	// loggedCommit is the commit index in the latest record, and commitBatch the batch
	// that first held it.
	loggedCommit, commitBatch uint64
	// lastControl is the index of the last entry that was empty, as at the start of a term,
	// or changed the configuration.
	lastControl uint64
	// needsWhole is set while the log on disk disagrees with the tail, as after a snapshot.
	needsWhole bool

	flushed uint64 // The table is known to be on disk up to this entry.
	// replacing says that the store is switching the group to a new table, so that the old
	// table's mark means nothing.
	replacing bool

	delayed []delayedMessages
}

// delayedMessages wait for a batch to be synced. They are for peers, or for Raft itself.
type delayedMessages struct {
	batch    uint64
	messages []*pb.Message
}

func (l *groupLog) isSynced(batch uint64) bool { return batch <= l.batches.synced }

// take logs the entries, term and vote of rd, and reports whether the term or the vote
// is new. A new commit index alone is not worth a write.
func (l *groupLog) take(rd *raft.Ready) (voted bool) {
	if hs := rd.HardState; hs != nil {
		voted = hs.GetTerm() != l.term || hs.GetVote() != l.vote
		l.term, l.vote, l.commit = hs.GetTerm(), hs.GetVote(), hs.GetCommit()
	}
	l.append(rd.Entries)
	for _, e := range rd.Entries {
		if len(e.GetData()) == 0 || e.GetType() != pb.EntryNormal {
			l.lastControl = e.GetIndex()
		}
	}
	if voted || len(rd.Entries) > 0 {
		l.write(rd.Entries)
	}
	if voted {
		l.voteBatch = l.lastBatch
	}
	return voted
}

// flushedIndex returns the last entry whose effect the store has synced.
func (l *groupLog) flushedIndex() uint64 {
	if !l.replacing {
		l.flushed = max(l.flushed, l.group.Table().Durable().Index)
	}
	return l.flushed
}

func (l *groupLog) record(entries []*pb.Entry) wal.Record {
	return wal.Record{
		Replica: wal.Replica{Nest: l.group.nest, ID: uint64(l.group.id)},
		Term:    l.term, Vote: l.vote, Commit: l.commit, Entries: entries,
	}
}

// wholeRecord holds all that the group needs beyond what its table has synced.
func (l *groupLog) wholeRecord() wal.Record {
	base := l.flushedIndex()
	rec := l.record(l.between(base, l.last()))
	rec.Whole, rec.BaseIndex, rec.BaseTerm = true, base, l.termAt(base)
	return rec
}

// write adds entries to the next batch, with the term, the vote and the commit index.
func (l *groupLog) write(entries []*pb.Entry) {
	if l.needsWhole {
		l.writeWhole()
	} else {
		l.add(l.record(entries))
	}
}

func (l *groupLog) writeWhole() {
	l.needsWhole = false
	l.add(l.wholeRecord())
}

func (l *groupLog) add(rec wal.Record) {
	b := l.batches.next
	b.records = append(b.records, rec)
	if l.lastBatch != b.number {
		l.lastBatch = b.number
		b.groups = append(b.groups, l.group)
		b.hasOtherVoters = b.hasOtherVoters || l.hasOtherVoters
	}
	if rec.Commit > l.loggedCommit {
		l.loggedCommit, l.commitBatch = rec.Commit, b.number
	}
}

// afterSync delivers messages once all of the group's records so far are synced.
func (l *groupLog) afterSync(messages []*pb.Message, deliver func([]*pb.Message)) {
	switch {
	case len(messages) == 0:
	case l.isSynced(l.lastBatch) && len(l.delayed) == 0:
		deliver(messages)
	default:
		l.delayed = append(l.delayed, delayedMessages{l.lastBatch, messages})
	}
}

// deliverSynced delivers the delayed messages whose batches are synced.
func (l *groupLog) deliverSynced(deliver func([]*pb.Message)) {
	n := 0
	for ; n < len(l.delayed) && l.isSynced(l.delayed[n].batch); n++ {
		deliver(l.delayed[n].messages)
	}
	l.delayed = slices.Delete(l.delayed, 0, n)
}
