package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/bench/sim"
	"github.com/pogokv/pogokv/bench/trace"
)

func benchTraceCommand() command {
	return command{
		name: "trace", args: "FILE",
		summary: "replay recorded demand",
		about: "FILE is CSV with the columns client (a number), op (get or put) and key; - is standard\n" +
			"input. Every key is stored first. Client c then calls node c modulo --nodes directly,\n" +
			"as an application that embeds it would, and keeps the order of its own calls.",
		examples: []string{"kv bench trace sessions.csv --nodes 10 --rtt 10ms", "kv bench trace sessions.csv --nodes 10 --rtt 10ms --placement=off"},
		flags: experimentFlags(bench.Cluster{Nodes: 3}, placementFlag("on"),
			countFlag("clients", load.DefaultClients, "replay `N` clients at a time"),
			countFlag("value-size", load.DefaultValueSize, "write values of `BYTES`")),
		run: (*call).benchTrace,
	}
}

func (c *call) benchTrace() error {
	cluster, err := c.temporaryCluster()
	options := load.Options{Clients: c.flags.Int("clients"), ValueSize: c.flags.Int("value-size")}
	if err := errors.Join(err, c.refuseZero("clients", "value-size"), options.Complete()); err != nil {
		return badInput(err)
	}
	file, err := c.openInput(c.arg(0))
	if err != nil {
		return err
	}
	defer file.Close()
	t, err := trace.Read(file)
	if err != nil {
		return c.explainCancel(c.ctx, badInput(fmt.Errorf("%s: %w", c.arg(0), err)))
	}
	var result load.Result
	err = c.experiment(func(ctx context.Context, progress func(string)) (err error) {
		options.Progress = progress
		result, err = bench.Replay(ctx, cluster, t, options)
		return err
	})
	if err != nil {
		return err
	}
	return c.printResult(fmt.Sprintf("%s calls for %s keys, %d clients at a time, embedded in %v",
		load.Thousands(float64(len(t.Ops))), load.Thousands(float64(len(t.Keys))), options.Clients, cluster), result)
}

func benchPaperCommand() command {
	return command{
		name:    "paper",
		summary: "repeat the experiment of the Pogo-ant paper",
		about: "Of 58 cells, one node asks ten times for four that it does not hold, with placement on\n" +
			"and off. It calls its own DB directly. After each query its ants are looked up, which\n" +
			"takes a round trip.",
		examples: []string{"kv bench paper", "kv bench paper --nodes 5 --rtt 20ms --json"},
		flags:    experimentFlags(bench.Cluster{Nodes: 10, RTT: 100 * time.Millisecond}, placementFlag("both")),
		run:      (*call).benchPaper,
	}
}

func (c *call) benchPaper() error {
	cluster, err := c.temporaryCluster()
	if err != nil {
		return err
	} else if cluster.Nodes < 4 {
		return usage("the experiment needs at least 4 nodes: with fewer, each holds every cell")
	}
	var paper bench.Paper
	err = c.experiment(func(ctx context.Context, progress func(string)) (err error) {
		paper, err = bench.RunPaper(ctx, cluster, !cluster.PlacementOff, c.flags.String("placement") != "on", progress)
		return err
	})
	if err != nil {
		return err
	} else if c.wantsJSON() {
		return c.printJSON(paper)
	}
	paper.WriteText(c.out)
	return nil
}

func benchSimCommand() command {
	return command{
		name:    "sim",
		summary: "simulate placement, beside a fixed hash, caches and an oracle",
		about: "No cluster is started: the placement code is driven directly, and round trips are\n" +
			"counted. The randomized-access formulas are checked too. The workloads are:\n  " + strings.Join(sim.Workloads(), "\n  "),
		examples: []string{"kv bench sim", "kv bench sim --nodes 100 --workload regional-95/5,sun-95/5"},
		flags: []urfave.Flag{
			countFlag("nodes", 10, "simulate `N` nodes"),
			countFlag("keys", 100_000, "simulate `N` keys"),
			countFlag("max-cells", 5000, "give each node `N` slots"),
			&urfave.DurationFlag{Name: "half-life", DefaultText: "30m", Usage: "forget half of all demand each `DURATION`"},
			&urfave.IntFlag{Name: "ops", Base: 10, DefaultText: "10 a key", Usage: "run four periods of `N` operations, and measure the last two"},
			countFlag("trials", 20_000, "make `N` trials for each Monte Carlo figure"),
			&urfave.Uint64Flag{Name: "seed", Base: 10, Usage: "draw from the seed `N`"},
			listFlag("workload", "run only the workloads `NAME,...` (default: all)"),
			&urfave.StringFlag{Name: "trace", Usage: "also replay the trace in `FILE`"},
			jsonFlag(), limitFlag("give up after `DURATION`"),
		},
		run: (*call).benchSim,
	}
}

func (c *call) benchSim() error {
	if err := c.refuseZero("nodes", "keys", "max-cells", "half-life", "ops", "trials"); err != nil {
		return err
	}
	f := c.flags
	var report sim.Report
	err := c.experiment(func(ctx context.Context, progress func(string)) (err error) {
		progress("simulating")
		report, err = sim.Run(ctx, sim.Options{
			Nodes: f.Int("nodes"), Keys: f.Int("keys"), MaxCells: f.Int("max-cells"), HalfLife: f.Duration("half-life"),
			Ops: f.Int("ops"), Trials: f.Int("trials"), Seed: f.Uint64("seed"), Trace: f.String("trace"),
			Workloads: strings.Fields(strings.ReplaceAll(c.list("workload"), ",", " ")),
		})
		if err != nil {
			return badInput(err) // Nothing else can fail.
		}
		return nil
	})
	if err != nil {
		return err
	} else if c.wantsJSON() {
		return c.printJSON(report)
	}
	report.WriteText(c.out)
	return nil
}
