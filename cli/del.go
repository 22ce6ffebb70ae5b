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
		about:    "A missing key is no error. Several keys are not deleted atomically; \"kv txn\" does that.",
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
	progress := c.progress("deleting")
	defer progress.Stop()
	deleted := 0
	remove := func(ifMissing missingPolicy, ops []kv.Op) error {
		return c.use(ifMissing, func(ctx context.Context, db *kv.DB) error {
			results, _ := db.Batch(ctx, ops)
			for _, r := range results {
				if r.Deleted {
					deleted++
				}
			}
			progress.Set("deleted " + screen.Count(deleted, "key"))
			_, err := batchError(results)
			return err
		})
	}
	if len(c.args) > 0 {
		ifMissing := readAsEmpty
		if len(opts) > 0 {
			ifMissing = refuse // The condition would go unchecked.
		}
		err = remove(ifMissing, deleteOps(c.args, func(key string) kv.Op { return kv.DeleteOp(key, opts...) }))
	} else {
		err = c.eachPage(query{Range: kv.Prefix(c.flags.String("prefix")), keysOnly: true, noSnapshot: true}, func(page []kv.Cell) error {
			return remove(refuse, deleteOps(page, func(cell kv.Cell) kv.Op { return kv.DeleteOp(cell.Key) }))
		})
	}
	progress.Stop()
	switch {
	case err != nil && deleted > 0:
		return fmt.Errorf("after deleting %s: %w", screen.Count(deleted, "key"), partlyApplied(err))
	case err != nil || len(c.args) > 0 && !c.wantsJSON():
		return err
	}
	c.applied = true
	return c.report(map[string]int{"deleted": deleted}, "Deleted "+screen.Count(deleted, "key")+".")
}

func deleteOps[T any](items []T, op func(T) kv.Op) []kv.Op {
	ops := make([]kv.Op, len(items))
	for i, item := range items {
		ops[i] = op(item)
	}
	return ops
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
