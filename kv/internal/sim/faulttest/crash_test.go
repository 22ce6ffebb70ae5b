package faulttest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// A drill cuts the power at each of some points in turn, under a bank's load.
type drill struct {
	*bank
	everyone bool
	leaving  int // The node that is being removed, or -1.
	turn     int
}

// drills runs a test with power cuts of one member, and of all at once.
func drills(t *testing.T, nodes int, test func(*drill)) {
	for name, everyone := range map[string]bool{"one node": false, "all nodes": true} {
		t.Run(name, func(t *testing.T) { runDrill(t, story.Options{Nodes: nodes}, everyone, test) })
	}
}

func runDrill(t *testing.T, o story.Options, everyone bool, test func(*drill)) {
	o.Hooks = func(_ int, h *kvtest.Hooks) { h.SegmentBytes, h.FlushBytes = 16<<10, 64<<10 }
	story.FakeTime(t, func(t *testing.T) {
		test(&drill{bank: newWorld(t, o).openBank(), everyone: everyone, leaving: -1})
	})
}

// crashAt cuts the power once at each point, and then audits the bank. provoke,
// which may be nil, is called again and again to bring the points about.
func (d *drill) crashAt(names []string, provoke func(context.Context)) {
	d.t.Helper()
	for left := slices.Clone(names); len(left) > 0; {
		d.awaitProgress()
		ctx := d.points.arm(d.ctx(), left, d.everyone, 2)
		for provoke != nil && ctx.Err() == nil {
			provoke(ctx)
		}
		<-ctx.Done()
		trap := d.points.peek()
		if trap.at.name == "" {
			d.t.Fatalf("no node reached %q", left)
		}
		d.t.Logf("%s reached %s", d.Name(trap.at.node), trap.at.name)
		left = slices.DeleteFunc(left, func(name string) bool { return name == trap.at.name })
		d.restorePower(trap)
	}
	if d.leaving >= 0 {
		d.replaceMember(d.ctx()) // Or it might be removed while the audit reads through it.
	}
	d.audit()
}

// restorePower starts the victims of a trap again. No other node may have stopped.
func (d *drill) restorePower(trap trap) {
	d.t.Helper()
	for i := range d.Len() {
		if db := d.DB(i); db != nil && (trap.hits(i) || db.Err() != nil) {
			if err := db.Err(); err != nil && !errors.Is(err, story.ErrPowerCut) {
				d.must(d.excuse(i, err))
			}
			d.Crash(i)
		}
	}
	d.points.disarm()
	ctx, errs := d.ctx(), make([]error, d.Len())
	var starts sync.WaitGroup
	for i := range d.Len() {
		if d.DB(i) == nil {
			starts.Go(func() { errs[i] = d.excuse(i, d.Restart(ctx, i)) })
		}
	}
	starts.Wait()
	d.must(errors.Join(errs...))
}

// excuse lets the node that was being removed say that it has been.
func (d *drill) excuse(i int, err error) error {
	if i == d.leaving && errors.Is(err, cluster.ErrRemoved) {
		return nil
	}
	return err
}

// replaceMember removes a member, and lets it join again with an empty directory.
// If ctx ends first, the next call goes on from there.
func (d *drill) replaceMember(ctx context.Context) {
	if d.leaving < 0 {
		d.turn++
		d.leaving = d.turn % d.Len()
	}
	i, other := d.leaving, (d.leaving+1)%d.Len()
	if poll(ctx, func() error {
		n, listed, err := d.member(ctx, other, i)
		if listed && n.State != kv.NodeLeaving {
			err = d.DB(other).RemoveNode(ctx, d.Name(i))
		}
		return errors.Join(err, unless(!listed, "still a member"))
	}) != nil {
		return
	}
	d.Crash(i)
	d.Wipe(i)
	d.leaving = -1
	if err := d.Restart(ctx, i); ctx.Err() == nil {
		d.must(err)
		_ = poll(ctx, func() error { // It fails only if ctx ends.
			n, _, _ := d.member(ctx, other, i)
			return unless(n.Keeps > 0 && n.Nests >= nests/2, "not yet in use")
		})
	}
}

func (d *drill) compact(ctx context.Context) {
	if err := d.DB(0).Compact(ctx); ctx.Err() == nil {
		d.judge(err)
	}
}

func TestLoneNodeSurvivesAPowerCutAtEveryStep(t *testing.T) {
	runDrill(t, story.Options{Nodes: 1}, false, func(d *drill) { d.crashAt(slices.Concat(writePoints, transactionPoints), nil) })
}

func TestLoneNodeSurvivesAPowerCutWhileCompacting(t *testing.T) {
	runDrill(t, story.Options{Nodes: 1}, false, func(d *drill) { d.crashAt(compactPoints, d.compact) })
}

func TestPowerCutInALogWriteOrFlush(t *testing.T) {
	drills(t, 3, func(d *drill) { d.crashAt(writePoints, nil) })
}

// The file system in memory has no io_uring, so this drill takes a directory from
// outside story.FakeTime.
func TestPowerCutInALogWriteOnARealDisk(t *testing.T) {
	runDrill(t, story.Options{Nodes: 3, Dir: t.TempDir()}, true, func(d *drill) { d.crashAt(writePoints, nil) })
}

func TestPowerCutInATransaction(t *testing.T) {
	drills(t, 3, func(d *drill) { d.crashAt(transactionPoints, nil) })
}

func TestPowerCutInAMove(t *testing.T) {
	drills(t, 4, func(d *drill) { d.crashAt(movePoints, nil) })
}

func TestPowerCutInASnapshot(t *testing.T) {
	drills(t, 4, func(d *drill) {
		// Only a large table is staged in several steps.
		s := &shelf{world: d.world, size: 16 << 10}
		s.stock(0, 40*nests)
		d.crashAt(snapshotPoints, d.replaceMember)
		s.wantWhole()
	})
}

func TestPowerCutInAChangeOfVoters(t *testing.T) {
	drills(t, 4, func(d *drill) { d.crashAt(changePoints, d.replaceMember) })
}

func TestPowerCutWhileJoiningOrDroppingAReplica(t *testing.T) {
	drills(t, 4, func(d *drill) { d.crashAt(joinAndDropPoints, d.replaceMember) })
}

func TestPowerCutWhileDismissingALearner(t *testing.T) {
	drills(t, 4, func(d *drill) {
		// Learners wait for their snapshots until the floor no longer needs them.
		enlisted := func() (n int) {
			for i := range d.Len() {
				n += d.points.count(i, "floor/enlisted")
			}
			return n
		}
		d.crashAt(dismissPoints, func(ctx context.Context) {
			for i := range d.Len() {
				d.points.hold(ctx, i, "snapshot/before-send")
			}
			goal := enlisted() + nests
			_ = poll(ctx, func() error { return d.DB(0).SetFloor(ctx, 4) })
			_ = poll(ctx, func() error { return unless(enlisted() >= goal, "too few learners") })
			_ = poll(ctx, func() error { return d.DB(0).SetFloor(ctx, 2) })
			<-ctx.Done()
		})
	})
}

func TestPowerCutWhileFounding(t *testing.T) {
	for _, name := range foundingPoints {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				w := prepareWorld(t)
				o := w.options(story.Options{Nodes: 3, Dir: t.TempDir()})
				_, err := story.Start(w.points.arm(w.ctx(), []string{name}, true, 0), t, o)
				if trap := w.points.peek(); err == nil || trap.at.name == "" {
					t.Fatalf("no node reached the point: %v", err)
				}
				w.points.disarm()
				w.Cluster = story.New(t, o)
				w.openBank().audit()
			})
		})
	}
}
