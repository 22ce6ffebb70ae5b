// Package chaos tests the database's promises under faults. It runs real "kv
// serve" processes behind a proxy, with placement made eager, loads them from
// thin clients and visitors, breaks processes and links in an order drawn from a
// seed, and then judges all that the clients saw.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

const (
	minNodes, maxNodes = 3, 9
	// maxDuration bounds the history, which is kept in memory.
	maxDuration = time.Hour
	// maxRTT stays well below the shortest lease that a seed can pick.
	maxRTT = 100 * time.Millisecond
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

	j := workload.NewJournal(o.Narrate)
	report = Report{Seed: o.Seed, Nodes: o.Nodes, Details: []string{}}
	if err := exercise(ctx, o, dir, j, &report); err != nil || ctx.Err() != nil {
		return Report{}, cmp.Or(ctx.Err(), err)
	}
	j.Tell("checking the history")
	violations := j.Check(ctx)
	if err := ctx.Err(); err != nil {
		return Report{}, err
	}
	report.Operations, report.Unavailable, report.Unknown = j.Counts()
	report.Violations = len(violations)
	for _, v := range violations {
		report.Details = append(report.Details, v.String())
	}
	if len(violations) > 0 || o.Keep {
		report.Evidence = dir
		err = j.LeaveEvidence(dir, violations)
	}
	return report, err
}

// exercise runs the cluster from its start to its end.
func exercise(ctx context.Context, o Options, dir string, j *workload.Journal, report *Report) error {
	c, err := startCluster(ctx, o, dir, j)
	if err != nil {
		return err
	}
	defer c.close()
	l, err := workload.Start(ctx, workload.Options{Seed: o.Seed, Journal: j, Endpoints: c.forLoad, Registers: 64, Slowdown: 1, Ballast: 1500})
	if err != nil {
		return err
	}
	defer l.Close()

	began := time.Now()
	report.FaultKinds, err = inflict(ctx, o, c, j)
	for _, n := range report.FaultKinds {
		report.Faults += n
	}
	if err == nil {
		j.Tell("healing")
		err = c.awaitWhole(ctx)
	}
	if err == nil {
		// Watches are reset by faults, so only in a calm can one be seen to miss a change.
		workload.Sleep(ctx, 1500*time.Millisecond)
	}
	l.StopWriting()
	report.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	if err == nil {
		err = l.Settle(ctx)
	}
	for _, e := range c.memberEndpoints() {
		c.count(ctx, e)
	}
	report.Moves, report.Copies = c.totals()
	if broken, ok := errors.AsType[*workload.BrokenPromise](err); ok {
		j.Violate(history.Violation{Check: broken.Check, Detail: broken.Error()})
		return nil
	}
	return err
}
