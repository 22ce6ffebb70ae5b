package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
)

// nodesPerRegion is the default: a floor of three in each.
const nodesPerRegion = 3

func benchCommand() command {
	return command{
		name: "bench", group: groupOther,
		summary:  "measure speed, placement and safety on a temporary cluster",
		examples: []string{"kv bench run --workload B", "kv bench paper"},
		sub: []command{
			benchRunCommand(), benchTraceCommand(), benchPaperCommand(), benchSimCommand(),
			benchChaosCommand(),
		},
	}
}

func countFlag(name string, value int, usage string) urfave.Flag {
	return &urfave.IntFlag{Name: name, Base: 10, Value: value, Usage: usage}
}

// experimentFlags returns own, and the flags of a command that starts a temporary
// cluster like c.
func experimentFlags(c bench.Cluster, own ...urfave.Flag) []urfave.Flag {
	return append(own,
		countFlag("nodes", c.Nodes, "start `N` nodes"),
		&urfave.DurationFlag{Name: "rtt", Value: c.RTT, Usage: "add `DURATION` to the round trip between nodes"},
		jsonFlag(), limitFlag("give up after `DURATION`"))
}

func placementFlag(otherwise string) urfave.Flag {
	return &urfave.StringFlag{Name: "placement", Usage: "copy and move cells by demand: `on|off`", DefaultText: otherwise}
}

func regionsFlag() urfave.Flag {
	return &urfave.IntFlag{Name: "regions", Base: 10, DefaultText: "none", Usage: "deal the nodes, by default three each, to `N` regions; --rtt is between those"}
}

func surviveFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "survive", DefaultText: "region", Usage: "set the survival goal to `zone|region`"}
}

// temporaryCluster returns the cluster that the flags ask for.
func (c *call) temporaryCluster() (bench.Cluster, error) {
	off, err := c.placementOff()
	if err != nil {
		return bench.Cluster{}, err
	}
	cluster := bench.Cluster{Nodes: c.flags.Int("nodes"), RTT: c.flags.Duration("rtt"), PlacementOff: off, Regions: c.flags.Int("regions")}
	if c.flags.IsSet("survive") {
		if cluster.Survive, err = parseGoal(c.flags.String("survive")); err != nil {
			return cluster, err
		}
	}
	if err := c.refuseZero("regions"); err != nil {
		return cluster, err
	}
	if c.flags.IsSet("regions") && !c.flags.IsSet("nodes") {
		cluster.Nodes = nodesPerRegion * cluster.Regions
	}
	if err := cluster.Check(); err != nil {
		return cluster, badInput(err)
	}
	return cluster, nil
}

// experiment runs fn under --timeout, and shows the progress that it reports.
func (c *call) experiment(fn func(ctx context.Context, progress func(string)) error) error {
	ctx, cancel := c.timed()
	defer cancel()
	progress := c.progress("starting")
	defer progress.Stop()
	return c.explainCancel(ctx, fn(ctx, progress.Set))
}

// explainCancel explains err by the end of ctx, if that is what caused it.
func (c *call) explainCancel(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() == nil || errors.Is(err, bench.ErrKeysLeft):
		return err
	case c.ctx.Err() != nil:
		return &exitError{error: errors.New("interrupted"), code: exitNotApplied}
	}
	return &exitError{fmt.Errorf("not finished within %v", c.flags.Duration("timeout").Round(time.Millisecond)), exitNotApplied, "Give a longer --timeout."}
}

// printResult prints what a load measured, and fails if no call succeeded.
func (c *call) printResult(title string, result load.Result) error {
	if c.wantsJSON() {
		if err := c.printJSON(result); err != nil {
			return err
		}
	} else {
		c.printf("%s\n", title)
		result.WriteText(c.out)
	}
	if result.Errors == 0 {
		return nil
	}
	failed := fmt.Errorf("%d calls failed, the first with: %s", result.Errors, result.FirstError)
	if result.Ops == 0 {
		return failed
	}
	c.note(failed.Error())
	return nil
}
