package main

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/pogokv/pogokv/bench/load"
)

const importRow = "import"

func (l *lab) importContest() contest {
	c := contest{name: "`kv import` into an empty directory, in random order, measured once"}
	c.entrants = []entrant{{name: "PogoKV", measure: func(t *turn) ([]figure, error) {
		if err := t.useProfiledKV(); err != nil {
			return nil, err
		}
		return t.importTwoSizes()
	}}}
	if l.before != "" {
		c.entrants = append(c.entrants, entrant{name: earlierName, measure: func(t *turn) ([]figure, error) {
			t.useKV(t.before, "")
			return t.importTwoSizes()
		}})
	}
	return c
}

func (t *turn) importTwoSizes() (figures []figure, _ error) {
	for _, keys := range []int{t.importKeys / 10, t.importKeys} {
		cpu, err := t.importRandom(keys)
		if err != nil {
			return nil, err
		}
		figures = append(figures, figure{"CPU for each of " + load.Thousands(float64(keys)) + " keys", micros, cpu / float64(keys)})
	}
	return append(figures, figure{"the second over the first", number, figures[1].value / figures[0].value}), nil
}

// importRandom returns the microseconds of CPU that "kv import" takes, the kernel's included.
func (t *turn) importRandom(keys int) (float64, error) {
	name := fmt.Sprint(importRow, "-", keys)
	cmd, err := t.kvCommand("import", "--dir", name, "--format", "jsonl", "-")
	if err != nil {
		return 0, err
	}
	input, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	} else if err := cmd.Start(); err != nil {
		return 0, err
	}
	finish := func() error { return nil }
	if t.profiles != "" {
		if finish, err = t.profileProcess(name, cmd.Process.Pid); err != nil {
			return 0, errors.Join(err, input.Close(), cmd.Wait())
		}
	}
	if err := errors.Join(writeRecords(input, t.load, keys), input.Close(), cmd.Wait(), finish()); err != nil {
		return 0, fmt.Errorf("kv import: %w\n%s", err, cmd.Stderr)
	}
	return load.InMicros(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()), nil
}

// writeRecords writes JSON Lines whose values are random text.
func writeRecords(to io.Writer, o load.Options, keys int) error {
	w, random := bufio.NewWriterSize(to, 1<<16), rand.NewChaCha8([32]byte{})
	raw, text := make([]byte, o.ValueSize), []byte(nil)
	for i := range keys {
		_, _ = random.Read(raw) // It cannot fail.
		text = base64.URLEncoding.AppendEncode(text[:0], raw)
		if _, err := fmt.Fprintf(w, "{\"key\":%q,\"value\":\"%s\"}\n", load.Key(o.Prefix, i), text[:o.ValueSize]); err != nil {
			return err
		}
	}
	return w.Flush()
}
