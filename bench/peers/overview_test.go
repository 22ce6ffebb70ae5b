package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func runPeers(t *testing.T, args string, more ...string) (string, error) {
	t.Helper()
	s, err := parse(append(strings.Fields(args), more...), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	err = run(t.Context(), s, &out, io.Discard)
	return out.String(), err
}

func TestTheOverviewRunsEveryRowOnEveryStore(t *testing.T) {
	profiles := t.TempDir()
	out, err := runPeers(t, "-scenario overview -markdown -rounds 1 -keys 200 -clients 4 -import-keys 1000 -warmup 0 -duration 30ms -cpuprofile", profiles)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"| etcd ", "| Dragonboat ", "| Pebble ", "| Badger ", "| bbolt ", "| W: all writes (Redis port) |", "| transfers |", "| the second over the first |"} {
		if !strings.Contains(out, want) {
			t.Errorf("the tables lack %q:\n%s", want, out)
		}
	}
	if strings.Contains(out, failedCalls) {
		t.Errorf("some calls failed:\n%s", out)
	}
	for _, name := range []string{"a", "redis-w-n3", "scan10", "import-1000"} {
		if info, err := os.Stat(filepath.Join(profiles, name+".pprof")); err != nil || info.Size() == 0 {
			t.Errorf("the profile %s is empty or missing: %v", name, err)
		}
	}
}

func TestMarkdownHasEachFigureOnceAndEveryRatio(t *testing.T) {
	var out bytes.Buffer
	err := table{Rows: []row{
		{Work: "w", Figure: "A", Store: "PogoKV", Unit: perSecond, Values: []float64{5000, 7000}, Median: 6000},
		{Work: "w", Figure: "A", Store: "PogoKV, Redis port", Unit: perSecond, Values: []float64{3000}, Median: 3000},
		{Work: "w", Figure: "A", Store: "etcd", Unit: perSecond, Values: []float64{2000}, Median: 2000},
	}}.writeMarkdown(&out)
	const want = "| work | PogoKV | etcd | times that |\n| --- | --- | --- | --- |\n" +
		"| A | 6,000 (5,000 to 7,000) | 2,000 | 3 |\n| A (Redis port) | 3,000 |  | 1.5 |\n"
	if err != nil || !strings.Contains(out.String(), want) {
		t.Errorf("the error is %v, and the table:\n%s", err, &out)
	}
}

func TestTheLedgerFindsLostAndForeignValues(t *testing.T) {
	book := newLedger(2, 32)
	book.keys[0].tried.Store(3)
	for name, c := range map[string]struct {
		value []byte
		right bool
	}{
		"acknowledged": {book.value(0, 2), true}, "in doubt": {book.value(0, 3), true}, "lost": {book.value(0, 1), false},
		"never written": {book.value(0, 4), false}, "another key's": {book.value(1, 2), false}, "empty": {nil, false},
	} {
		if err := book.check(0, 2, c.value); (err == nil) != c.right {
			t.Errorf("a value that is %s gives %v", name, err)
		}
	}
}

// Evicting takes a privilege, so the right outcome without it is a refusal that says so.
func TestLargeChecksEveryKeyOrSaysWhatItNeeds(t *testing.T) {
	out, err := runPeers(t, "-scenario large -markdown -large-keys 3000 -cache-mib 0 -clients 4 -warmup 0 -duration 300ms")
	if err != nil && (runtime.GOOS != "linux" || strings.Contains(err.Error(), "process_madvise")) {
		if !strings.Contains(err.Error(), "needs Linux") {
			t.Errorf("the refusal is %v", err)
		}
	} else if err != nil || !strings.Contains(out, "| keys found right at the end | 3,000 |") {
		t.Errorf("the error is %v, and the table:\n%s", err, out)
	}
}
