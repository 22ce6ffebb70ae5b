package kv_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// newDirect returns a cluster whose cells stay at home, and a direct client of it.
func newDirect(t *testing.T) (*kvtest.Cluster, *kv.DB) {
	c := eagerMemoryCluster(t, 3, func(c *kv.Config) { c.Nests, c.DisablePlacement = 3, true })
	return c, dialCluster(t, c, kv.DialConfig{Addrs: c.Addrs(), Direct: true})
}

// keyKeptBy returns a key that db reads and writes straight at a node, or fails the test.
// Without copies, only the node that kept the key at that moment counts a local read.
func keyKeptBy(t *testing.T, c *kvtest.Cluster, db *kv.DB, node int) (key string) {
	t.Helper()
	tried := 0
	eventually(t, func() error {
		key, tried = fmt.Sprint("k", tried), tried+1
		before := c.DB(node).Stats()
		put(t, db, key, "v")
		wantValue(t, db, key, "v")
		after := c.DB(node).Stats()
		return unless(after.Writes > before.Writes && after.LocalReads > before.LocalReads, after)
	})
	return key
}

func TestDirectClientCallsEachKeysKeeper(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c, db := newDirect(t)
		for node := range c.Len() {
			keyKeptBy(t, c, db, node)
		}
	})
}

func TestDirectClientOutlivesAKeeperAndReturnsToIt(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c, db := newDirect(t)
		key := keyKeptBy(t, c, db, 2)
		c.Kill(2)
		wantValue(t, db, key, "v")
		put(t, db, key, "w")
		must(t, c.Restart(t.Context(), 2))
		key = keyKeptBy(t, c, db, 2)
		must(t, c.Stop(2))
		put(t, db, key, "x")
	})
}

func TestDirectClientLeavesAKeeperThatIsCutOff(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c, db := newDirect(t)
		key := keyKeptBy(t, c, db, 2)
		c.Isolate(2) // The client still reaches it.
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(20*time.Second, cancel).Stop() // A deadline would itself make the keeper give up in time.
		written := make(chan error, 1)
		go func() { _, err := db.Put(ctx, key, []byte("v")); written <- err }()
		if cell, err := db.Get(ctx, key, kv.Quorum()); err != nil || string(cell.Value) != "v" {
			t.Errorf("got %q, %v", cell.Value, err)
		}
		if err := <-written; err != nil {
			t.Error(err)
		}
		put(t, db, key, "w")
		wantValue(t, c.DB(1), key, "w")
	})
}

func TestDirectClientFindsAMovedCellAndWritesLargeValues(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 3, nil)
	db := dialWith(t, kv.DialConfig{Addrs: c.Addrs(), Direct: true})
	key := keyKeptBy(t, c, db, 2)
	draw(t, c.DB(1), c.Name(1), key, "0")
	if sum, err := db.Add(t.Context(), key, 1); err != nil || sum != 1 {
		t.Fatalf("got %d, %v", sum, err)
	}
	large := strings.Repeat("v", 1<<20)
	put(t, db, key, large)
	wantValue(t, db, key, large)
}

func TestDirectClientKeepsToOneCluster(t *testing.T) {
	t.Parallel()
	ours, other := eagerCluster(t, 3, nil), eagerCluster(t, 1, nil)
	refused := make(logLines, 1)
	db := dialWith(t, kv.DialConfig{Addrs: []string{ours.Addr(0), other.Addr(0)}, Direct: true, Logger: refused.logger()})
	eventually(t, func() error { return unless(len(refused) > 0, "no warning") })
	if line := <-refused; !strings.Contains(line, "another cluster") {
		t.Errorf("the warning is %q", line)
	}
	for i := range 50 {
		put(t, db, fmt.Sprint(i), "v")
	}
	if cells := scan(t, other.DB(0), kv.Range{}); len(cells) > 0 {
		t.Errorf("the other cluster has %q", keysOf(cells))
	}
}

// logLines keeps as many lines as it has room for.
type logLines chan string

func (l logLines) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}
