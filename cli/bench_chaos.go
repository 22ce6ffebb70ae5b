package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/bench/chaos"
	"github.com/pogokv/pogokv/cli/internal/screen"
)

func benchChaosCommand() command {
	return command{
		name:    "chaos",
		summary: "check the guarantees on a local cluster under faults",
		about: "Real nodes are killed, frozen, wiped, added, lost and partitioned while cells move\n" +
			"and clients read, write, transact, scan and watch. Then all that the clients saw is\n" +
			"checked. A violation gives exit code 6, and leaves a directory with the history and\n" +
			"the nodes' logs. A seed repeats the order of the faults, but not their timing.",
		examples: []string{"kv bench chaos", "kv bench chaos --seed 7 --duration 5m --nodes 3 --json"},
		flags: []urfave.Flag{
			&urfave.Uint64Flag{Name: "seed", Base: 10, Usage: "draw the faults from `N`", DefaultText: "random"},
			&urfave.DurationFlag{Name: "duration", Usage: "start faults for `DURATION`, at most 1h", DefaultText: "1m"},
			&urfave.IntFlag{Name: "nodes", Base: 10, Usage: "begin with `N` members, from 3 to 9", DefaultText: "5"},
			&urfave.DurationFlag{Name: "rtt", Usage: "add at least `DURATION` to the round trip between nodes, at most 100ms"},
			placementFlag("on"),
			boolFlag("keep", "leave the history and the logs even without a violation"),
			jsonFlag(),
			limitFlag("give up after `DURATION`"),
		},
		run: (*call).benchChaos,
	}
}

func (c *call) benchChaos() error {
	f := c.flags
	o := chaos.Options{Seed: f.Uint64("seed"), Duration: f.Duration("duration"), Nodes: f.Int("nodes"), RTT: f.Duration("rtt"), Keep: f.Bool("keep")}
	err := c.refuseZero("duration", "nodes")
	if err != nil {
		return err
	}
	if o.PlacementOff, err = c.placementOff(); err != nil {
		return err
	}
	if !f.IsSet("seed") {
		o.Seed = rand.Uint64N(1e9)
	}
	if o.Binary, err = os.Executable(); err != nil {
		return err
	}
	var report chaos.Report
	err = c.experiment(func(ctx context.Context, progress func(string)) (err error) {
		o.Narrate = progress
		report, err = chaos.Run(ctx, o)
		return err
	})
	if err != nil && report.Violations == 0 {
		return err
	}
	if err = errors.Join(err, c.printChaos(report)); report.Violations > 0 {
		err = errors.Join(fmt.Errorf("seed %d broke the guarantees; the evidence is in %s", report.Seed, report.Evidence), err)
		return &exitError{err, exitFailed, "Please report this, with that directory. Begin reading at story.txt."}
	}
	return err
}

func (c *call) printChaos(r chaos.Report) error {
	if c.wantsJSON() {
		return c.printJSON(r)
	}
	c.printf("seed        %d, with %d nodes for %.0f s\n", r.Seed, r.Nodes, r.Seconds)
	c.printf("operations  %d answered, %d gave up, %d of unknown outcome\n", r.Operations, r.Unavailable, r.Unknown)
	c.printf("faults      %d\nmoves       %d\ncopies      %d\nviolations  %d\n", r.Faults, r.Moves, r.Copies, r.Violations)
	for _, line := range r.Details {
		c.printf("  %s\n", screen.Clean(line))
	}
	if r.Evidence != "" {
		c.printf("evidence    %s\n", screen.Clean(r.Evidence))
	}
	return nil
}
