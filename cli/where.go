package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

func whereCommand() command {
	return command{
		name: "where", group: groupCluster, args: "KEY",
		summary: "show which nodes hold a key, and why",
		about: "The keeper serves the key, the floor holds it on disk, and copies are in the memory of\n" +
			"nodes that read it. Reads earn a node a copy, and writes draw the key to it.",
		examples: []string{"kv where user/7 --addr 127.0.0.1:7400"},
		flags:    clientFlags(),
		run:      (*call).where,
	}
}

func (c *call) where() error {
	key := c.arg(0)
	if err := checkKey(key); err != nil {
		return err
	}
	var l kv.Location
	err := c.use(refuse, func(ctx context.Context, db *kv.DB) (err error) {
		l, err = db.Where(ctx, key)
		return err
	})
	switch {
	case errors.Is(err, kv.ErrNotFound):
		return notFound(key)
	case err != nil:
		return err
	case c.wantsJSON():
		return c.printJSON(l)
	}
	list := func(names []string) string { return screen.Quote(cmp.Or(strings.Join(names, ", "), "none")) }
	place := "its home"
	if l.Nest != l.Home {
		place = fmt.Sprintf("moved from its home, nest %d", l.Home)
	}
	c.printf("key     %s\nkeeper  %s\nfloor   %s\ncopies  %s\nnest    %d (%s)\nmoves   %.1f lately\n",
		screen.Quote(key), screen.Quote(l.Keeper), list(l.Floor), list(l.Copies), l.Nest, place, l.Moves)
	if len(l.Demand) == 0 {
		return nil
	}
	table := c.newTable()
	fmt.Fprintln(table, "\nDEMAND FROM\tREADS\tWRITES")
	for _, d := range l.Demand {
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\n", screen.Quote(d.Node), d.Reads, d.Writes)
	}
	return table.Flush()
}
