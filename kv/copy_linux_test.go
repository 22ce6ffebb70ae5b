package kv_test

import (
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func copyOfDir(t *testing.T, dir string) string {
	t.Helper()
	saved := t.TempDir()
	must(t, os.CopyFS(saved, os.DirFS(dir)))
	return saved
}

func copyBack(t *testing.T, saved, dir string) {
	t.Helper()
	must(t, os.RemoveAll(dir))
	must(t, os.CopyFS(dir, os.DirFS(saved)))
}

// startLater starts a node that cannot be ready yet, and returns what waits for it.
func startLater(t *testing.T, c *kvtest.Cluster, node int) func() error {
	started := make(chan error, 1)
	go func() { started <- c.Restart(t.Context(), node) }()
	wait := sync.OnceValue(func() error { return <-started })
	t.Cleanup(func() { _ = wait() })
	return wait
}

func TestOldCopyWaitsForTheOnlyMemberThatSawItsLaterWrites(t *testing.T) {
	t.Parallel()
	const witness, absent, copied = 0, 1, 2
	c := oneNestCluster(t, 3, nil)
	must(t, errors.Join(c.Stop(absent), c.Stop(copied)))
	old := copyOfDir(t, c.Dir(copied))
	must(t, c.Restart(t.Context(), copied))
	put(t, c.DB(witness), "k", "acknowledged")
	must(t, errors.Join(c.Stop(witness), c.Stop(copied)))

	copyBack(t, old, c.Dir(copied))
	absentIsReady := startLater(t, c, absent)
	err := c.Restart(within(t, 5*time.Second), copied)
	wantErrSaying(t, err, kv.ErrUnavailable, "is a copy")

	must(t, c.Restart(t.Context(), witness))
	must(t, absentIsReady())
	wantValue(t, c.DB(absent), "k", "acknowledged")
	if err := c.Restart(t.Context(), copied); err == nil {
		t.Fatal("the old copy was let in")
	}
}

func TestDirectoriesMayBeMovedOneAtATimeOrAllAtOnce(t *testing.T) {
	t.Parallel()
	c := oneNestCluster(t, 3, nil)
	put(t, c.DB(0), "k", "v")
	for _, nodes := range [][]int{{1}, {0, 1, 2}} {
		for _, i := range nodes {
			must(t, c.Stop(i))
			copyBack(t, copyOfDir(t, c.Dir(i)), c.Dir(i))
		}
		must(t, c.Restart(within(t, time.Minute), nodes...))
		wantValue(t, c.DB(1), "k", "v")
	}

	// Once it has been let in, a copy restarts like any other directory.
	must(t, errors.Join(c.Stop(0), c.Stop(1)))
	must(t, c.Restart(within(t, time.Minute), 1))
}

func TestRecoveryDoesNotCountAnOldCopyTowardsAMajority(t *testing.T) {
	t.Parallel()
	c := oneNestCluster(t, 3, nil)
	must(t, c.Stop(2))
	old := copyOfDir(t, c.Dir(2))
	must(t, c.Restart(t.Context(), 2))
	must(t, c.Stop(1))
	put(t, c.DB(0), "k", "only on the first and the third")
	must(t, errors.Join(c.Stop(0), c.Stop(2)))
	if r, err := kv.Recover(t.Context(), []string{c.Dir(1), old}); err != nil || len(r.Intact) > 0 {
		t.Fatalf("%+v, %v", r, err)
	}
}
