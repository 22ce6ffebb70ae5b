package cli

import (
	"context"
	"errors"

	"github.com/pogokv/pogokv/cli/internal/records"
	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/cli/internal/share"
	"github.com/pogokv/pogokv/kv"
)

func watchCommand() command {
	return command{
		name: "watch", group: groupData, args: "[PREFIX]",
		summary: "print keys as they change",
		about: "Lines begin with put, delete, synced or reset. First comes the present state, then\n" +
			"synced, then changes. After a reset, forget all before it: the state follows again.",
		examples: []string{"kv watch config/", "kv watch --json --timeout 1m"},
		flags:    append(targetFlags(), jsonFlag(), limitFlag("stop watching after `DURATION`")),
		run:      (*call).watch,
	}
}

func (c *call) watch() error {
	ctx, cancel := c.timed()
	defer cancel()
	// A watch may well start before the first write, so it makes the database.
	if t, err := c.target(); err == nil && t.dir != "" {
		if contents, err := share.Inspect(t.dir); err == nil && contents != share.Database {
			c.note("there is no database in " + t.dir + "; watching a new one")
		}
	}
	if err := c.connect(ctx, create); err != nil {
		return err
	}
	var printed, synced bool
	err := c.database.Follow(ctx, func(ctx context.Context, db *kv.DB) error {
		if printed {
			if err := c.printEvent(kv.Event{Kind: kv.EventReset}); err != nil {
				return err
			}
		}
		for event, err := range db.Watch(ctx, kv.Prefix(c.arg(0))) {
			if err == nil {
				printed, synced = true, synced || event.Kind == kv.EventSynced
				err = c.printEvent(event)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if c.ctx.Err() != nil || synced && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil
	}
	return err
}

func (c *call) printEvent(e kv.Event) error {
	if err := c.writeEvent(e); err != nil {
		return err
	}
	return c.out.Flush()
}

type eventLine struct {
	records.Line
	rangeLine
}

func eventLineOf(e kv.Event) eventLine {
	line := eventLine{lineOf(printedCell(e)), rangeLineOf(e.Range)}
	line.Kind = string(e.Kind)
	return line
}

func printedCell(e kv.Event) kv.Cell {
	if e.Kind == kv.EventPut {
		return e.Cell
	}
	return kv.Cell{Key: e.Cell.Key}
}

func (c *call) writeEvent(e kv.Event) error {
	switch {
	case c.wantsJSON():
		return c.printJSON(eventLineOf(e))
	case e.Kind == kv.EventDeleteRange:
		c.printf("%s\t%s\t%s\n", e.Kind, screen.Quote(e.Range.Start), screen.Quote(e.Range.End))
	case e.Cell.Key == "":
		c.printf("%s\n", e.Kind)
	default:
		c.printf("%s\t", e.Kind)
		return c.printCell(printedCell(e))
	}
	return nil
}
