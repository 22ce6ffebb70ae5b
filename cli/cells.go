package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/records"
	"github.com/pogokv/pogokv/kv"
)

func putCommand() command {
	return command{
		name: "put", group: groupData, args: "KEY [VALUE]",
		summary: "store a value",
		about:   "With no VALUE, standard input is stored byte for byte. --json prints the new version.",
		examples: []string{
			"kv put greeting hello", "kv put photo/1 < photo.jpg",
			"kv put lock me --if-absent --ttl 30s", "kv put -- -key -value",
		},
		flags: clientFlags(
			&urfave.DurationFlag{Name: "ttl", Usage: "expire after `DURATION`, such as 90s or 24h", DefaultText: "never"},
			boolFlag("keep-ttl", "keep the expiry that the key has"),
			ifVersionFlag(),
			boolFlag("if-absent", "write only if the key is absent"),
			boolFlag("if-exists", "write only if the key is present"),
		),
		run: (*call).put,
	}
}

func ifVersionFlag() urfave.Flag {
	return &urfave.Uint64Flag{Name: "if-version", Base: 10, Usage: "only if the key is at version `N`", DefaultText: "any"}
}

func (c *call) put() error {
	key, value := c.arg(0), []byte(c.arg(1))
	opts, err := c.writeOptions()
	if err = errors.Join(checkKey(key), err); err != nil {
		return err
	}
	if len(c.args) == 1 {
		if value, err = c.readInput("value", kv.MaxValueBytes); err != nil {
			return err
		}
	}
	var version kv.Version
	err = c.use(create, func(ctx context.Context, db *kv.DB) (err error) {
		version, err = db.Put(ctx, key, value, opts...)
		return err
	})
	if c.applied = err == nil; err != nil || !c.wantsJSON() {
		return err
	}
	return c.printJSON(lineOf(kv.Cell{Key: key, Version: version}))
}

func (c *call) writeOptions() ([]kv.WriteOption, error) {
	var opts []kv.WriteOption
	if c.flags.IsSet("if-version") {
		opts = append(opts, kv.IfVersion(kv.Version(c.flags.Uint64("if-version"))))
	}
	if c.flags.Bool("if-absent") {
		opts = append(opts, kv.IfAbsent())
	}
	if c.flags.Bool("if-exists") {
		opts = append(opts, kv.IfExists())
	}
	ttl, keep := c.flags.Duration("ttl"), c.flags.Bool("keep-ttl")
	switch {
	case len(opts) > 1:
		return nil, usage("a write takes one condition: --if-version, --if-absent or --if-exists")
	case c.flags.IsSet("ttl") && (ttl <= 0 || keep):
		return nil, usage("--ttl must be positive, and cannot go with --keep-ttl")
	case ttl > 0:
		opts = append(opts, kv.TTL(ttl))
	case keep:
		opts = append(opts, kv.KeepTTL())
	}
	return opts, nil
}

// checkKey refuses a key before a directory is made or a node is waited for.
func checkKey(key string) error {
	if key == "" {
		return usage("the key is empty")
	}
	if len(key) > kv.MaxKeyBytes {
		return fmt.Errorf("%w: the key has %d bytes, and the limit is %d (4 KiB)", kv.ErrTooLarge, len(key), kv.MaxKeyBytes)
	}
	return nil
}

func lineOf(cell kv.Cell) records.Line {
	l := records.NewLine(cell.Key, cell.Value)
	l.Version, l.Expires = uint64(cell.Version), cell.Expires.UTC()
	return l
}

func getCommand() command {
	return command{
		name: "get", group: groupData, args: "KEY",
		summary: "print a value",
		about: "The bytes are exactly those stored; a newline is added only for a terminal.\n" +
			"A missing key exits with 1. --json adds the version and the expiry.",
		examples: []string{"kv get greeting", "kv get photo/1 > photo.jpg", "kv get lock --json"},
		flags:    clientFlags(boolFlag("quorum", "ask a majority instead of relying on a lease")),
		run:      (*call).get,
	}
}

func (c *call) get() error {
	key := c.arg(0)
	if err := checkKey(key); err != nil {
		return err
	}
	var opts []kv.ReadOption
	if c.flags.Bool("quorum") {
		opts = append(opts, kv.Quorum())
	}
	var cell kv.Cell
	err := c.use(readAsEmpty, func(ctx context.Context, db *kv.DB) (err error) {
		cell, err = db.Get(ctx, key, opts...)
		return err
	})
	switch {
	case err != nil && !errors.Is(err, kv.ErrNotFound):
		return err
	case cell.Version == 0:
		return notFound(key)
	case c.wantsJSON():
		return c.printJSON(lineOf(cell))
	}
	if isTerminal(os.Stdout) && !bytes.HasSuffix(cell.Value, []byte("\n")) {
		cell.Value = append(cell.Value, '\n')
	}
	_, err = c.out.Write(cell.Value)
	return err
}

func notFound(key string) error { return fmt.Errorf("%w: %.200q", kv.ErrNotFound, key) }

func addCommand() command {
	return command{
		name: "add", group: groupData, args: "KEY [N]",
		summary:  "add to a counter, and print the sum",
		about:    "N is 1 unless given. A missing key counts as 0, and an expiry is kept.",
		examples: []string{"kv add visits", "kv add stock -3"},
		flags:    clientFlags(),
		run:      (*call).add,
	}
}

func (c *call) add() error {
	key, delta, err := c.arg(0), int64(1), checkKey(c.arg(0))
	if err != nil {
		return err
	}
	if len(c.args) == 2 {
		if delta, err = strconv.ParseInt(c.arg(1), 10, 64); err != nil {
			return usage(fmt.Sprintf("%.40q is not a 64-bit integer", c.arg(1)))
		}
	}
	var sum int64
	err = c.use(create, func(ctx context.Context, db *kv.DB) (err error) {
		sum, err = db.Add(ctx, key, delta)
		return err
	})
	if err != nil {
		return err
	}
	c.applied = true
	if c.wantsJSON() {
		return c.printJSON(records.NewLine(key, strconv.AppendInt(nil, sum, 10)))
	}
	c.printf("%d\n", sum)
	return nil
}
