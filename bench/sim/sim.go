// Package sim measures placement without a cluster. It drives the real placement
// package with synthetic demand and counts round trips, beside a fixed hash, two
// caches, and an oracle that knows the rates. It also checks the randomized-access
// formulas by Monte Carlo and compares ways to choose repair targets.
//
// Callers wait for these round trips: a read is free at the keeper or at a holder
// of a copy, and costs 1 elsewhere. A write costs 1 at the keeper and 2 elsewhere,
// plus 1 if a third node holds a copy. A second figure adds charges for moving
// cells and for keeping copies. Each node keeps one nest.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pogokv/pogokv/placement"
)

// Limits of [Options]. The memory needed grows with nodes × keys.
const (
	MaxNodes = 100
	MaxKeys  = 1_000_000
)

// Options describes a simulation. A zero field takes the default named.
type Options struct {
	Nodes     int           `json:"nodes"`           // 10.
	Keys      int           `json:"keys"`            // 100,000.
	MaxCells  int           `json:"max_cells"`       // Slots per node, for every policy: 5,000.
	HalfLife  time.Duration `json:"half_life_ns"`    // Placement's own default.
	Ops       int           `json:"ops"`             // In one period: 10 per key. Two periods warm up, then two are measured.
	Trials    int           `json:"trials"`          // For each Monte Carlo figure: 20,000.
	Seed      uint64        `json:"seed"`            // Equal options give equal reports.
	Workloads []string      `json:"workloads"`       // Some of [Workloads]; all of them.
	Trace     string        `json:"trace,omitempty"` // A CSV file of client,op,key to replay as one more row; none.
}

// Run simulates, on the calling goroutine, until it is done or ctx ends.
func Run(ctx context.Context, o Options) (Report, error) {
	if err := o.complete(); err != nil {
		return Report{}, err
	}
	var scenarios []scenario
	for _, w := range workloads {
		if slices.Contains(o.Workloads, w.name) {
			scenarios = append(scenarios, w.scenario(o))
		}
	}
	if o.Trace != "" {
		s, err := loadTrace(o)
		if err != nil {
			return Report{}, err
		}
		scenarios = append(scenarios, s)
	}
	report := Report{Options: o}
	for _, s := range scenarios {
		row, err := s.run(ctx, o)
		if err != nil {
			return Report{}, err
		}
		report.Rows = append(report.Rows, row)
	}
	var err error
	if report.Access, err = checkAccess(ctx, o); err != nil {
		return Report{}, err
	}
	if report.Repair, err = compareRepair(ctx, o); err != nil {
		return Report{}, err
	}
	return report, nil
}

// complete fills in the defaults, and reports every field that is out of range.
func (o *Options) complete() error {
	o.Nodes = cmp.Or(o.Nodes, 10)
	o.Keys = cmp.Or(o.Keys, 100_000)
	o.MaxCells = cmp.Or(o.MaxCells, 5000)
	o.HalfLife = cmp.Or(o.HalfLife, placement.DefaultHalfLife)
	o.Ops = cmp.Or(o.Ops, 10*min(max(o.Keys, 1), MaxKeys))
	o.Trials = cmp.Or(o.Trials, 20_000)
	if len(o.Workloads) == 0 {
		o.Workloads = Workloads()
	}
	var errs []error
	within := func(name string, value, least, most int) {
		if value < least || value > most {
			errs = append(errs, fmt.Errorf("sim: %s is %d; it must be from %d to %d", name, value, least, most))
		}
	}
	within("the number of nodes", o.Nodes, 2, MaxNodes)
	within("the number of keys", o.Keys, min(max(o.Nodes, 2), MaxNodes), MaxKeys)
	within("max cells", o.MaxCells, 1, 1<<30)
	within("the number of operations", o.Ops, 1, 1<<28)
	within("the number of trials", o.Trials, 1, 1<<28)
	if o.HalfLife < 0 {
		errs = append(errs, fmt.Errorf("sim: the half-life is %v; it must be positive", o.HalfLife))
	}
	for _, name := range o.Workloads {
		if !slices.Contains(Workloads(), name) {
			errs = append(errs, fmt.Errorf("sim: unknown workload %q; choose from %s", name, strings.Join(Workloads(), ", ")))
		}
	}
	return errors.Join(errs...)
}

func (o Options) random() *rand.Rand { return rand.New(rand.NewPCG(o.Seed, 1)) }
