package state

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// A change gets a version that is above the nest's counter and above all that its caller has
// seen, and no lower than the entry's wall time in microseconds. The first two bounds order
// the changes. The third only keeps a cluster that is started from an earlier copy of its
// directories from using versions a second time.
//
// All changes of one commit share a version. The anchor chooses it above the counter of every
// nest that has prepared, and each of those raises its counter to it when it resolves. So sorting
// changes by version gives an order in which they could have happened.
//
// In Format1, and in a commit that was recorded in Format1, each change adds one to the counter.

// latestWallVersion keeps a clock that is far ahead from using up the versions that fit a JSON number.
// It is in the year 2112.
const latestWallVersion = 1 << 52

// beginCommand sets the versions that the changes of c may get.
func (s *State) beginCommand(c *Command) {
	s.leastVersion, s.commitVersion, s.feeds.resolving = 0, 0, ""
	if c.Step == Resolve && c.Version != 0 {
		s.commitVersion, s.feeds.resolving = c.Version, c.Txn.key()
	}
	if s.entry.format != Format1 {
		s.leastVersion = max(c.Try.Seen+1, min(uint64(max(s.now, 0)/1000), latestWallVersion))
	}
}

// takeVersion returns the version of the next change.
func (s *State) takeVersion() uint64 {
	if s.commitVersion != 0 {
		return s.commitVersion
	}
	s.meta.Counter = max(s.meta.Counter+1, s.leastVersion)
	return s.meta.Counter
}

// chooseCommitVersion gives a Commit that has passed its checks its one version.
func (s *State) chooseCommitVersion(c *Command) {
	if _, prepared := s.prepared[c.Txn]; s.entry.format != Format1 && (c.Changes() || len(c.Others) > 0 || prepared) {
		s.raiseCounter(c.Version)
		s.commitVersion = s.takeVersion()
	}
}

func (s *State) raiseCounter(version uint64) { s.meta.Counter = max(s.meta.Counter, version) }

// CommitVersion returns the version of a transaction in Committed, or zero if it was recorded in Format1.
func (s *State) CommitVersion(txn TxnID) uint64 { return s.commitVersions[txn] }

// storeLocks stores the ops that a transaction has prepared, with the counter that its version will be above.
func (s *State) storeLocks(txn TxnID, ops []cell.Op) {
	var w codec.Writer
	codec.WriteList(&w, ops, (*cell.Op).Write)
	if s.entry.format == Format1 {
		s.table.Set(Format1Locks, txn.key(), w.B)
		return
	}
	s.lockBounds[txn] = s.meta.Counter
	w.Uint(s.meta.Counter)
	s.table.Set(Locks, txn.key(), w.B)
}

func (s *State) deleteLocks(txn TxnID) {
	space := Format1Locks
	if _, ok := s.lockBounds[txn]; ok {
		space = Locks
	}
	delete(s.prepared, txn)
	delete(s.lockBounds, txn)
	s.table.Delete(space, txn.key())
}

// storeCommit records that c has committed, for the other nests in it.
func (s *State) storeCommit(c *Command) {
	s.commits[c.Txn] = c.Others
	var w codec.Writer
	writeNests(&w, c.Others)
	if s.entry.format == Format1 {
		s.table.Set(Format1Commits, c.Txn.key(), w.B)
		return
	}
	s.commitVersions[c.Txn] = s.commitVersion
	w.Uint(s.commitVersion)
	s.table.Set(Commits, c.Txn.key(), w.B)
}

func (s *State) deleteCommit(txn TxnID) {
	space := Format1Commits
	if s.commitVersions[txn] != 0 {
		space = Commits
	}
	delete(s.commits, txn)
	delete(s.commitVersions, txn)
	s.table.Delete(space, txn.key())
}

// loadLocksAndCommits reads what storeLocks and storeCommit have stored.
func (s *State) loadLocksAndCommits() error {
	s.lockBounds, s.commitVersions = map[TxnID]uint64{}, map[TxnID]uint64{}
	readLocks := func(txn TxnID, r *codec.Reader) { s.lock(txn, codec.ReadList(r, (*cell.Op).Read)) }
	readCommit := func(txn TxnID, r *codec.Reader) { s.commits[txn] = readNests(r) }
	return errors.Join(
		s.loadTxns(Format1Locks, "locks", readLocks),
		s.loadTxns(Format1Commits, "commit records", readCommit),
		s.loadTxns(Locks, "locks", func(txn TxnID, r *codec.Reader) {
			readLocks(txn, r)
			s.lockBounds[txn] = r.Uint()
		}),
		s.loadTxns(Commits, "commit records", func(txn TxnID, r *codec.Reader) {
			readCommit(txn, r)
			s.commitVersions[txn] = r.Uint()
		}),
	)
}
