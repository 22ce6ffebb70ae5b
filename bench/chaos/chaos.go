// Package chaos tests the database's promises under faults. It runs real "kv
// serve" processes behind a proxy, with placement made eager, loads them from
// thin clients and visitors, breaks processes and links in an order drawn from a
// seed, and then judges all that the clients saw.
//
// It may import kv and its own internal packages.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/bench/chaos/internal/history"
	"github.com/pogokv/pogokv/kv"
)

const (
	minNodes, maxNodes = 3, 9
	// maxDuration bounds the history, which is kept in memory.
	maxDuration = time.Hour
	// maxRTT stays well below the shortest lease that a seed can pick.
	maxRTT = 100 * time.Millisecond
	// patience is for all that must happen once nothing is in its way: a start,
	// a repair, the search for one key's linearization.
	patience = time.Minute
)

// Options describe a run.
type Options struct {
	// Binary is the kv command, which is run as "kv serve".
	Binary string
	// Seed decides the faults and the clients' choices. Timing is not replayed.
	Seed uint64
	// Duration is how long faults are started for, up to an hour. Zero means a minute.
	Duration time.Duration
	// Nodes is the number of members at the start, from 3 to 9. Zero means 5.
	Nodes int
	// RTT, up to 100 ms, is the least that a round trip between nodes takes.
	RTT time.Duration
	// PlacementOff stops the nodes from copying and moving cells.
	PlacementOff bool
	// Keep leaves the evidence even if there is no violation.
	Keep bool
	// Narrate, if set, is told of each fault and step, one call at a time.
	Narrate func(line string)
}

// A Report is the result of a run.
type Report struct {
	Seed    uint64  `json:"seed"`
	Nodes   int     `json:"nodes"`
	Seconds float64 `json:"seconds"` // Under load.
	// Operations counts those that were answered: reads and writes by key, and
	// transactions and scans as one each.
	Operations int `json:"operations"`
	// Unavailable counts calls that gave up, and Unknown writes of unknown outcome.
	Unavailable int            `json:"unavailable"`
	Unknown     int            `json:"unknown"`
	Faults      int            `json:"faults"`
	FaultKinds  map[string]int `json:"fault_kinds"`
	// Moves and Copies count cells, over all starts of all nodes. What a member
	// did just before it was killed is missed.
	Moves  uint64 `json:"moves"`
	Copies uint64 `json:"copies"`

	Violations int      `json:"violations"`
	Details    []string `json:"details"` // One line for each violation.
	// Evidence is a directory that is left after a violation. It has the
	// history, pictures of the keys concerned, and the nodes' logs and data.
	Evidence string `json:"evidence,omitempty"`
}

// Run makes one run. A violation is no error: it is in the report.
func Run(ctx context.Context, o Options) (report Report, err error) {
	o.Nodes, o.Duration = cmp.Or(o.Nodes, 5), cmp.Or(o.Duration, time.Minute)
	if o.Nodes < minNodes || o.Nodes > maxNodes {
		return report, fmt.Errorf("%w: chaos takes from %d to %d nodes, not %d", kv.ErrInvalid, minNodes, maxNodes, o.Nodes)
	}
	if o.Duration < 0 || o.Duration > maxDuration {
		return report, fmt.Errorf("%w: chaos runs for at most %v, not %v; for more, use several seeds", kv.ErrInvalid, maxDuration, o.Duration)
	}
	if o.RTT < 0 || o.RTT > maxRTT {
		return report, fmt.Errorf("%w: chaos takes a round trip of at most %v, not %v", kv.ErrInvalid, maxRTT, o.RTT)
	}
	dir, err := os.MkdirTemp("", "kv-chaos-")
	if err != nil {
		return report, err
	}
	defer func() {
		if report.Evidence == "" {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()

	j := newJournal(o.Narrate)
	report = Report{Seed: o.Seed, Nodes: o.Nodes, Details: []string{}}
	if err := exercise(ctx, o, dir, j, &report); err != nil || ctx.Err() != nil {
		return Report{}, cmp.Or(ctx.Err(), err)
	}
	j.tell("checking the history")
	violations := slices.Concat(j.violations, j.finish().Check(ctx, patience))
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	report.Operations, report.Unavailable, report.Unknown = j.answered, j.unavailable, j.unknown
	report.Violations = len(violations)
	for _, v := range violations {
		report.Details = append(report.Details, v.String())
	}
	if len(violations) > 0 || o.Keep {
		report.Evidence = dir
		err = j.leaveEvidence(dir, violations)
	}
	return report, err
}

// exercise runs the cluster from its start to its end.
func exercise(ctx context.Context, o Options, dir string, j *journal, report *Report) error {
	c, err := startCluster(ctx, o, dir, j)
	if err != nil {
		return err
	}
	defer c.close()
	l, err := startLoad(ctx, o, c, j)
	if err != nil {
		return err
	}
	defer l.close()

	began := time.Now()
	report.FaultKinds, err = inflict(ctx, o, c, j)
	for _, n := range report.FaultKinds {
		report.Faults += n
	}
	if err == nil {
		j.tell("healing")
		err = c.awaitWhole(ctx)
	}
	if err == nil {
		// Watches are reset by faults, so only in a calm can one be seen to miss a change.
		sleep(ctx, 1500*time.Millisecond)
	}
	l.stopWriting()
	report.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	if err == nil {
		err = settle(ctx, c, l)
	}
	report.Moves, report.Copies = c.totals()
	if broken, ok := errors.AsType[*brokenPromise](err); ok {
		j.violate(history.Violation{Check: broken.check, Detail: broken.Error()})
		return nil
	}
	return err
}

// A brokenPromise is an error that is the cluster's fault, not the harness's.
type brokenPromise struct {
	check string
	error
}

// blame makes err, if there is one, a violation of the named check.
func blame(check string, err error) error {
	if err == nil {
		return nil
	}
	return &brokenPromise{check, err}
}

// eventually calls try until it succeeds. If patience runs out first, that is a
// violation of the named check.
func eventually(ctx context.Context, check string, try func(context.Context) error) error {
	for end := time.Now().Add(patience); ; {
		once, cancel := context.WithTimeout(ctx, patience/4)
		err := try(once)
		cancel()
		if err == nil || time.Now().After(end) || !sleep(ctx, 100*time.Millisecond) {
			return blame(check, err)
		}
	}
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// dice are one goroutine's stream of choices.
type dice struct{ *rand.Rand }

func newDice(seed uint64, stream int) dice { return dice{rand.New(rand.NewPCG(seed, uint64(stream)))} }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Float64()*float64(most-least))
}

// pick draws as much from the dice however many there are to choose from.
func pick[T any](d dice, from []T) T { return from[int(d.Float64()*float64(len(from)))] }

// A crew is goroutines that are stopped together.
type crew struct {
	sync.WaitGroup
	ctx    context.Context
	cancel func()
}

func newCrew(ctx context.Context) *crew {
	c := new(crew)
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *crew) stop() {
	c.cancel()
	c.Wait()
}
