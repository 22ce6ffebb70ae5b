package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

// statusPoll is the pause between two looks at a change of membership.
const statusPoll = 200 * time.Millisecond

func noWaitFlag() urfave.Flag { return boolFlag("no-wait", "return once the change is recorded") }

func floorCommand() command {
	return command{
		name: "floor", group: groupCluster, args: "[N]",
		summary: "show or change how many members hold every cell",
		about: "A change is made while the cluster serves. The command waits until every nest has\n" +
			"the new floor, if enough members are up for that.",
		examples: []string{"kv floor", "kv floor 5"},
		flags:    longWorkFlags(noWaitFlag()),
		run:      (*call).floor,
	}
}

func (c *call) floor() error {
	if len(c.args) == 0 {
		s, err := c.status()
		if err != nil {
			return err
		}
		if c.wantsJSON() {
			return c.printJSON(map[string]int{"floor": s.Floor, "below_floor": s.BelowFloor})
		}
		c.printf("%d\n", s.Floor)
		return nil
	}
	n, err := strconv.Atoi(c.arg(0))
	if err != nil || n < 1 {
		return usage(fmt.Sprintf("the floor is a number of members, from 1 up, and %.40q is not", c.arg(0)))
	}
	ctx, cancel := c.timed()
	defer cancel()
	if err := c.changeSettings(func(ctx context.Context, db *kv.DB) error { return db.SetFloor(ctx, n) }); err != nil {
		return err
	}
	up := 0
	s, err := c.await(ctx, func(s kv.Status) string {
		up = len(slices.DeleteFunc(slices.Clone(s.Nodes), func(n kv.NodeStatus) bool { return n.State != kv.NodeUp }))
		if s.Floor != n || s.BelowFloor > 0 && up >= n {
			return fmt.Sprintf("%s below the floor", screen.Count(s.BelowFloor, "nest"))
		}
		return ""
	})
	if err != nil {
		return err
	}
	sentence := fmt.Sprintf("The floor is %d.", n)
	if up < n {
		sentence += fmt.Sprintf(" With %s up it cannot be met until more join.", screen.Count(up, "member"))
	}
	return c.report(map[string]int{"floor": n, "below_floor": s.BelowFloor}, sentence)
}

// changeSettings records a change in the cluster. That is either quick or impossible,
// so it has a deadline even if the wait for the change to take effect has none.
func (c *call) changeSettings(change func(context.Context, *kv.DB) error) error {
	return c.use(refuse, func(ctx context.Context, db *kv.DB) error {
		ctx, cancel := context.WithTimeout(ctx, c.connectTimeout())
		defer cancel()
		return change(ctx, db)
	})
}

// await follows a recorded change until remaining, which describes what is left
// of it, returns "". With --no-wait it looks once.
func (c *call) await(ctx context.Context, remaining func(kv.Status) string) (kv.Status, error) {
	progress := c.progress("waiting")
	defer progress.Stop()
	for {
		s, err := c.status()
		if err == nil {
			left := remaining(s)
			if left == "" || c.flags.Bool("no-wait") {
				return s, nil
			}
			progress.Set(left)
			select {
			case <-time.After(statusPoll):
				continue
			case <-ctx.Done():
				err = fmt.Errorf("%s: %w", left, context.Cause(ctx))
			}
		}
		return s, &exitError{fmt.Errorf("the change is recorded, and is not seen to be finished: %w", err), exitUnknown,
			"It goes on by itself; \"kv status\" shows how far it is, and what holds it up."}
	}
}

func nodeCommand() command {
	return command{
		name: "node", group: groupCluster,
		summary: "change the members of a cluster",
		about:   "A node is added by starting it: see --join of \"kv serve\".",
		sub: []command{{
			name: "remove", args: "NAME",
			summary: "drain a member, or forget a dead one",
			about: "Its replicas are rebuilt on the others first, and then it stops. If fewer members than\n" +
				"the floor would remain, add one or lower the floor before.",
			examples: []string{"kv node remove db3 --addr db1:7400"},
			flags:    longWorkFlags(noWaitFlag()),
			run:      (*call).removeNode,
		}},
	}
}

func (c *call) removeNode() error {
	ctx, cancel := c.timed()
	defer cancel()
	before, err := c.status()
	if err != nil {
		return err
	}
	name, err := memberName(before, c.arg(0))
	if err != nil {
		return err
	}
	if err := c.changeSettings(func(ctx context.Context, db *kv.DB) error { return db.RemoveNode(ctx, name) }); err != nil {
		return err
	}
	gone := false
	if before.Self != name || c.switchToOthers(ctx, before) {
		_, err = c.await(ctx, func(s kv.Status) string {
			i := slices.IndexFunc(s.Nodes, func(n kv.NodeStatus) bool { return n.Name == name })
			if gone = i < 0; gone {
				return ""
			}
			return fmt.Sprintf("%s is still in %s", name, screen.Count(s.Nodes[i].Nests, "nest"))
		})
		if err != nil {
			return err
		}
	}
	result := struct {
		Name    string `json:"name"`
		Removed bool   `json:"removed"`
	}{name, gone}
	if !gone {
		return c.report(result, name+" is leaving. Keep it running until \"kv status\" on another member no longer lists it.")
	}
	return c.report(result, name+" has left the cluster. Its directory can be deleted.")
}

// memberName returns the name of the member with the given name or address. The
// command waits for that name to leave the status, where an address never appears as one.
func memberName(s kv.Status, given string) (string, error) {
	var names []string
	for _, n := range s.Nodes {
		names = append(names, n.Name)
	}
	if slices.Contains(names, given) {
		return given, nil
	}
	if i := slices.IndexFunc(s.Nodes, func(n kv.NodeStatus) bool { return n.Addr == given }); i >= 0 && given != "" {
		return names[i], nil
	}
	return "", usage(fmt.Sprintf("no member is named %.80q; the members are %s", given, strings.Join(names, ", ")))
}

// switchToOthers reaches the cluster by any member but the one in use, which is
// about to stop. It reports whether that could be done.
func (c *call) switchToOthers(ctx context.Context, s kv.Status) bool {
	var addrs []string
	for _, n := range s.Nodes {
		if n.Name != s.Self && n.State == kv.NodeUp {
			addrs = append(addrs, n.Addr)
		}
	}
	db, err := c.dial(ctx, kv.DialConfig{Addrs: addrs})
	if err != nil {
		return false
	}
	_ = c.release()
	c.database = remote{db}
	return true
}
