package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pogokv/pogokv/cli/internal/script"
	"github.com/pogokv/pogokv/cli/internal/textfile"
	"github.com/pogokv/pogokv/kv"
)

// Limits on a script: room for the largest transaction, with escapes, and for a
// condition, a read and a write of each of its keys.
const (
	maxScriptBytes = 4 * kv.MaxTxBytes
	maxScriptSteps = 3 * kv.MaxTxKeys
)

func txnCommand() command {
	return command{
		name: "txn", group: groupData,
		summary: "run the steps on standard input as one transaction",
		about: `One step a line, in order; each sees the writes before it:

  if KEY = VALUE     if KEY != VALUE     if KEY version N
  if KEY exists      if KEY absent
  get KEY            del KEY             add KEY N [min N] [max N]
  put KEY VALUE [ttl DURATION]

If a condition fails, or a sum is out of bounds, nothing is changed and the exit code is 3.
Otherwise each get and add prints a line as "kv scan" does; an absent key has no tab and no
value. Put a word with spaces in 'single quotes', or in "double quotes" to use escapes
such as \n and \xff.`,
		examples: []string{
			`printf 'add alice -10\nadd bob 10\n' | kv txn`,
			`printf 'if job/1 = waiting\nput job/1 running\nget job/1/input\n' | kv txn`,
		},
		flags: clientFlags(),
		run:   (*call).txn,
	}
}

func (c *call) txn() error {
	text, err := c.readInput("script", maxScriptBytes)
	if err != nil {
		return err
	}
	if text, err = io.ReadAll(textfile.NewReader(bytes.NewReader(text), nil)); err != nil {
		return badInput(fmt.Errorf("standard input: %w", err))
	}
	steps, err := script.Parse(string(text), maxScriptSteps)
	if err != nil {
		return usageWithHelp("kv txn", err)
	}
	if len(steps) == 0 {
		return usageWithHelp("kv txn", errors.New("standard input holds no steps"))
	}
	ifMissing, transact := refuse, (*kv.DB).View
	if slices.ContainsFunc(steps, script.Step.Writes) {
		ifMissing, transact = create, (*kv.DB).Update
	}
	var shown []kv.Cell
	err = c.use(ifMissing, func(ctx context.Context, db *kv.DB) error {
		return transact(db, ctx, func(tx *kv.Tx) (err error) {
			shown, err = runSteps(tx, steps)
			return err
		})
	})
	c.applied = err == nil && ifMissing == create
	for i := 0; i < len(shown) && err == nil; i++ {
		err = c.printCell(shown[i])
	}
	return err
}

// runSteps returns the cells to print.
func runSteps(tx *kv.Tx, steps []script.Step) ([]kv.Cell, error) {
	var reads []string
	for _, s := range steps {
		if s.Action != script.Put && s.Action != script.Delete {
			reads = append(reads, s.Key)
		}
	}
	// The transaction remembers what it reads, so this saves a round trip a key.
	slices.Sort(reads)
	if _, err := tx.GetMany(slices.Compact(reads)); err != nil {
		return nil, err
	}
	var shown []kv.Cell
	for _, s := range steps {
		cell, err := runStep(tx, s)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", s.Line, err)
		}
		if s.Action == script.Get || s.Action == script.Add {
			if cell.Version == kv.Uncommitted {
				cell.Version = 0
			}
			shown = append(shown, cell)
		}
	}
	return shown, nil
}

func runStep(tx *kv.Tx, s script.Step) (kv.Cell, error) {
	switch {
	case s.Action == script.Delete:
		return kv.Cell{}, tx.Delete(s.Key)
	case s.Action == script.Put && s.TTL > 0:
		return kv.Cell{}, tx.Put(s.Key, []byte(s.Value), kv.TTL(s.TTL))
	case s.Action == script.Put:
		return kv.Cell{}, tx.Put(s.Key, []byte(s.Value))
	}
	if s.Action == script.Add {
		if err := tx.Add(s.Key, s.Delta, kv.Min(s.Min), kv.Max(s.Max)); err != nil {
			return kv.Cell{}, err
		}
	}
	cell, err := tx.Get(s.Key)
	if errors.Is(err, kv.ErrNotFound) {
		cell = kv.Cell{Key: s.Key}
	} else if err != nil {
		return cell, err
	}
	if s.Action == script.Get || s.Action == script.Add || holds(s, cell) {
		return cell, nil
	}
	if cell.Version == 0 {
		return cell, fmt.Errorf("%w: %.200q is absent", kv.ErrConditionFailed, s.Key)
	}
	return cell, fmt.Errorf("%w: %.200q is %.40q, at version %d", kv.ErrConditionFailed, s.Key, cell.Value, cell.Version)
}

func holds(s script.Step, cell kv.Cell) bool {
	exists := cell.Version != 0
	switch s.Action {
	case script.IfEqual, script.IfNotEqual:
		return (exists && string(cell.Value) == s.Value) == (s.Action == script.IfEqual)
	case script.IfVersion:
		return cell.Version == kv.Version(s.Version)
	}
	return exists == (s.Action == script.IfExists)
}
