package cli

import (
	"context"
	"fmt"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

func surviveCommand() command {
	return command{
		name: "survive", group: groupCluster, args: "[zone|region]",
		summary: "show or change which loss the cluster is meant to survive",
		about: "Members name their region with --zone REGION/ZONE. With the goal region, the default,\n" +
			"replicas are as far apart as can be, and every write crosses between regions. With zone,\n" +
			"each cell stays within the region that writes it, and writes take the time of a LAN.\n" +
			"While a region is down its cells are then unavailable, and if it is destroyed they are lost.\n\n" +
			"A change is made while the cluster serves. The command waits until the replicas have\n" +
			"moved, and says what the cluster then survives.",
		examples: []string{"kv survive", "kv survive zone"},
		flags:    longWorkFlags(noWaitFlag()),
		run:      (*call).survive,
	}
}

func parseGoal(text string) (kv.Survival, error) {
	goal := kv.Survival(text)
	if goal != kv.SurviveZone && goal != kv.SurviveRegion {
		return "", usage(fmt.Sprintf("the goal is zone or region, not %.40q", text))
	}
	return goal, nil
}

func (c *call) survive() error {
	if len(c.args) == 0 {
		s, err := c.status()
		if err != nil {
			return err
		}
		if c.wantsJSON() {
			return c.printJSON(survivalOf(s))
		}
		c.printf("%s\n", screen.Clean(string(s.Goal)))
		return nil
	}
	goal, err := parseGoal(c.arg(0))
	if err != nil {
		return err
	}
	ctx, cancel := c.timed()
	defer cancel()
	if err := c.changeSettings(func(ctx context.Context, db *kv.DB) error { return db.SetSurvival(ctx, goal) }); err != nil {
		return err
	}
	s, err := c.await(ctx, func(s kv.Status) string {
		if s.Goal != goal || s.Misplaced > 0 || s.Unavailable > 0 {
			return screen.Count(max(s.Misplaced, s.Unavailable, 1), "nest") + " yet to be in place"
		}
		return ""
	})
	if err != nil {
		return err
	}
	sentence := fmt.Sprintf("The goal is to survive the loss of a %s.", goal)
	if s.Misplaced > 0 {
		sentence += " Replicas are on their way."
	} else if s.Survives != goal && s.Survives != kv.SurviveRegion {
		sentence += fmt.Sprintf(" It is not met: that takes members that are up in three %ss, and a floor of 3 or more.", goal)
	}
	s.Goal = goal // With --no-wait, the node that was asked may not have heard yet.
	return c.report(survivalOf(s), sentence+" "+s.Outlook)
}

// A survival is what "kv survive" prints as JSON.
type survival struct {
	Goal      kv.Survival `json:"goal"`
	Survives  kv.Survival `json:"survives"`
	Misplaced int         `json:"misplaced"`
}

func survivalOf(s kv.Status) survival { return survival{s.Goal, s.Survives, s.Misplaced} }
