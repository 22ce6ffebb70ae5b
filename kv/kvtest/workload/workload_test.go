package workload

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func TestAViolationLeavesItsHistoryAndPicture(t *testing.T) {
	j, dir, key := NewJournal(nil), t.TempDir(), registerKey(7)
	j.Tell("killing n1")
	j.history.Ops[key] = []history.Op{
		{Kind: history.Put, Via: "n1", Call: 1, Return: 2, Cell: history.Cell{Value: 41, Version: 5}, Outcome: history.Done},
		{Kind: history.Final, Via: "n2", Call: 3, Return: 4},
	}
	if err := j.LeaveEvidence(dir, j.Check(t.Context())); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"story.txt":             "killing n1\nviolation: not linearizable: " + key,
		"history.jsonl":         `{"key":"` + key + `","client":0,"via":"n1","kind":"put","call":1,"return":2,"value":41,"version":5,`,
		"register-0000007.html": "final read via n2: absent",
	} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s lacks %q (%v): %.500s", name, want, err, got)
		}
	}
}

func TestOnlyPromisedErrorsAreExcused(t *testing.T) {
	j := NewJournal(nil)
	for err, want := range map[error]history.Outcome{
		kv.ErrUnavailable:     history.Refused,
		kv.ErrConflict:        history.Refused,
		kv.ErrConditionFailed: history.Failed,
		fmt.Errorf("%w: %w", kv.ErrUnknownOutcome, kv.ErrClosed): history.Unknown,
	} {
		if got := j.outcome(1, err); got != want || len(j.violations) > 0 {
			t.Errorf("%v counts as %q, with %v", err, got, j.violations)
		}
	}
	if j.outcome(1, kv.ErrCorrupt); len(j.violations) != 1 {
		t.Errorf("damage gives the violations %v", j.violations)
	}
}

func TestAWatchThatMissedTheLatestIsFound(t *testing.T) {
	cell := func(key string, version kv.Version) kv.Cell { return kv.Cell{Key: key, Version: version} }
	m := new(mirror)
	m.apply(kv.Event{Kind: kv.EventReset})
	m.apply(kv.Event{Kind: kv.EventPut, Cell: cell("a", 1)})
	if m.compare([]kv.Cell{cell("a", 1)}) == nil {
		t.Error("a watch that never synced passes")
	}
	m.apply(kv.Event{Kind: kv.EventSynced})
	if err := m.compare([]kv.Cell{cell("a", 1)}); err != nil {
		t.Error(err)
	}
	for _, latest := range [][]kv.Cell{nil, {cell("a", 2)}, {cell("a", 1), cell("b", 1)}} {
		if m.compare(latest) == nil {
			t.Errorf("a watch that missed %v passes", latest)
		}
	}
}

func TestAKeyRetiresBeforeItsHistoryIsTooHard(t *testing.T) {
	const slots = 8
	k := newKeySet(slots)
	first := k.use(0)
	for range maxDoubts {
		k.doubt(first)
	}
	second := k.use(0)
	for range maxUses {
		k.use(0)
	}
	if third := k.use(0); first == second || second == third || k.count() != slots+2 {
		t.Errorf("the slot had %s, %s and %s", first, second, third)
	}
}

func FuzzOnlyWholeValuesDecode(f *testing.F) {
	for _, seed := range [][]byte{encodeValue(7), encodeValue(300), encodeValue(300)[:8], []byte("0 "), nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if value, ok := decodeValue(data); ok != (value != 0 && string(encodeValue(value)) == string(data)) {
			t.Errorf("%q decodes to %d, %v", data, value, ok)
		}
	})
}

func TestUnknownOutcomeBeforeTheDeadlineIsAViolation(t *testing.T) {
	j := NewJournal(nil)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	j.writeOutcome(ended, kv.ErrUnknownOutcome)
	j.writeOutcome(t.Context(), fmt.Errorf("%w: %w", kv.ErrUnknownOutcome, kv.ErrClosed))
	if len(j.violations) != 0 {
		t.Fatalf("got %v", j.violations)
	}
	if j.writeOutcome(t.Context(), kv.ErrUnknownOutcome); len(j.violations) != 1 {
		t.Errorf("got %v", j.violations)
	}
}
