package faulttest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestRollingRestartLosesNothing(t *testing.T) {
	for name, stop := range map[string]func(*world, int){
		"clean":  func(w *world, i int) { w.must(w.Stop(i)) },
		"killed": func(w *world, i int) { w.Crash(i) },
	} {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				w := newWorld(t, story.Options{Nodes: 3})
				b, s := w.openBank(), &shelf{world: w, size: 50}
				for turn := range 5 * w.Len() {
					i := turn % w.Len()
					stop(w, i)
					// The node before has only just said that it is ready, and is needed now.
					s.stock((i+2)%w.Len(), 4*nests)
					w.must(w.Restart(w.ctx(), i))
				}
				b.audit()
				s.wantWhole()
			})
		})
	}
}

func (w *world) clusterID(i int) string {
	w.t.Helper()
	status, err := w.DB(i).Status(w.ctx())
	w.must(errors.Join(err, unless(len(status.Nodes) == w.Len(), "the members are %+v", status.Nodes)))
	return status.Cluster
}

// wantRefilled starts node i empty, and checks that the cluster can rely on it.
func (b *bank) wantRefilled(i int) {
	b.t.Helper()
	other := (i + 1) % b.Len()
	b.Wipe(i)
	b.must(b.Restart(b.ctx(), i))
	b.Crash(other)
	b.wantEveryNestWritable(i)
	b.must(b.Restart(b.ctx(), other))
	b.must(unless(b.clusterID(i) == b.clusterID(other), "%s founded a second cluster", b.Name(i)))
}

// Each node takes a turn, and so the founder does.
func TestWipedNodeRejoinsAndRefills(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 3})
		b := w.openBank()
		for i := range w.Len() {
			b.awaitProgress()
			w.Crash(i)
			b.wantRefilled(i)
		}
		b.audit()
	})
}

func TestWipedFounderWithNoJoinListSaysWhatToDo(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := prepareWorld(t)
		var join []string
		o := w.options(story.Options{Dir: t.TempDir(), Config: func(i int, c *kv.Config) {
			if i == 0 {
				c.Join = join
			}
		}})
		w.Cluster = story.New(t, o)
		for range 2 {
			_, err := w.Add(w.ctx())
			w.must(err)
		}
		b := w.openBank()
		b.awaitProgress()
		w.wantSound()
		w.must(w.Stop(0))
		w.Wipe(0)
		w.wantError(w.Restart(w.ctx(), 0), kv.ErrInvalid, "--join")
		join = []string{w.Addr(1)}
		w.must(w.Restart(w.ctx(), 0))
		b.audit()
	})
}

func TestOldCopyOfADirectoryIsRefused(t *testing.T) {
	for name, between := range map[string]func(w *world){
		"alone": func(*world) {},
		"after all have restarted": func(w *world) {
			w.must(errors.Join(w.Stop(0), w.Stop(1)))
			w.must(w.Restart(w.ctx(), 0, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				w := newWorld(t, story.Options{Nodes: 3})
				b, old := w.openBank(), t.TempDir()
				b.awaitProgress()
				w.must(w.Stop(2))
				w.must(os.CopyFS(old, os.DirFS(w.Dir(2))))
				w.must(w.Restart(w.ctx(), 2))
				b.awaitProgress()
				w.must(w.Stop(2))
				between(w)

				w.Wipe(2)
				w.must(os.CopyFS(w.Dir(2), os.DirFS(old)))
				for range 2 {
					w.wantError(w.Restart(w.ctx(), 2), cluster.ErrOldCopy, "empty it")
				}
				b.wantRefilled(2)
				b.audit()
			})
		})
	}
}

// With its third member down, a node that has lost a write must not outvote the
// one that has it.
func TestNodeThatLostItsDirectoryGivesNoVote(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 3})
		s := &shelf{world: w, size: 50}
		w.Crash(0)
		s.stock(1, 50) // Only the second and third have these.
		w.Crash(1)
		w.Crash(2)
		w.Wipe(2)

		ctx, cancel := context.WithTimeout(w.ctx(), electionTime)
		defer cancel()
		w.wantError(w.Restart(ctx, 0, 2), kv.ErrUnavailable, "")
		w.must(unless(len(w.Running()) == 0, "a node serves without the writes"))
		w.must(w.Restart(w.ctx(), 0, 1, 2))
		s.wantWhole()
		w.wantSound()
	})
}

func TestNodeThatIsWipedWhileItsJoinIsUnderWayJoinsAgain(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		for i := range c.Len() {
			c.Disk(i).Slow(func(int) time.Duration { return 400 * time.Millisecond })
		}
		i, err := c.Reserve()
		c.Must(err)
		ctx, cancel := context.WithTimeout(c.Context(), 100*time.Millisecond)
		defer cancel()
		if err := c.Restart(ctx, i); err == nil {
			c.T.Fatal("the first join was over before the disks had synced it")
		}
		c.Wipe(i)
		c.Revive(i)
	})
}

// The dead member's connections stay open for seconds, so the others still count it as up.
func TestLoweringTheFloorJustAfterAMemberDiedKeepsEveryQuorum(t *testing.T) {
	for dead := range 3 {
		t.Run(fmt.Sprint("member ", dead), func(t *testing.T) {
			story.Run(t, story.Options{Nodes: 3, Nests: 9}, func(c *story.Cluster) {
				db := c.DB((dead + 1) % 3)
				c.Advance(5 * time.Second)
				c.Isolate(dead)
				c.Eventually(func() error { return db.SetFloor(c.Context(), 2) })
				c.Advance(5 * time.Second)
				for n := range 100 {
					c.Put(db, shelfKey(n), "v")
				}
			})
		})
	}
}
