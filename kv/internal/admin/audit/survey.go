// Package audit checks that what a cluster, or a stopped directory, has stored is
// whole and consistent. Each replica is read once, in constant memory, into a small
// survey; the surveys are then compared.
package audit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// maxFaults bounds what is told of one replica.
const maxFaults = 20

// A survey is what one pass over a replica found.
type survey struct {
	Nest  ident.Nest
	InCut bool
	// Damaged says that the replica failed a check of its own storage, so that the rest is incomplete.
	Damaged bool
	Faults  []string

	Digest               []byte // Of all its rows.
	Cells, Trails, Locks int
	Home                 state.Home
	// TrailsTo adds each trail, by the nest that it names. Guests takes away each guest.
	TrailsTo map[ident.Nest]*tally
	Guests   tally
}

type surveyor struct {
	survey
	homes             state.HomeRows
	digest            hash.Hash
	scratch           codec.Writer
	census            state.Census
	newest            uint64 // The highest version of any record.
	deadlines, guests tally
	savedBytes        int64 // What the pins count, less what they have.
}

// inspect surveys a replica. An error is a failure to do so, and not a finding.
func inspect(ctx context.Context, view *store.View, nest ident.Nest, founded int) (survey, error) {
	s := &surveyor{homes: state.HomeRows{Home: state.FoundingHome(nest, founded)}, digest: sha256.New()}
	s.survey = survey{Nest: nest, TrailsTo: map[ident.Nest]*tally{}}
	damaged := func(err error) error {
		if !errors.Is(err, fault.ErrCorrupt) {
			return err
		}
		s.Damaged = true
		s.fault("%v", err)
		return ctx.Err()
	}
	err := view.EachIntact(func(space store.Space, key string, value []byte) error {
		if err := s.take(space, key, value); err != nil {
			return damaged(err)
		}
		return ctx.Err()
	}, damaged)
	if err == nil && !s.Damaged {
		err = s.census.Check()
	}
	if err = damaged(err); err == nil && !s.Damaged {
		s.conclude()
	}
	s.Home = s.homes.Home
	s.Cells, s.Trails = int(s.census.Counted.Cells), int(s.census.Counted.Trails)
	return s.survey, err
}

func (s *surveyor) fault(format string, args ...any) {
	switch {
	case len(s.Faults) < maxFaults:
		s.Faults = append(s.Faults, fmt.Sprintf(format, args...))
	case len(s.Faults) == maxFaults:
		s.Faults = append(s.Faults, "it has more faults than are listed")
	}
}

func (s *surveyor) take(space store.Space, key string, value []byte) (err error) {
	if s.Nest == ident.Registry {
		return nil
	}
	if err := s.census.Add(space, key, value); err != nil {
		return err
	}
	switch space {
	case state.Metas, state.Commits, state.Format1Commits:
	case state.Pins:
		var pin state.Pin
		pin, err = state.DecodePin(key, value)
		s.savedBytes += pin.Bytes
	case state.Saved:
		s.savedBytes -= state.SavedBytes(key, value)
	case state.Homes:
		err = s.homes.Add(key, value)
	case state.SpanLocks:
		s.Locks++
	case state.Records:
		err = s.record(key, value)
	case state.Deadlines:
		s.deadlines.add(key, -1)
	case state.Guests:
		s.guests.add(key, -1)
	case state.Outcomes, state.Deletions, state.Feeds, state.Changes: // Replicas must agree on these too.
	case state.Locks, state.Format1Locks:
		s.Locks += len(codec.ReadList(&codec.Reader{B: value}, (*cell.Op).Read))
	default:
		s.fault("it has a record of the unknown kind %q", byte(space))
	}
	s.scratch.B = append(s.scratch.B[:0], byte(space))
	s.scratch.Text(key)
	s.scratch.Len(len(value))
	s.digest.Write(s.scratch.B)
	s.digest.Write(value)
	return err
}

func (s *surveyor) record(key string, value []byte) error {
	rec, err := state.DecodeRecord(key, value)
	if err != nil {
		return err
	}
	home := s.homes.Home.Has(key)
	switch {
	case rec.Kind == state.Trail && (!home || rec.Nest == s.Nest):
		s.fault("key %q has a stray trail to nest %d", key, rec.Nest)
	case rec.Kind == state.Trail:
		at(s.TrailsTo, rec.Nest).add(key, +1)
	case !home:
		s.Guests.add(key, -1)
		s.guests.add(key, +1)
	case rec.Kind == state.Tombstone:
		s.fault("key %q has a tombstone in its home", key)
	}
	if rec.Expires != 0 {
		s.deadlines.add(state.DeadlineKey(rec.Expires, key), +1)
	}
	s.newest = max(s.newest, rec.Version)
	return nil
}

func at[K comparable](tallies map[K]*tally, k K) *tally {
	if tallies[k] == nil {
		tallies[k] = new(tally)
	}
	return tallies[k]
}

func (s *surveyor) conclude() {
	m := s.census.Stored
	if m.Counter < s.newest {
		s.fault("its counter is %d, and a cell has version %d", m.Counter, s.newest)
	}
	if !s.deadlines.balanced() {
		s.fault("its index of deadlines does not match its cells%s", s.deadlines.culprit(len(state.DeadlineKey(0, ""))))
	}
	if !s.guests.balanced() {
		s.fault("its index of guests does not match its cells%s", s.guests.culprit(0))
	}
	if s.savedBytes != 0 {
		s.fault("the old records that it keeps for scans do not match its pins")
	}
	s.Digest = s.digest.Sum(nil)
}
