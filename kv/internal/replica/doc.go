// Package replica runs all Raft groups of one node over the shared log and the
// store. It knows nothing of cells: a [Machine] gives entries their meaning. It
// may import wal, store, ident, codec, fault and hooks.
//
// One goroutine, the driver, steps every group that has something to do. It
// collects their records in one batch and their messages in one body per peer.
// A second goroutine writes and syncs the batch, and a third flushes the store for a cut.
// Proposals are drained only while no batch is being written, so they wait for
// nothing that they would not wait for anyway, and pile up into few entries.
// A batch that only this node needs may also wait for the writers of the last.
// A leader's own acknowledgements are counted and entries are applied last, while
// the disk and the peers are at work; several goroutines apply if that takes long.
//
// # Steady groups
//
// Between two ticks, a group that only appends plain entries to logs that agree does
// so without the Raft library, and by Raft's rules. Raft is then told what has
// happened, and must come to the same commit index. See steady.go and resume.go.
//
// # Snapshots and restarts
//
// A table's mark decides where a replica stands. At a start, and after a
// snapshot is installed, the log is fitted to the mark: entries after it are
// kept if the log agrees about the marked entry, and otherwise can never commit.
// Raft is then started afresh from the result. So the store and the log need no
// common commit, and a crash between their writes is the ordinary case.
//
// # Removal
//
// Raft changes configuration when it applies an entry. A replica that vanished
// on applying its own removal could leave the others in the joint configuration,
// needing its vote and with nobody to tell them that the change is committed.
// So it stays, voting and telling them, until most of them have applied it.
package replica
