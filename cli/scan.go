package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

func scanCommand() command {
	return command{
		name: "scan", group: groupData, args: "[PREFIX]",
		summary: "list keys and values, in order",
		about: "Each line is a key, a tab and a value. One that holds a control character or bytes\n" +
			"that are not UTF-8, or begins with a quote, is written in double quotes with escapes.\n" +
			"The list is a snapshot: it shows the database as it was at one moment.",
		examples: []string{
			"kv scan user/ --limit 10", "kv scan log/ --reverse --limit 10", "kv scan --count", "kv scan user/ --json | jq -r .value",
			"kv scan tmp/ --null | xargs -0 kv del --",
		},
		flags: clientFlags(
			&urfave.IntFlag{Name: "limit", Base: 10, Usage: "stop after `N` keys", DefaultText: "all"},
			&urfave.StringFlag{Name: "after", Usage: "begin after `KEY`, in the order of the scan"},
			boolFlag("reverse", "go from the last key to the first"),
			boolFlag("keys", "leave the values out"),
			boolFlag("null", "print only the keys, unquoted, each ended by a zero byte"),
			boolFlag("count", "print only how many keys there are"),
		),
		run: (*call).scan,
	}
}

func (c *call) scan() error {
	null, count := c.flags.Bool("null"), c.flags.Bool("count")
	q := query{Range: kv.Prefix(c.arg(0)), limit: c.flags.Int("limit"), keysOnly: null || count || c.flags.Bool("keys")}
	if q.reverse = c.flags.Bool("reverse"); q.reverse {
		q.Range = q.Before(c.flags.String("after"))
	} else {
		q.Range = q.After(c.flags.String("after"))
	}
	switch {
	case q.limit < 0:
		return usage("--limit is negative")
	case null && (count || c.wantsJSON()):
		return usage("--null cannot go with --count or --json")
	case count:
		return c.count(q)
	case null && !isTerminal(os.Stdout):
		return c.printCells(q, func(cell kv.Cell) error {
			if strings.Contains(cell.Key, "\x00") {
				return usage(fmt.Sprintf("the key %.200q holds a zero byte, so with --null it would be read as several keys; use --json", cell.Key))
			}
			_, err := c.out.WriteString(cell.Key + "\x00")
			return err
		})
	}
	return c.printCells(q, c.printCell)
}

// printCell prints a key, and its value unless that is nil.
func (c *call) printCell(cell kv.Cell) error {
	if c.wantsJSON() {
		return c.printJSON(lineOf(cell))
	}
	line := screen.Quote(cell.Key)
	if cell.Value != nil {
		line += "\t" + screen.Quote(string(cell.Value))
	}
	_, err := c.out.WriteString(line + "\n")
	return err
}

func (c *call) printCells(q query, show func(kv.Cell) error) error {
	progress := c.progressBesideOutput("reading")
	defer progress.Stop()
	n := 0
	err := c.eachPage(q, func(page []kv.Cell) error {
		for _, cell := range page {
			if err := show(cell); err != nil {
				return err
			}
		}
		n += len(page)
		progress.Set("wrote " + screen.Count(n, "record"))
		return c.out.Flush()
	})
	if err != nil && n > 0 {
		return fmt.Errorf("the output is incomplete, after %s: %w", screen.Count(n, "record"), err)
	}
	return err
}

func (c *call) count(q query) error {
	progress := c.progress("counting")
	defer progress.Stop()
	n := 0
	err := c.use(readAsEmpty, func(ctx context.Context, db *kv.DB) (err error) {
		n, err = db.Count(ctx, q.Range)
		return err
	})
	if err != nil {
		return err
	}
	if q.limit > 0 {
		n = min(n, q.limit)
	}
	if c.wantsJSON() {
		return c.printJSON(map[string]int{"count": n})
	}
	c.printf("%d\n", n)
	return nil
}

func exportCommand() command {
	return command{
		name: "export", group: groupData, args: "[PREFIX]",
		summary: "write keys as JSON Lines",
		about: "The export is a snapshot: it shows the database as it was at one moment.\n" +
			"\"kv import\" restores the same bytes and expiries; \"kv backup\" keeps versions too.",
		examples: []string{"kv export > all.jsonl", "kv export user/ | kv import - --addr other:7400"},
		flags:    clientFlags(),
		run: func(c *call) error {
			c.needsWholeOutput = true
			return c.printCells(query{Range: kv.Prefix(c.arg(0))}, func(cell kv.Cell) error { return c.printJSON(lineOf(cell)) })
		},
	}
}
