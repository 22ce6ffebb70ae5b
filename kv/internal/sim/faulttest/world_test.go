package faulttest

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs/faulty"
	"github.com/pogokv/pogokv/kv/kvtest"
)

const (
	nests = 4
	// patience is how long anything may take that is sure to happen.
	patience = 2 * time.Minute
	// electionTime is more than an election takes, if one can be won.
	electionTime = 3 * time.Second
)

func TestMain(m *testing.M) {
	// The command line still overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(parallel)); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// A world is a cluster with short leases and eager placement, whose logs lose
// what is not synced when a node stops.
type world struct {
	*kvtest.Cluster
	t       *testing.T
	points  *points
	journal journal

	mu    sync.Mutex
	disks map[int]*faulty.Disk // Of each node's latest start.
	boots uint64
}

// newWorld starts o.Nodes members. A lone one has no port.
func newWorld(t *testing.T, o kvtest.Options) *world {
	t.Helper()
	w := prepareWorld(t)
	o.Dir = t.TempDir()
	w.Cluster = kvtest.New(t, w.options(o))
	return w
}

func prepareWorld(t *testing.T) *world {
	w := &world{t: t, points: newPoints(t), disks: map[int]*faulty.Disk{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the nodes' last words:\n%s", w.journal.tail(80))
		}
	})
	return w
}

// options puts the world's settings beneath those of o.
func (w *world) options(o kvtest.Options) kvtest.Options {
	config, hooks := o.Config, o.Hooks
	o.Config = func(i int, c *kv.Config) {
		c.Nests, c.Lease = nests, 300*time.Millisecond
		c.Logger = slog.New(slog.NewTextHandler(&w.journal, nil)).With("at", c.Name)
		if o.Nodes == 1 {
			_ = c.Listener.Close()
			c.Listener, c.Join = nil, nil
		}
		if config != nil {
			config(i, c)
		}
	}
	o.Hooks = func(i int, k *kvtest.Hooks) {
		k.Round, k.SegmentBytes = 40*time.Millisecond, 1<<20
		k.Point = func(name string) error { return w.points.pass(i, name) }
		disk := w.newDisk(i)
		disk.BeforeSync = func() error { return k.At("log/before-sync") }
		k.Disk = disk
		if hooks != nil {
			hooks(i, k)
		}
	}
	return o
}

// newDisk takes turns at disks that discard what is not synced, and that tear it.
func (w *world) newDisk(i int) *faulty.Disk {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.disks[i] = new(faulty.Disk)
	if w.boots++; w.boots%2 == 0 {
		w.disks[i] = faulty.Tearing(w.boots)
	}
	return w.disks[i]
}

func (w *world) disk(i int) *faulty.Disk {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.disks[i]
}

// ctx bounds one step of a test.
func (w *world) ctx() context.Context {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	w.t.Cleanup(cancel)
	return ctx
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wantError(err, kind error, words string) {
	w.t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		w.t.Fatalf("got the error %v; want %q with the words %q", err, kind, words)
	}
}

// poll calls try until it succeeds or ctx ends, and returns its last error.
func poll(ctx context.Context, try func() error) error {
	for pause := 5 * time.Millisecond; ; pause = min(pause+pause/2, 100*time.Millisecond) {
		if err := try(); err == nil || !sleep(ctx, pause) {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// turns counts until ctx ends, with at least pause before each turn. It rests
// longer after a slow one, so that a load gives way on a busy machine.
func turns(ctx context.Context, pause time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		for n, rest := 0, pause; sleep(ctx, rest); n++ {
			start := time.Now()
			if !yield(n) {
				return
			}
			rest = max(pause, min(3*time.Since(start), 200*time.Millisecond))
		}
	}
}

func (w *world) eventually(try func() error) {
	w.t.Helper()
	w.must(poll(w.ctx(), try))
}

// unless returns an error if ok is false.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// background runs each loop until stop is called or the test ends.
func (w *world) background(loops ...func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	stop = func() { cancel(); running.Wait() }
	w.t.Cleanup(stop)
	return stop
}

func isRunning(db *kv.DB) bool { return db != nil && db.Err() == nil }

// running returns the nodes that have not stopped.
func (w *world) running() (dbs []*kv.DB) {
	for i := range w.Len() {
		if db := w.DB(i); isRunning(db) {
			dbs = append(dbs, db)
		}
	}
	return dbs
}

// fate waits for node i to stop by itself, and says why it did.
func (w *world) fate(i int) error {
	w.t.Helper()
	db := w.DB(i)
	w.eventually(func() error { return unless(db.Err() != nil, "%s is still running", w.Name(i)) })
	w.Kill(i)
	return db.Err()
}

func (w *world) wipe(i int) { w.must(os.RemoveAll(w.Dir(i))) }

// member returns what node from knows of node i.
func (w *world) member(ctx context.Context, from, i int) (kv.NodeStatus, bool, error) {
	status, err := w.DB(from).Status(ctx)
	for _, n := range status.Nodes {
		if n.Name == w.Name(i) {
			return n, true, err
		}
	}
	return kv.NodeStatus{}, false, err
}

// awaitKeeper waits until node i keeps a nest.
func (w *world) awaitKeeper(i int) {
	w.t.Helper()
	ctx := w.ctx()
	w.must(poll(ctx, func() error {
		n, _, err := w.member(ctx, i, i)
		return errors.Join(err, unless(n.Keeps > 0, "%s keeps no nest", w.Name(i)))
	}))
}

// wantSound waits until the database's own check finds nothing: replicas agree,
// each cell lives in one nest, the floor holds, and no lock is left.
func (w *world) wantSound() {
	w.t.Helper()
	ctx := w.ctx()
	var last error
	err := poll(ctx, func() error {
		report, err := w.running()[0].Check(ctx)
		if ctx.Err() == nil {
			last = errors.Join(err, unless(len(report.Problems)+report.Locks == 0, "the check found %+v", report))
		}
		return errors.Join(last, ctx.Err())
	})
	w.must(err)
}

// wantSoundDir stops node i and checks its files.
func (w *world) wantSoundDir(i int) {
	w.t.Helper()
	w.must(w.Stop(i))
	report, err := kv.CheckDir(w.ctx(), w.Dir(i))
	w.must(errors.Join(err, unless(len(report.Problems) == 0, "the files of %s have problems: %q", w.Name(i), report.Problems)))
}

// A journal collects what the nodes log.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) tail(n int) string {
	lines := strings.SplitAfter(j.String(), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
