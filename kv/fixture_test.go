package kv_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// openDir opens a lone node, which the test closes when it ends.
func openDir(t *testing.T, dir string) *kv.DB {
	t.Helper()
	db, err := kv.Open(t.Context(), kv.Config{Dir: dir})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func dialAddrs(t *testing.T, addrs ...string) *kv.DB {
	t.Helper()
	return dialWith(t, kv.DialConfig{Addrs: addrs})
}

// eagerCluster is one whose ants act many times a second.
func eagerCluster(t *testing.T, nodes int, configure func(*kv.Config)) *kvtest.Cluster {
	t.Helper()
	return tunedCluster(t, nodes, configure, 0)
}

// bulkCluster is an eagerCluster for the largest values. Under the race detector,
// copying one cannot be interrupted, and may hold up a node or the whole process for
// seconds. So its keepers may stay silent for a minute, and a test of such values
// is not parallel.
func bulkCluster(t *testing.T, nodes int, configure func(*kv.Config)) *kvtest.Cluster {
	t.Helper()
	return tunedCluster(t, nodes, configure, bulkTicks)
}

const bulkTicks = 600

func tunedCluster(t *testing.T, nodes int, configure func(*kv.Config), electionTicks int) *kvtest.Cluster {
	t.Helper()
	return kvtest.New(t, eagerOptions(nodes, configure, electionTicks))
}

func eagerOptions(nodes int, configure func(*kv.Config), electionTicks int) kvtest.Options {
	return kvtest.Options{
		Nodes: nodes,
		Config: func(_ int, c *kv.Config) {
			c.Nests = max(nodes, 3) // So that calls span nests, as they do in a large cluster.
			if configure != nil {
				configure(c)
			}
		},
		Hooks: func(_ int, k *kvtest.Hooks) { k.Round, k.ElectionTicks = 20*time.Millisecond, electionTicks },
	}
}

// everyKind runs a test on each kind of DB: they must all behave alike.
func everyKind(t *testing.T, test func(t *testing.T, db *kv.DB)) {
	t.Parallel()
	everyKindIn(t, eagerCluster, test)
}

func everyKindIn(t *testing.T, cluster func(*testing.T, int, func(*kv.Config)) *kvtest.Cluster, test func(t *testing.T, db *kv.DB)) {
	t.Run("alone", func(t *testing.T) { test(t, openDir(t, t.TempDir())) })
	t.Run("member", func(t *testing.T) { test(t, cluster(t, 3, nil).DB(1)) })
	t.Run("client", func(t *testing.T) { test(t, dialAddrs(t, cluster(t, 3, nil).Addrs()...)) })
	t.Run("direct", func(t *testing.T) {
		test(t, dialWith(t, kv.DialConfig{Addrs: cluster(t, 3, nil).Addrs(), Direct: true}))
	})
	t.Run("visitor", func(t *testing.T) {
		db, err := cluster(t, 3, nil).Visit(t.Context(), 0)
		must(t, err)
		test(t, db)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func put(t *testing.T, db *kv.DB, key, value string, opts ...kv.WriteOption) kv.Version {
	t.Helper()
	version, err := db.Put(t.Context(), key, []byte(value), opts...)
	must(t, err)
	return version
}

func wantValue(t *testing.T, db *kv.DB, key, want string) kv.Cell {
	t.Helper()
	c, err := db.Get(t.Context(), key)
	if err != nil || string(c.Value) != want {
		t.Fatalf("Get(%q) = %.40q, %v; want %.40q", key, c.Value, err, want)
	}
	return c
}

func wantAbsent(t *testing.T, db *kv.DB, key string) {
	t.Helper()
	_, err := db.Get(t.Context(), key)
	wantErr(t, err, kv.ErrNotFound)
}

// eventually polls until check returns nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// unless returns an error that says what was found, unless ok.
func unless[T any](ok bool, found T) error {
	if ok {
		return nil
	}
	return fmt.Errorf("still waiting; found %+v", found)
}

func where(t *testing.T, db *kv.DB, key string) kv.Location {
	t.Helper()
	at, err := db.Where(t.Context(), key)
	must(t, err)
	return at
}

// outsider returns a node that holds no replica of key, or else one that does
// not keep it.
func outsider(t *testing.T, c *kvtest.Cluster, key string) int {
	t.Helper()
	at := where(t, c.DB(0), key)
	for i := range c.Len() {
		if !slices.Contains(at.Floor, c.Name(i)) {
			return i
		}
	}
	return (c.Index(at.Keeper) + 1) % c.Len()
}

// draw writes value at key from db until the node called keeper keeps it.
func draw(t *testing.T, db *kv.DB, keeper, key, value string, opts ...kv.WriteOption) kv.Location {
	t.Helper()
	var at kv.Location
	eventually(t, func() error {
		put(t, db, key, value, opts...)
		at = where(t, db, key)
		return unless(at.Keeper == keeper, at)
	})
	return at
}

// readUntilLocal reads key from db until that takes no network.
func readUntilLocal(t *testing.T, db *kv.DB, key, value string) {
	t.Helper()
	eventually(t, func() error {
		before := db.Stats().LocalReads
		wantValue(t, db, key, value)
		return unless(db.Stats().LocalReads > before, db.Stats())
	})
}

// background runs step over and over, until the returned function is called or
// the test ends. A step that has begun is not cut short.
func background(t *testing.T, step func(ctx context.Context, n int) error) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for n := 0; ; n++ {
			select {
			case <-quit:
				return
			default:
			}
			if err := step(context.Background(), n); err != nil {
				t.Error(err)
				return
			}
		}
	}()
	stop = sync.OnceFunc(func() { close(quit); <-done })
	t.Cleanup(stop)
	return stop
}
