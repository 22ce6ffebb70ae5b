package faulttest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

const (
	nests = 4
	// patience is how long anything may take that is sure to happen.
	patience = 2 * time.Minute
	// electionTime is more than an election takes, if one can be won.
	electionTime = 3 * time.Second
)

// A world is a story's cluster with short leases and eager placement, whose named
// steps can be counted, held up and made to cut the power.
type world struct {
	*story.Cluster
	t      *testing.T
	points *points
}

// newWorld starts o.Nodes members within story.FakeTime. A lone one has no port.
func newWorld(t *testing.T, o story.Options) *world {
	t.Helper()
	w := prepareWorld(t)
	w.Cluster = story.New(t, w.options(o))
	return w
}

func prepareWorld(t *testing.T) *world { return &world{t: t, points: newPoints(t)} }

// options puts the world's settings beneath those of o.
func (w *world) options(o story.Options) story.Options {
	config, hooks := o.Config, o.Hooks
	o.Nests, o.Point = nests, w.points.pass
	o.Config = func(i int, c *kv.Config) {
		c.Lease = 300 * time.Millisecond
		if o.Nodes == 1 {
			_ = c.Listener.Close()
			c.Listener, c.Join = nil, nil
		}
		if config != nil {
			config(i, c)
		}
	}
	o.Hooks = func(i int, h *kvtest.Hooks) {
		if h.Round = 40 * time.Millisecond; hooks != nil {
			hooks(i, h)
		}
	}
	return o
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

// turns counts until ctx ends, with a pause before each turn.
func turns(ctx context.Context, pause time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		for n := 0; sleep(ctx, pause) && yield(n); n++ {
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

// fate waits for node i to stop by itself, and says why it did.
func (w *world) fate(i int) error {
	w.t.Helper()
	db := w.DB(i)
	w.eventually(func() error { return unless(db.Err() != nil, "%s is still running", w.Name(i)) })
	w.Crash(i)
	return db.Err()
}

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

// wantSound waits until the database's own check finds nothing. Unlike WantSound,
// it starts no node and heals nothing.
func (w *world) wantSound() {
	w.t.Helper()
	w.must(workload.AwaitCleanCheck(w.t.Context(), w.Running()[0]))
}

// wantSoundDir stops node i and checks its files.
func (w *world) wantSoundDir(i int) {
	w.t.Helper()
	w.must(w.Stop(i))
	report, err := kv.CheckDir(w.ctx(), w.Dir(i))
	w.must(errors.Join(err, unless(len(report.Problems) == 0, "the files of %s have problems: %q", w.Name(i), report.Problems)))
}
