// Package sim runs schedules: whole clusters under fake time, loaded by package
// workload and broken by faults in an order drawn from a seed. Afterwards the
// cluster is healed, must make progress, and has all that its clients saw judged.
//
// A new fault is one file that calls register. docs/testing.md has the rest.
package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

const (
	// warmUp lets readers earn copies before the first fault.
	warmUp = 700 * time.Millisecond
	// faultTime is how long faults are started for.
	faultTime = 7 * time.Second
	// calm is how long the load goes on in the healed cluster. Watches are reset by
	// faults, so only then can one be seen to miss a change.
	calm = 500 * time.Millisecond
	// slowdown thins the load of "kv bench chaos", to make a schedule cheap.
	slowdown = 5
)

// A schedule is one run.
type schedule struct {
	*story.Cluster
	shape   shape
	journal *workload.Journal
	members *members
	clocks  *clocks
	trap    *trap
	homes   homeControls
	others  []workload.Endpoint // Visitors and clients, each on a host of its name.
}

// Run runs the schedule of a seed. It writes the nodes' logs and the story of the
// faults to dir as it goes, and after a violation the history too.
func Run(t *testing.T, seed uint64, dir string) { run(t, drawShape(seed), dir, (*schedule).inflict) }

// run is Run for a given shape, and faults of the caller's choice.
func run(t *testing.T, shape shape, dir string, inflict func(*schedule, context.Context) error) {
	logs, err := os.Create(filepath.Join(dir, "nodes.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()

	s := &schedule{shape: shape}
	story.FakeTime(t, func(t *testing.T) {
		s.journal = workload.NewJournal(func(line string) {
			fmt.Fprintf(logs, "time=%s ===== %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), line)
		})
		s.journal.Tell("%+v", s.shape)
		options := s.options()
		if options.Log = logs; s.shape.RealDisk {
			options.Dir = filepath.Join(dir, "data")
		}
		s.Cluster = story.New(t, options)
		if broken, ok := errors.AsType[*workload.BrokenPromise](s.play(t.Context(), inflict)); ok {
			s.journal.Violate(history.Violation{Check: broken.Check, Detail: broken.Error()})
		}
	})

	// The search for a linearization is bounded in real time.
	violations := s.journal.Check(t.Context())
	for _, v := range violations {
		t.Error(v)
	}
	if t.Failed() {
		if err := s.journal.LeaveEvidence(dir, violations); err != nil {
			t.Error(err)
		}
	}
}

// play loads the cluster, breaks it, heals it and examines it. It returns nil or
// a *workload.BrokenPromise.
func (s *schedule) play(ctx context.Context, inflict func(*schedule, context.Context) error) error {
	s.members = watchMembers(s.Cluster, s.journal)
	defer s.members.close()
	if err := s.members.awaitWhole(ctx); err != nil {
		return err
	}
	if s.shape.Regions > 0 && s.shape.SurviveZone {
		if err := s.DB(0).SetSurvival(ctx, kv.SurviveZone); err != nil {
			return workload.Blame("service", err)
		}
	}
	s.openOthers()
	load, err := workload.Start(ctx, workload.Options{
		Seed: s.shape.Seed, Journal: s.journal, Endpoints: s.endpoints, Registers: s.shape.Registers, Slowdown: slowdown,
		Workloads: s.shape.Workloads,
	})
	if err != nil {
		return workload.Blame("service", err)
	}
	defer load.Close()
	defer func() { s.journal.AllowSkew(s.clocks.skew()) }()

	time.Sleep(warmUp)
	if err := inflict(s, ctx); err != nil {
		return err
	}
	s.journal.Tell("healing")
	if err := s.members.awaitWhole(ctx); err != nil {
		return err
	}
	if err := s.awaitHandovers(ctx); err != nil {
		return err
	}
	time.Sleep(calm)
	load.StopWriting()
	s.journal.AllowSkew(s.clocks.skew())
	err = load.Settle(ctx)
	s.tellTotals()
	return err
}

func (s *schedule) openOthers() {
	s.others = []workload.Endpoint{
		{Name: "visitor", Kind: workload.Visitor, DB: s.Visitor("visitor")},
		{Name: "thin", Kind: workload.Client, DB: s.Client("thin", kv.DialConfig{Secret: s.shape.secret()})},
		{Name: "direct", Kind: workload.Client, DB: s.Client("direct", kv.DialConfig{Secret: s.shape.secret(), Direct: true})},
	}
}

func (s *schedule) endpoints() []workload.Endpoint { return append(s.members.endpoints(), s.others...) }

func (s *schedule) tellTotals() {
	var moves, copies uint64
	for _, e := range s.endpoints() {
		stats := e.DB.Stats()
		moves, copies = moves+stats.MovesIn, copies+stats.CopiesTaken
	}
	answered, unavailable, unknown := s.journal.Counts()
	s.journal.Tell("%d answered, %d unavailable, %d unknown; the running nodes count %d moves and %d copies",
		answered, unavailable, unknown, moves, copies)
}
