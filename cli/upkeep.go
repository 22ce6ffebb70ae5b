package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/cli/internal/share"
	"github.com/pogokv/pogokv/kv"
)

func checkCommand() command {
	return command{
		name: "check", group: groupUpkeep,
		summary:  "verify checksums, replicas, trails and the floor",
		about:    "It works on a running cluster or a stopped directory, and exits with 6 if it finds a problem.",
		examples: []string{"kv check --addr 127.0.0.1:7400", "kv check --dir data"},
		flags:    longWorkFlags(),
		run:      (*call).check,
	}
}

func (c *call) check() error {
	progress := c.progress("checking")
	report, err := c.checkTarget()
	if progress.Stop(); err != nil {
		return err
	}
	if c.wantsJSON() {
		err = c.printJSON(report)
	} else {
		c.printf("Checked %s, %s and %s in %s.\n", screen.Count(report.Cells, "cell"), screen.Count(report.Trails, "trail"),
			screen.Count(report.Locks, "lock"), screen.Count(report.Replicas, "replica"))
		c.printProblems(report.Problems)
	}
	if len(report.Problems) > 0 {
		return errors.New("the check found " + screen.Count(len(report.Problems), "problem"))
	}
	return err
}

func (c *call) checkTarget() (report kv.CheckReport, err error) {
	t, err := c.target()
	if err != nil {
		return report, err
	}
	if t.dir != "" {
		if err := requireDatabase(t.dir); err != nil {
			return report, err
		}
		ctx, cancel := c.timed()
		defer cancel()
		// A stopped directory is checked without starting a node, which would write to it.
		if report, err = kv.CheckDir(ctx, t.dir); !errors.Is(err, kv.ErrInUse) {
			return report, withoutAdvice(err)
		}
	}
	err = c.use(refuse, func(ctx context.Context, db *kv.DB) (err error) {
		report, err = db.Check(ctx)
		return err
	})
	return report, withoutAdvice(err)
}

// withoutAdvice keeps a failed check from advising a check.
func withoutAdvice(err error) error {
	if errors.Is(err, kv.ErrCorrupt) {
		return &exitError{error: err, code: exitFailed}
	}
	return err
}

func requireDatabase(dir string) error {
	contents, err := share.Inspect(dir)
	if err == nil && contents != share.Database {
		return noDatabase(dir)
	}
	return err
}

func compactCommand() command {
	return command{
		name: "compact", group: groupUpkeep,
		summary: "give unused disk space back",
		about: "Members are compacted one after another, while the cluster serves. Freed space is reused\n" +
			"anyway, so this helps only after the data has shrunk.",
		examples: []string{"kv compact --addr 127.0.0.1:7400"},
		flags:    longWorkFlags(),
		run:      (*call).compact,
	}
}

func (c *call) compact() error {
	progress := c.progress("compacting")
	defer progress.Stop()
	var before, after uint64
	err := c.use(refuse, func(ctx context.Context, db *kv.DB) (err error) {
		if before, err = fileBytes(ctx, db); err != nil {
			return err
		}
		if err = db.Compact(ctx); err != nil {
			return err
		}
		after, err = fileBytes(ctx, db)
		return err
	})
	if progress.Stop(); err != nil {
		return err
	}
	return c.report(map[string]uint64{"file_bytes_before": before, "file_bytes": after},
		fmt.Sprintf("The files took %s, and now take %s.", screen.Bytes(before), screen.Bytes(after)))
}

func fileBytes(ctx context.Context, db *kv.DB) (sum uint64, err error) {
	status, err := db.Status(ctx)
	for _, n := range status.Nodes {
		sum += n.FileBytes
	}
	return sum, err
}

const recoverWarning = `Recovery may lose acknowledged writes: those that only the lost members held. It is for
a majority that is gone for good. Stop every survivor, copy their directories, and never
start a lost member's old directory afterwards.`

func recoverCommand() command {
	return command{
		name: "recover", group: groupUpkeep, args: "[DIR...]",
		summary:  "make a working cluster of the survivors, after a majority is lost",
		about:    recoverWarning + "\n\nName the directories of all survivors in one command.",
		examples: []string{"kv recover --force survivor1 survivor2"},
		flags: []urfave.Flag{
			boolFlag("force", "go ahead, accepting that writes may be lost", "yes"),
			listFlag("dir", "a survivor's database is in `DIR`; the same as an argument [$KV_DIR]"),
			jsonFlag(), limitFlag("give up after `DURATION`"),
		},
		run: (*call).recoverCluster,
	}
}

func (c *call) recoverCluster() error {
	dirs := append(c.flags.StringSlice("dir"), c.args...)
	if slices.Contains(dirs, "") {
		return usage("a directory's name is empty")
	}
	if len(dirs) == 0 {
		dir, err := c.stoppedDirectory()
		if err != nil {
			return err
		}
		dirs = []string{dir}
	}
	for _, dir := range dirs {
		if err := requireDatabase(dir); err != nil {
			return err
		}
	}
	if !c.flags.Bool("force") {
		return &exitError{errors.New("nothing was changed; to go ahead, give --force"), exitUsage, recoverWarning}
	}
	ctx, cancel := c.timed()
	defer cancel()
	progress := c.progress("recovering")
	r, err := kv.Recover(ctx, dirs)
	if progress.Stop(); err != nil {
		return err
	}
	c.applied = true
	if len(r.MayHaveLost)+len(r.Lost) > 0 {
		c.note("warning: acknowledged writes may have been lost")
	}
	if c.wantsJSON() {
		return c.printJSON(r)
	}
	for _, kind := range []struct {
		outcome string
		nests   []int
	}{{"intact", r.Intact}, {"may have lost recent writes", r.MayHaveLost}, {"lost, and now empty", r.Lost}} {
		if len(kind.nests) > 0 {
			c.printf("%s %s: %s\n", screen.Count(len(kind.nests), "nest"), kind.outcome, strings.Trim(fmt.Sprint(kind.nests), "[]"))
		}
	}
	c.printf("Trails and locks repaired: %d\n", r.Mended)
	c.note("run \"kv serve\" on each recovered directory, and then join new nodes with empty ones")
	return nil
}
