package faulttest

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs/faulty"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// liveHeap is that of the whole process.
func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestSlowFollowerCatchesUpAndHoldsNobodyBack(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		const slow = 2
		w := newWorld(t, story.Options{
			Nodes:  3,
			Config: func(_ int, c *kv.Config) { c.DisablePlacement = true },
			Hooks:  func(_ int, k *kvtest.Hooks) { k.RetainBytes, k.FlushBytes = 512<<10, 1<<20 },
		})
		s := &shelf{world: w, size: 8 << 10}
		s.stock(0, 64)
		w.wantSound()
		base := liveHeap()

		// The same few cells are written over, so only the log could take memory.
		w.Isolate(slow)
		frozen := time.Now()
		const written = 32 << 20
		for turn := range written / (s.size * s.to) {
			(&shelf{world: w, size: s.size}).stock(turn%2, s.to)
		}
		w.eventually(func() error {
			grown := liveHeap() - base
			return unless(grown < written, "two nodes hold %d MiB more than before", grown>>20)
		})

		// Whatever was queued for it goes with its connections, which time out.
		time.Sleep(time.Until(frozen.Add(5 * time.Second)))
		installs := func() int { return w.points.count(slow, "snapshot/after-install") }
		before := installs()
		var steady atomic.Int64
		stop := w.background(func(ctx context.Context) {
			for n := 0; sleep(ctx, 20*time.Millisecond); n++ {
				if _, err := w.DB(n%2).Put(t.Context(), "steady/"+shelfKey(n%64), noise(n, 1<<10)); w.judge(err) == applied {
					steady.Add(1)
				}
			}
		})
		stuck, release := context.WithCancel(t.Context())
		defer release()
		w.points.hold(stuck, slow, "snapshot/before-install")
		w.Heal()
		w.Throttle(slow, 256<<10)
		w.eventually(func() error {
			return unless(w.points.count(slow, "snapshot/before-install") > 0, "no snapshot has come")
		})
		goal := steady.Load() + 20
		w.eventually(func() error { return unless(steady.Load() >= goal, "writes wait for the slow follower") })
		release()

		w.awaitKeeper(slow)
		w.wantSound()
		stop()
		if n := installs() - before; n < nests || n > 2*nests {
			t.Errorf("catching up in %d nests took %d snapshots", nests, n)
		}
		s.wantWhole()
	})
}

func TestNoReadWriteOrHeartbeatWaitsForAFlush(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{
			Nodes: 3,
			Hooks: func(_ int, k *kvtest.Hooks) { k.FlushBytes = 1 << 20 },
		})
		w.wantSound()
		stuck, release := context.WithCancel(t.Context())
		defer release()
		for i := range w.Len() {
			w.points.hold(stuck, i, "flush/before-commit")
		}
		s := &shelf{world: w, size: 8 << 10}
		s.stock(0, 140) // Enough to start a flush, and not to fill the buffer.
		for i := range w.Len() {
			w.eventually(func() error {
				return unless(w.points.count(i, "flush/before-commit") > w.points.count(i, "flush/after-commit"), "node %d is not flushing", i)
			})
		}
		for i := range w.Len() {
			s.stock(i, 4)
			s.wantWhole()
			// This takes a round of heartbeats.
			_, err := w.DB(i).Get(w.ctx(), shelfKey(i), kv.Quorum())
			w.must(err)
		}
	})
}

func TestOverloadIsPushedBackWithBoundedMemoryAndNoElection(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		const (
			diskRate  = 5 << 20
			valueSize = 256 << 10
			// Most writers give up after a second and write anew, so together they
			// offer about ten times what the disks take.
			writers  = 10 * diskRate / valueSize
			duration = 4 * time.Second
		)
		w := newWorld(t, story.Options{
			Nodes: 3,
			Config: func(_ int, c *kv.Config) {
				c.Nests, c.Lease, c.DisablePlacement = 3, 0, true
			},
			Hooks: func(_ int, k *kvtest.Hooks) {
				k.SegmentBytes = 0
				disk := new(faulty.Disk)
				disk.Slow(func(bytes int) time.Duration { return time.Duration(bytes) * time.Second / diskRate })
				k.Disk = disk
			},
		})
		for i := range w.Len() {
			w.awaitKeeper(i)
		}
		w.wantSound()
		w.must(unless(strings.Contains(w.Logs(), "became leader"), "elections do not show in the log"))
		quiet, base := len(w.Logs()), liveHeap()

		var outcomes [3]atomic.Int64
		var loops []func(context.Context)
		value := noise(0, valueSize)
		for n := range writers {
			loops = append(loops, func(ctx context.Context) {
				limit := time.Second
				if n%10 == 0 {
					limit = patience
				}
				for ctx.Err() == nil {
					ctx, cancel := context.WithTimeout(ctx, limit)
					_, err := w.DB(n%w.Len()).Put(ctx, shelfKey(n%64), value)
					cancel()
					outcomes[w.judge(err)].Add(1)
				}
			})
		}
		stop := w.background(loops...)
		time.Sleep(duration)
		// A reading includes what was allocated while it was taken.
		grown := min(liveHeap(), liveHeap(), liveHeap(), liveHeap()) - base
		w.eventually(func() error { return unless(outcomes[applied].Load() > 0, "no write gets through") })
		stop()
		t.Logf("%d writes applied, %d refused, %d in doubt; the heap grew by %d MiB",
			outcomes[applied].Load(), outcomes[refused].Load(), outcomes[inDoubt].Load(), grown>>20)
		for line := range strings.Lines(w.Logs()[quiet:]) {
			if strings.Contains(line, " became candidate") || strings.Contains(line, "WARN") && !strings.Contains(line, "slow call") {
				t.Error(line)
			}
		}
		refusals := w.DB(0).Stats().Refusals
		w.must(errors.Join(
			unless(outcomes[refused].Load() > 0, "no write was pushed back"),
			unless(refusals.Busy > 0 && refusals.NoSpace == 0, "the refusals were counted as %+v", refusals),
			unless(grown < w.Len()*140<<20, "the heap grew by %d MiB", grown>>20),
		))

		w.put(0, "after", nil)
		w.wantSound()
	})
}
