package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// Recovery rewrites several directories, and may be interrupted anywhere:
//
//  1. Mark every survivor, so that none can start.
//  2. Beside each store, build the one that replaces it, and reconcile those.
//  3. Mark every survivor with the outcome.
//  4. In each, remove the log and rename the new store over the old.
//
// A rerun starts again from step 1, unless step 3 was completed. So reconcile never
// sees tables that it has half reconciled.

const (
	scratchFolder = "recovering"
	storeFile     = "cells.db"
	logFolder     = "log"
)

// A NestOutcome says what recovery could save of one nest.
type NestOutcome uint8

const (
	// Intact means that a majority survived, so no acknowledged write is lost.
	Intact NestOutcome = iota
	// MayHaveLost means that only a minority survived: the latest writes may be missing.
	MayHaveLost
	// Lost means that no replica survived. The nest is now empty.
	Lost
)

func (o NestOutcome) String() string {
	switch o {
	case Intact:
		return "intact"
	case MayHaveLost:
		return "may have lost writes"
	}
	return "lost"
}

// A NestRecovery reports on one nest.
type NestRecovery struct {
	Nest              ident.Nest
	Outcome           NestOutcome `json:"Fate"`
	Survivors, Voters int         // How many of its voters survived, of how many.
	Source            string      // The name of the member whose replica was kept.
}

// A Recovery reports what Recover did.
type Recovery struct {
	Cluster   uint64 // The new id.
	Floor     int
	Survivors []string       // Names.
	Forgotten []string       // The names of the other members.
	Nests     []NestRecovery // By number.
}

// recovering marks a directory that Recover has begun to change.
type recovering struct {
	Outcome *Recovery `json:",omitempty"` // Set once every new store is complete.
}

// A survivor is one stopped member.
type survivor struct {
	dir     string
	store   *store.Store
	rec     record
	scratch *store.Store
	damage  map[ident.Nest]error // Why a table cannot be read.
}

// reopenToWrite comes after all checks, since it raises the format of an earlier release's store.
func (s *survivor) reopenToWrite() (err error) {
	s.store.Abort()
	s.store, err = openOffline(s.dir)
	return err
}

func (s *survivor) mark(outcome *Recovery) error {
	s.rec.Recovering = &recovering{Outcome: outcome}
	return s.rec.write(s.store)
}

// Recover makes the stopped members in dirs a cluster of their own, under a new
// id, for when the others are lost for good. Each nest starts again from its
// most advanced replica, and regains its floor once the members are started.
//
// reconcile is given the tables by nest number, and may change them with Set, Delete
// and Commit(Mark()). Their Raft terms and indexes start afresh. If Recover is
// interrupted, the directories cannot be started until it is run again.
func Recover(dirs []string, newMachine func(*replica.Group) replica.Machine, reconcile Reconciler) (Recovery, error) {
	return recoverWith(dirs, newMachine, reconcile, func(string) error { return nil })
}

// recoverWith calls point between the steps, and gives up if that fails.
func recoverWith(dirs []string, newMachine func(*replica.Group) replica.Machine, reconcile Reconciler, point func(string) error) (Recovery, error) {
	survivors, err := openSurvivors(dirs)
	defer func() {
		for _, s := range survivors {
			for _, open := range []*store.Store{s.store, s.scratch} {
				if open != nil {
					open.Abort() // All that matters has been synced.
				}
			}
		}
	}()
	if err != nil {
		return Recovery{}, err
	}
	outcome := decided(survivors)
	if outcome == nil {
		if err := checkOneCluster(survivors); err != nil {
			return Recovery{}, err
		}
		markOldCopies(survivors)
		if err := checkReadable(survivors); err != nil {
			return Recovery{}, err
		}
	}
	for _, s := range survivors {
		if err := s.reopenToWrite(); err != nil {
			return Recovery{}, err
		}
	}
	if outcome == nil {
		if err := eachSurvivor(survivors, point, "recover/begun", func(s *survivor) error { return s.mark(nil) }); err != nil {
			return Recovery{}, err
		}
		if outcome, err = rebuild(survivors, newMachine, reconcile); err != nil {
			return Recovery{}, err
		}
		if err := eachSurvivor(survivors, point, "recover/decided", func(s *survivor) error { return s.mark(outcome) }); err != nil {
			return Recovery{}, err
		}
	}
	if err := eachSurvivor(survivors, point, "recover/switched", (*survivor).switchOver); err != nil {
		return Recovery{}, err
	}
	return *outcome, nil
}

