package cli

import (
	"context"
	"errors"
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

func delCommand() command {
	return command{
		name: "del", group: groupData, args: "[KEY...]",
		summary:  "delete keys",
		about:    "A missing key is no error. The keys under a prefix go at one moment. Several named keys do not; \"kv txn\" does that.",
		examples: []string{"kv del greeting lock", "kv del --prefix session/"},
		flags: clientFlags(
			&urfave.StringFlag{Name: "prefix", Usage: "delete the keys that begin with `PREFIX`"},
			boolFlag("all", "delete every key"),
			ifVersionFlag(),
		),
		run: (*call).del,
	}
}

func (c *call) del() error {
	opts, err := c.writeOptions()
	byPrefix, all := c.flags.IsSet("prefix"), c.flags.Bool("all")
	switch {
	case err != nil:
		return err
	case byPrefix && all, (byPrefix || all) == (len(c.args) > 0):
		return usageWithHelp("kv del", errors.New("give keys, --prefix or --all, and only one of them"))
	case byPrefix && c.flags.String("prefix") == "":
		return usage("--prefix is empty, as from an unset variable; to delete every key, give --all")
	case len(opts) > 0 && len(c.args) != 1:
		return usage("--if-version goes with one key")
	}
	for _, key := range c.args {
		if err := checkKey(key); err != nil {
			return err
		}
	}
	if len(c.args) == 0 {
		return c.deleteRange(kv.Prefix(c.flags.String("prefix")))
	}
	return c.deleteKeys(opts)
}

func (c *call) deleteRange(keys kv.Range) error {
	ctx := c.ctx // The time that it takes grows with the range, so the default timeout does not apply.
	if c.flags.IsSet("timeout") {
		var cancel func()
		ctx, cancel = c.timed()
		defer cancel()
	}
	progress := c.progress("deleting")
	deleted := 0
	err := c.useWithin(ctx, readAsEmpty, func(ctx context.Context, db *kv.DB) (err error) {
		deleted, err = db.DeleteRange(ctx, keys)
		return err
	})
	if progress.Stop(); err != nil {
		return err
	}
	return c.reportDeleted(deleted)
}

func (c *call) deleteKeys(opts []kv.WriteOption) error {
	ifMissing := readAsEmpty
	if len(opts) > 0 {
		ifMissing = refuse // The condition would go unchecked.
	}
	ops := make([]kv.Op, len(c.args))
	for i, key := range c.args {
		ops[i] = kv.DeleteOp(key, opts...)
	}
	deleted := 0
	err := c.use(ifMissing, func(ctx context.Context, db *kv.DB) error {
		results, _ := db.Batch(ctx, ops)
		for _, r := range results {
			if r.Deleted {
				deleted++
			}
		}
		_, err := batchError(results)
		return err
	})
	switch {
	case err != nil && deleted > 0:
		return fmt.Errorf("after deleting %s: %w", screen.Count(deleted, "key"), partlyApplied(err))
	case err != nil || !c.wantsJSON():
		return err
	}
	return c.reportDeleted(deleted)
}

func (c *call) reportDeleted(keys int) error {
	c.applied = true
	return c.report(map[string]int{"deleted": keys}, "Deleted "+screen.Count(keys, "key")+".")
}

// batchError returns the index of the first result that failed, and the batch's
// error. An unknown outcome is reported in preference to a certain failure.
func batchError(results []kv.Result) (first int, err error) {
	for i, r := range results {
		if r.Err != nil && err == nil {
			first, err = i, r.Err
		}
		if errors.Is(r.Err, kv.ErrUnknownOutcome) {
			return first, r.Err
		}
	}
	return first, err
}
