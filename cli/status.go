package cli

import (
	"cmp"
	"context"
	"fmt"
	"text/tabwriter"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

func statusCommand() command {
	return command{
		name: "status", group: groupCluster,
		summary: "show the nodes, and what is wrong",
		about: "It answers without a quorum. CELLS are a node's floor copies and COPIES its demand\n" +
			"copies. It votes in NESTS nests and leads KEEPS of them. LIVE is the size of its data,\n" +
			"and FILES what that takes on disk.",
		examples: []string{"kv status --addr 127.0.0.1:7400", "kv status --json | jq .below_floor"},
		flags:    clientFlags(),
		run: func(c *call) error {
			status, err := c.status()
			if err != nil {
				return err
			}
			if c.wantsJSON() {
				return c.printJSON(status)
			}
			return c.printStatus(status)
		},
	}
}

func (c *call) status() (status kv.Status, err error) {
	err = c.use(refuse, func(ctx context.Context, db *kv.DB) (err error) {
		status, err = db.Status(ctx)
		return err
	})
	return status, err
}

func (c *call) newTable() *tabwriter.Writer { return tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0) }

func (c *call) printStatus(s kv.Status) error {
	c.printf("Cluster %s: %s, floor %d, %s, as seen by %s.\n\n",
		screen.Quote(s.Cluster), screen.Count(len(s.Nodes), "node"), s.Floor, screen.Count(s.Nests, "nest"), screen.Quote(s.Self))
	table := c.newTable()
	fmt.Fprintln(table, "NAME\tADDRESS\tZONE\tSTATE\tCELLS\tCOPIES\tSLOTS\tANTS\tNESTS\tKEEPS\tLIVE\tFILES")
	for _, n := range s.Nodes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t", screen.Quote(n.Name), screen.Quote(cmp.Or(n.Addr, "-")), screen.Quote(cmp.Or(n.Zone, "-")), screen.Quote(string(n.State)))
		if n.State == kv.NodeDown {
			fmt.Fprintf(table, "-\t-\t-\t-\t%d\t%d\t-\t-\n", n.Nests, n.Keeps)
			continue
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%d\t%d\t%s\t%s\n",
			n.Cells, n.Copies, n.Slots, n.Ants, n.Nests, n.Keeps, screen.Bytes(n.LiveBytes), screen.Bytes(n.FileBytes))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	c.printf("\n")
	if len(s.Nodes) == 1 && s.Floor > 1 {
		c.printf("This node is alone, so it holds the only copy. The floor is met once there are %d members.\n", s.Floor)
	} else {
		c.printf("%s\n", screen.Clean(s.Outlook))
	}
	if s.Misplaced > 0 {
		c.printf("Moving replicas, to suit the goal of surviving the loss of a %s.\n", screen.Clean(string(s.Goal)))
	}
	c.printGrowth(s.Growth)
	c.printProblems(s.Problems)
	return nil
}

func (c *call) printGrowth(g kv.Growth) {
	if g.NewNests > 0 {
		c.printf("Making %s.\n", screen.Count(g.NewNests, "nest"))
	}
	if g.ToHandOver > 0 {
		c.printf("Evening out the nests: %.1f%% of the keys have yet to change their home.\n", 100*g.ToHandOver)
	}
	for _, h := range g.Handovers {
		c.printf("  - %.1f%% from nest %d to nest %d", 100*h.Share, h.From, h.To)
		if h.Reached != "" {
			c.printf(", done up to the key %s", screen.Quote(h.Reached))
		}
		c.printf("\n")
	}
}

func (c *call) printProblems(problems []string) {
	if len(problems) == 0 {
		c.printf("No problems.\n")
		return
	}
	c.printf("%s:\n", screen.Count(len(problems), "problem"))
	for _, p := range problems {
		c.printf("  - %s\n", screen.Clean(p))
	}
}
