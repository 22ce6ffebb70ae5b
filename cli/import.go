package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/records"
	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/kv"
)

const (
	// importTimeout is long because a batch waits whenever the disk falls behind.
	importTimeout = time.Minute
	// importBytes bounds a batch, so that it takes well under importTimeout on a slow link.
	importBytes = 4 << 20
	importCells = 4096
)

func importCommand() command {
	text := func(name, usage string) urfave.Flag { return &urfave.StringFlag{Name: name, Usage: usage} }
	return command{
		name: "import", group: groupData, args: "FILE",
		summary: "store the records of a JSON, CSV or TSV file, or of etcd or Consul",
		about: "FILE may be - for standard input. Keys and values are stored exactly as written, and\n" +
			"the last record of a key wins. An import stops at the first fault, with all records\n" +
			"before it applied; it is safe to run again. The JSON of \"etcdctl get -w json\" and of\n" +
			"\"consul kv export\" is recognised, and its base64 is decoded.",
		examples: []string{
			"kv import all.jsonl", "kv import users.csv --key-column email --value-column name",
			"kv import pairs.tsv --no-header --no-quotes", `etcdctl get "" --prefix -w json | kv import -`,
		},
		flags: callFlags(importTimeout,
			text("key-column", "take keys from the column or field `NAME` (default: key)"),
			text("value-column", "take values from `NAME` (default: value)"),
			text("expires-column", "take RFC 3339 expiries from `NAME` (default: expires, if no column is named)"),
			text("format", "read `FORMAT`: jsonl, csv, tsv, etcd or consul (default: by the name and the content)"),
			text("delimiter", "columns are separated by `CHAR`, or \"tab\" (default: as in the header)"),
			text("encoding", "the file is in `ENCODING`, such as windows-1252 (default: UTF-8, or by its mark)"),
			boolFlag("no-header", "the first row is data, and columns are named by number, from 1"),
			boolFlag("no-quotes", "double quotes in a table are part of the data"),
			boolFlag("dry-run", "read the whole file and store nothing"),
		),
		run: (*call).importFile,
	}
}

func (c *call) importOptions() (records.Options, error) {
	o := records.Options{
		KeyColumn: c.flags.String("key-column"), ValueColumn: c.flags.String("value-column"),
		ExpiresColumn: c.flags.String("expires-column"), Encoding: c.flags.String("encoding"),
		NoHeader: c.flags.Bool("no-header"), NoQuotes: c.flags.Bool("no-quotes"), Note: c.note,
	}
	o.Format = map[string]records.Format{
		".jsonl": records.JSON, ".ndjson": records.JSON, ".json": records.JSON,
		".csv": records.CSV, ".tsv": records.TSV, ".tab": records.TSV,
	}[strings.ToLower(filepath.Ext(c.arg(0)))]
	formats := map[string]records.Format{
		"jsonl": records.JSONLines, "ndjson": records.JSONLines, "json": records.JSON,
		"csv": records.CSV, "tsv": records.TSV, "tab": records.TSV, "etcd": records.Etcd, "consul": records.Consul,
	}
	if name := c.flags.String("format"); name != "" {
		if o.Format = formats[strings.ToLower(name)]; o.Format == "" {
			return o, usage(fmt.Sprintf("unknown format %q; give jsonl, csv, tsv, etcd or consul", name))
		}
	}
	switch d := c.flags.String("delimiter"); {
	case d == "tab" || d == `\t`:
		o.Delimiter = '\t'
	case len(d) == 1 && !strings.ContainsAny(d, "\"\r\n"):
		o.Delimiter = d[0]
	case d != "":
		return o, usage(fmt.Sprintf("--delimiter takes one ASCII character or \"tab\", not %q", d))
	}
	return o, nil
}

func (c *call) importFile() error {
	o, err := c.importOptions()
	if err != nil {
		return err
	}
	if _, err := c.target(); err != nil {
		return err
	}
	file, err := c.openInput(c.arg(0))
	if err != nil {
		return err
	}
	defer file.Close()
	im := &importer{call: c, progress: c.progress("importing")}
	defer im.progress.Stop()
	reader, err := records.NewReader(file, o)
	if err == nil {
		err = im.run(reader)
	} else if c.ctx.Err() == nil {
		err = badInput(err)
	}
	im.progress.Stop()
	count := screen.Count(im.applied, "record")
	verb, done := "applied", "Imported "+count+"."
	if c.flags.Bool("dry-run") {
		verb, done = "read", "Read "+count+", and stored nothing."
	}
	if err != nil {
		name := c.arg(0)
		if name == "-" {
			name = "standard input"
		}
		if im.applied > 0 && !c.flags.Bool("dry-run") {
			err = partlyApplied(err)
		}
		return fmt.Errorf("%s: %w\n%s %s", name, err, count, verb)
	}
	c.applied = !c.flags.Bool("dry-run")
	if im.expired > 0 {
		c.note(screen.Count(im.expired, "record") + " had expired already")
	}
	return c.report(map[string]int{"records": im.applied, "expired": im.expired}, done)
}

// An importer gathers records into batches.
type importer struct {
	call             *call
	progress         *screen.Progress
	applied, expired int

	ops   []kv.Op
	lines []int
	bytes int
}

// run applies every record up to the end, or up to the first fault.
func (im *importer) run(reader records.Reader) error {
	for now := time.Now(); ; {
		rec, err := reader.Next()
		if err == nil {
			err = checkRecord(rec)
		}
		if err != nil {
			if failed := im.apply(); failed != nil || errors.Is(err, io.EOF) {
				return failed
			}
			if _, ok := errors.AsType[*records.Error](err); ok {
				return badInput(err)
			}
			return err
		}
		if !rec.Expires.IsZero() && rec.Expires.Before(now) {
			im.expired++
		}
		im.ops = append(im.ops, kv.PutOp(rec.Key, rec.Value, kv.ExpiresAt(rec.Expires)))
		im.lines = append(im.lines, rec.Line)
		if im.bytes += len(rec.Key) + len(rec.Value); len(im.ops) == importCells || im.bytes >= importBytes {
			if err := im.apply(); err != nil {
				return err
			}
		}
	}
}

func checkRecord(rec records.Record) error {
	err := checkKey(rec.Key)
	if len(rec.Value) > kv.MaxValueBytes {
		err = fmt.Errorf("%w: the value has %d bytes, and the limit is %d MiB", kv.ErrTooLarge, len(rec.Value), kv.MaxValueBytes>>20)
	}
	if err != nil {
		return &records.Error{Line: rec.Line, Cause: err.Error()}
	}
	return nil
}

func (im *importer) apply() error {
	ops, lines := im.ops, im.lines
	im.ops, im.lines, im.bytes = ops[:0], lines[:0], 0
	defer clear(ops)
	defer func() { im.progress.Set("imported " + screen.Count(im.applied, "record")) }()
	if im.call.flags.Bool("dry-run") {
		im.applied += len(ops)
		return nil
	}
	if len(ops) == 0 {
		return nil
	}
	return im.call.use(create, func(ctx context.Context, db *kv.DB) error {
		results, _ := db.Batch(ctx, ops)
		for _, r := range results {
			if r.Err == nil {
				im.applied++
			}
		}
		if first, err := batchError(results); err != nil {
			return fmt.Errorf("line %d: %w; every record before that line is applied", lines[first], err)
		}
		return nil
	})
}
