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

// One call moves at most this many cells, and little more than this many bytes.
const (
	pageCells = 4096
	pageBytes = 16 << 20
)

func scanCommand() command {
	return command{
		name: "scan", group: groupData, args: "[PREFIX]",
		summary: "list keys and values, in order",
		about: "Each line is a key, a tab and a value. One that holds a control character or bytes\n" +
			"that are not UTF-8, or begins with a quote, is written in double quotes with escapes.",
		examples: []string{
			"kv scan user/ --limit 10", "kv scan --count", "kv scan user/ --json | jq -r .value",
			"kv scan tmp/ --null | xargs -0 kv del --",
		},
		flags: clientFlags(
			&urfave.IntFlag{Name: "limit", Base: 10, Usage: "stop after `N` keys", DefaultText: "all"},
			&urfave.StringFlag{Name: "after", Usage: "begin after `KEY`"},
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
	if c.flags.IsSet("after") {
		q.Start = max(q.Start, c.flags.String("after")+"\x00")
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
	err := c.eachPage(q, func(page []kv.Cell) error {
		n += len(page)
		progress.Set("counted " + screen.Count(n, "key"))
		return nil
	})
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		return c.printJSON(map[string]int{"count": n})
	}
	c.printf("%d\n", n)
	return nil
}

type query struct {
	kv.Range
	limit    int // Zero means none.
	keysOnly bool
}

// eachPage scans with one call for each page, and runs fn between the calls, so
// that a slow reader of the output neither causes a timeout nor keeps the
// directory's owner from ending.
func (c *call) eachPage(q query, fn func([]kv.Cell) error) error {
	var page []kv.Cell
	for seen := 0; q.limit == 0 || seen < q.limit; seen += len(page) {
		want := pageCells
		if q.limit > 0 {
			want = min(want, q.limit-seen)
		}
		opts := []kv.ScanOption{kv.Limit(want)}
		if q.keysOnly {
			opts = append(opts, kv.KeysOnly())
		}
		page = page[:0]
		size := 0
		err := c.use(readAsEmpty, func(ctx context.Context, db *kv.DB) error {
			for cell, err := range db.Scan(ctx, q.Range, opts...) {
				if err != nil {
					return err
				}
				page = append(page, cell)
				if size += len(cell.Key) + len(cell.Value); size >= pageBytes {
					break
				}
			}
			return nil
		})
		if err != nil || len(page) == 0 {
			return err
		}
		if err := fn(page); err != nil || len(page) < want && size < pageBytes {
			return err
		}
		q.Start = page[len(page)-1].Key + "\x00"
		clear(page)
	}
	return nil
}

func exportCommand() command {
	return command{
		name: "export", group: groupData, args: "[PREFIX]",
		summary: "write keys as JSON Lines",
		about: "\"kv import\" restores the same bytes and expiries. An export is not a snapshot:\n" +
			"for one of a database in use, see \"kv backup\".",
		examples: []string{"kv export > all.jsonl", "kv export user/ | kv import - --addr other:7400"},
		flags:    clientFlags(),
		run: func(c *call) error {
			c.needsWholeOutput = true
			return c.printCells(query{Range: kv.Prefix(c.arg(0))}, func(cell kv.Cell) error { return c.printJSON(lineOf(cell)) })
		},
	}
}