func eachSurvivor(survivors []*survivor, point func(string) error, name string, step func(*survivor) error) error {
	for _, s := range survivors {
		if err := step(s); err != nil {
			return fmt.Errorf("%s: %w", s.dir, err)
		}
		if err := point(name); err != nil {
			return err
		}
	}
	return nil
}

// openSurvivors opens the stores only to read. It returns what it has opened even when it fails.
func openSurvivors(dirs []string) (survivors []*survivor, err error) {
	if len(dirs) == 0 {
		return nil, fmt.Errorf("%w: name the directory of each surviving member", fault.ErrInvalid)
	}
	for _, dir := range dirs {
		noDatabase := fmt.Errorf("%w: %s holds no database", fault.ErrInvalid, dir)
		if _, err := os.Stat(filepath.Join(dir, storeFile)); errors.Is(err, os.ErrNotExist) {
			return survivors, noDatabase
		}
		s, o := &survivor{dir: dir}, offlineOptions(dir)
		o.ReadOnly = true
		if s.store, err = store.Open(o); err != nil {
			return survivors, err
		}
		survivors = append(survivors, s)
		if s.rec, err = readRecord(s.store); err != nil {
			return survivors, fmt.Errorf("%s: %w", dir, err)
		}
		if s.rec.empty() {
			return survivors, noDatabase
		}
		if twin := survivors[slices.IndexFunc(survivors, func(o *survivor) bool { return o.rec.ID == s.rec.ID })]; twin != s {
			return survivors, fmt.Errorf("%w: %s and %s are copies of one member; name only the later", fault.ErrInvalid, twin.dir, dir)
		}
	}
	return survivors, nil
}

func checkOneCluster(survivors []*survivor) error {
	for _, s := range survivors {
		if first := survivors[0]; s.rec.Settings.Cluster != first.rec.Settings.Cluster {
			return fmt.Errorf("%w: %s and %s belong to different clusters", fault.ErrInvalid, first.dir, s.dir)
		}
	}
	return nil
}

// markOldCopies finds the survivors of which another remembers a later start,
// and the copies that were still waiting to be vetted. Their replicas may be used,
// but prove nothing about what was acknowledged.
func markOldCopies(survivors []*survivor) {
	for _, s := range survivors {
		s.rec.OldCopy = s.rec.OldCopy || s.rec.Unvetted
		for _, witness := range survivors {
			s.rec.OldCopy = s.rec.OldCopy || witness.rec.Incarnations[s.rec.ID].contradicts(s.rec.Boot, s.rec.Nonces)
		}
	}
}

// decided returns the outcome of an earlier run on these survivors, if that run
// got past step 3.
func decided(survivors []*survivor) (outcome *Recovery) {
	for _, s := range survivors {
		if m := s.rec.Recovering; m != nil && m.Outcome != nil {
			outcome = m.Outcome
		}
	}
	if outcome == nil || len(outcome.Survivors) != len(survivors) {
		return nil
	}
	for _, s := range survivors {
		m := s.rec.Recovering
		marked := m != nil && m.Outcome != nil && m.Outcome.Cluster == outcome.Cluster
		if !marked && s.rec.Settings.Cluster != outcome.Cluster {
			return nil
		}
	}
	return outcome
}

// switchOver replaces the old store and log, unless an earlier run has.
func (s *survivor) switchOver() error {
	scratch := filepath.Join(s.dir, scratchFolder)
	if s.rec.Recovering != nil {
		if err := os.RemoveAll(filepath.Join(s.dir, logFolder)); err != nil {
			return err
		}
		if err := syncDir(s.dir); err != nil {
			return err
		}
		old := s.store
		s.store = nil
		if err := old.Close(); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(scratch, storeFile), filepath.Join(s.dir, storeFile)); err != nil {
			return err
		}
		if err := syncDir(s.dir); err != nil {
			return err
		}
	}
	return os.RemoveAll(scratch)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // It has no such call.
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
