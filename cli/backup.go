package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

func backupCommand() command {
	return command{
		name: "backup", group: groupUpkeep, args: "FILE",
		summary: "write a consistent copy of all data to one file",
		about: "The cluster serves meanwhile. FILE is readable only by you, and is replaced only once\n" +
			"the new backup is complete and on disk. It may be - for standard output.",
		examples: []string{"kv backup monday.kvb --addr 127.0.0.1:7400"},
		flags:    longWorkFlags(),
		run:      (*call).backup,
	}
}

func (c *call) backup() error {
	path := c.arg(0)
	if path == "-" && (c.wantsJSON() || isTerminal(os.Stdout)) {
		return usage("a backup on standard output needs a pipe or a file, and cannot go with --json")
	}
	progress := c.progress("backing up")
	defer progress.Stop()
	var info kv.BackupInfo
	write := func(w io.Writer) error {
		return c.use(refuse, func(ctx context.Context, db *kv.DB) (err error) {
			info, err = db.Backup(ctx, io.MultiWriter(w, &meter{progress: progress, verb: "wrote"}))
			return err
		})
	}
	var err error
	if path == "-" {
		c.needsWholeOutput = true
		// Nothing may report success before the reader has the whole backup.
		if err = c.finishOutput(write(c.out)); errors.Is(err, errBrokenPipe) {
			err = fmt.Errorf("the backup is incomplete: %w", errBrokenPipe)
		}
	} else {
		err = replaceFile(path, write)
	}
	if progress.Stop(); err != nil {
		return err
	}
	c.needsWholeOutput = false // The output has been confirmed.
	return c.report(info, fmt.Sprintf("Backed up %s to %s.", screen.Count(info.Cells, "cell"), path))
}

// replaceFile makes path hold all that write writes, or leaves it as it was.
func replaceFile(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return usage(fmt.Sprintf("%q is not a plain file; name one, or - for standard output", path))
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".kv-backup-*")
	if err != nil {
		return badInput(fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err)))
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	if runtime.GOOS == "windows" {
		return nil // It cannot sync a directory, and journals the rename.
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// A meter shows how many bytes have been written to it.
type meter struct {
	progress *screen.Progress
	verb     string
	bytes    uint64
}

func (m *meter) Write(p []byte) (int, error) {
	m.bytes += uint64(len(p))
	m.progress.Set(m.verb + " " + screen.Bytes(m.bytes))
	return len(p), nil
}

func restoreCommand() command {
	nests := &urfave.IntFlag{Name: "nests", Base: 10, Usage: "spread the cells over `N` nests from the start", DefaultText: "1"}
	return command{
		name: "restore", group: groupUpkeep, args: "FILE",
		summary: "fill an empty directory from a backup",
		about: "The directory becomes a new cluster of one node, which others can join. A cut or altered\n" +
			"file is refused and leaves nothing behind. FILE may be - for standard input.",
		examples: []string{"kv restore monday.kvb --dir fresh && kv serve --dir fresh"},
		flags:    []urfave.Flag{dirFlag(), nests, jsonFlag(), limitFlag("give up after `DURATION`")},
		run:      (*call).restore,
	}
}

func (c *call) restore() error {
	if err := c.refuseZero("nests"); err != nil {
		return err
	}
	dir, err := c.stoppedDirectory()
	if err != nil {
		return err
	}
	file, err := c.openInput(c.arg(0))
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := c.timed()
	defer cancel()
	progress := c.progress("restoring")
	info, err := kv.Restore(ctx, dir, io.TeeReader(file, &meter{progress: progress, verb: "read"}), kv.RestoreNests(c.flags.Int("nests")))
	progress.Stop()
	if errors.Is(err, kv.ErrCorrupt) {
		return &exitError{fmt.Errorf("%s: %w", c.arg(0), err), exitUsage, "Nothing was restored. Use another copy of the backup."}
	} else if err != nil {
		return err
	}
	c.note(`a backup has no goal and no named tokens: the survival goal is region (see "kv survive"), and named tokens must be created again`)
	return c.report(info, fmt.Sprintf("Restored %s, as of %s, into %s.", screen.Count(info.Cells, "cell"), info.Taken.Format(time.RFC3339), dir))
}
