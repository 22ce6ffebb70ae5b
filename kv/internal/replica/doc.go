// Package replica runs all Raft groups of one node, on etcd's library, over one
// shared log and the store. It knows nothing of cells: a [Machine] gives entries
// their meaning.
//
// # Goroutines
//
// The driver steps every group that has something to do, and never waits for a disk.
// It collects the records of all groups in one batch, and their messages in one body
// for each peer. All Raft state belongs to the driver, and so has no lock. Other
// goroutines reach a group through its mailbox, and read the status that the driver
// publishes.
//
// The log writer writes and syncs one batch at a time. The driver takes proposals
// from the machines only when the writer is free, so the writes that arrive during a sync
// are packed into few entries, and all go to disk with the next sync.
//
// Each group has an applier, which gives committed entries to the machine. That may
// read the store's file, and a slow read then delays only the applier.
//
// # Snapshots and restarts
//
// A table's mark says up to which entry the table is applied. At a start, and after a
// snapshot is installed, the log is fitted to the mark: later entries are kept if the
// log agrees about the marked entry, and otherwise can never commit. Raft is then
// started afresh from the result. So the store and the log need no common commit, and
// a crash between their writes is the ordinary case.
//
// # Removal
//
// Raft changes configuration when it applies an entry. A replica that vanished on
// applying its own removal could leave the others in the joint configuration, needing
// its vote and with nobody to tell them that the change is committed. So it stays,
// voting and telling them, until most of them have applied the change.
package replica
