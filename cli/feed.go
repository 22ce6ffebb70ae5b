package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/records"
	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

func feedCommand() command {
	return command{
		name: "feed", group: groupData, summary: "record every change, and read them in order",
		sub: []command{{
			name: "create", args: "NAME [PREFIX]", summary: "record every later change under a prefix",
			about:    "It may be repeated with the same arguments.",
			examples: []string{"kv feed create orders order/", "kv feed create all --retain 168h"},
			flags: clientFlags(
				&urfave.DurationFlag{Name: "retain", Usage: "keep changes for `DURATION`", DefaultText: "24h"},
				&urfave.Int64Flag{Name: "retain-bytes", Base: 10, Usage: "keep at most `N` bytes in each nest", DefaultText: "1073741824"},
			),
			run: (*call).createFeed,
		}, {
			name: "list", summary: "list the feeds",
			examples: []string{"kv feed list", "kv feed list --json"},
			flags:    clientFlags(), run: (*call).listFeeds,
		}, {
			name: "delete", args: "NAME", summary: "delete a feed and the changes that it has kept",
			examples: []string{"kv feed delete orders"},
			flags:    clientFlags(), run: (*call).deleteFeed,
		}, {
			name: "read", args: "NAME", summary: "print a feed's changes, each once and in order",
			about: "It begins at the oldest change that is kept, and ends once it has all that was\n" +
				"acknowledged before it began. The lines of each commit are as in kv watch, and are\n" +
				"followed by one with the cursor from which --after goes on.",
			examples: []string{"kv feed read orders", "kv feed read orders --state --follow --json", `kv feed read orders --after "$cursor"`},
			flags: longWorkFlags(
				&urfave.StringFlag{Name: "after", Usage: "begin after `CURSOR`"},
				boolFlag("state", "begin with the present keys and values"),
				boolFlag("follow", "go on waiting for changes"),
			),
			run: (*call).readFeed,
		}},
	}
}

func (c *call) createFeed() error {
	var opts []kv.FeedOption
	if c.flags.IsSet("retain") {
		opts = append(opts, kv.Retain(c.flags.Duration("retain")))
	}
	if c.flags.IsSet("retain-bytes") {
		opts = append(opts, kv.RetainBytes(c.flags.Int64("retain-bytes")))
	}
	name := c.arg(0)
	if err := c.use(create, func(ctx context.Context, db *kv.DB) error {
		return db.CreateFeed(ctx, name, kv.Prefix(c.arg(1)), opts...)
	}); err != nil {
		return err
	}
	return c.report(map[string]string{"created": name}, "The feed "+name+" is recording.")
}

func (c *call) deleteFeed() error {
	name := c.arg(0)
	if err := c.use(refuse, func(ctx context.Context, db *kv.DB) error { return db.DeleteFeed(ctx, name) }); err != nil {
		return err
	}
	return c.report(map[string]string{"deleted": name}, "The feed "+name+" is deleted.")
}

// A rangeLine is a range in JSON. An end that is left out is no limit.
type rangeLine struct {
	Start       string `json:"start,omitempty"`
	StartBase64 []byte `json:"start_base64,omitempty"`
	End         string `json:"end,omitempty"`
	EndBase64   []byte `json:"end_base64,omitempty"`
}

func rangeLineOf(r kv.Range) rangeLine {
	start, end := records.NewLine(r.Start, nil), records.NewLine(r.End, nil)
	return rangeLine{start.Key, start.KeyBase64, end.Key, end.KeyBase64}
}

type feedLine struct {
	Name string `json:"name"`
	rangeLine
	Retain      string `json:"retain"`
	RetainBytes int64  `json:"retain_bytes"`
}

func (c *call) listFeeds() error {
	var feeds []kv.Feed
	err := c.use(readAsEmpty, func(ctx context.Context, db *kv.DB) (err error) {
		feeds, err = db.Feeds(ctx)
		return err
	})
	if c.wantsJSON() {
		for _, f := range feeds {
			err = errors.Join(err, c.printJSON(feedLine{f.Name, rangeLineOf(f.Range), f.Retain.String(), f.RetainBytes}))
		}
	}
	if err != nil || c.wantsJSON() || len(feeds) == 0 {
		return err
	}
	table := c.newTable()
	fmt.Fprintln(table, "NAME\tKEYS\tRETAIN\tIN EACH NEST")
	for _, f := range feeds {
		fmt.Fprintf(table, "%s\t%s\t%v\t%s\n", f.Name, describeRange(f.Range), f.Retain.Round(time.Millisecond), screen.Bytes(uint64(f.RetainBytes)))
	}
	return table.Flush()
}

func describeRange(r kv.Range) string {
	if r == kv.Prefix(r.Start) {
		return screen.Quote(r.Start) + "*"
	}
	return fmt.Sprintf("from %q up to %q", r.Start, r.End)
}

func (c *call) readFeed() error {
	cursor := kv.Cursor(c.flags.String("after"))
	if c.flags.Bool("state") {
		if cursor != "" {
			return usage("--state cannot go with --after")
		}
		cursor = kv.FromState
	}
	ctx, cancel := c.timed()
	defer cancel()
	if err := c.connect(ctx, refuse); err != nil {
		return err
	}
	read := func(after func() error, opts ...kv.ChangesOption) error {
		return c.database.Follow(ctx, func(ctx context.Context, db *kv.DB) error {
			for commit, err := range db.Changes(ctx, c.arg(0), cursor, opts...) {
				if err == nil {
					cursor, err = commit.Cursor, errors.Join(c.printCommit(commit), after())
				}
				if err != nil {
					return err
				}
			}
			return c.out.Flush()
		})
	}
	err := read(func() error { return nil }, kv.UntilNow())
	if !c.flags.Bool("follow") || err != nil && c.ctx.Err() == nil {
		return err
	}
	if err = read(c.out.Flush); ctx.Err() != nil {
		return nil
	}
	return err
}

type commitLine struct {
	Cursor  kv.Cursor   `json:"cursor"`
	Version kv.Version  `json:"version"`
	Events  []eventLine `json:"events"`
}

func (c *call) printCommit(commit kv.Commit) error {
	if c.wantsJSON() {
		line := commitLine{Cursor: commit.Cursor, Version: commit.Version}
		for _, e := range commit.Events {
			line.Events = append(line.Events, eventLineOf(e))
		}
		return c.printJSON(line)
	}
	for _, e := range commit.Events {
		if err := c.writeEvent(e); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(c.out, "cursor\t%s\n", commit.Cursor)
	return err
}
