package faulttest

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs/faulty"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// slowWorld has three nodes whose logs take diskRate bytes a second.
func slowWorld(t *testing.T, nests int, diskRate time.Duration) *world {
	w := newWorld(t, story.Options{
		Nodes:  3,
		Config: func(_ int, c *kv.Config) { c.Nests, c.Lease, c.DisablePlacement = nests, 0, true },
		Hooks: func(_ int, k *kvtest.Hooks) {
			disk := new(faulty.Disk)
			disk.Slow(func(bytes int) time.Duration { return time.Duration(bytes) * time.Second / diskRate })
			k.SegmentBytes, k.Disk = 0, disk
		},
	})
	w.wantSound()
	return w
}

func TestThousandsOfCallersKeepTheDisksBusyAndAreSeldomInDoubt(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		const callers, diskRate, valueSize, seconds = 2000, 8 << 20, 64 << 10, 3
		w := slowWorld(t, 3, diskRate)
		dbs := []*kv.DB{w.DB(0), w.DB(1), w.Client("client", kv.DialConfig{})}
		var outcomes [3]atomic.Int64
		var loops []func(context.Context)
		value := noise(0, valueSize)
		for n := range callers {
			loops = append(loops, func(running context.Context) {
				for running.Err() == nil {
					ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
					_, err := dbs[n%len(dbs)].Put(ctx, shelfKey(n%64), value)
					cancel()
					outcomes[w.judge(err)].Add(1)
				}
			})
		}
		stop := w.background(loops...)
		time.Sleep(seconds * time.Second)
		inTime := outcomes[applied].Load()
		stop()
		done, doubts, most := outcomes[applied].Load(), outcomes[inDoubt].Load(), int64(seconds*diskRate/valueSize)
		t.Logf("%d writes applied of the %d that the disks take; in all %d applied, %d refused, %d in doubt", inTime, most, done, outcomes[refused].Load(), doubts)
		if inTime < most/2 || doubts*50 > done {
			t.Error("the rate is below half, or over 2% of the writes that were let in are in doubt")
		}
	})
}

func TestSmallPutPassesSixteenLargeWriters(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		const writers, diskRate, valueSize = 16, 20 << 20, 1 << 20
		w := slowWorld(t, 1, diskRate)
		var written [writers]atomic.Int64
		var loops []func(context.Context)
		value := noise(0, valueSize)
		for n := range writers {
			loops = append(loops, func(running context.Context) {
				for running.Err() == nil {
					if _, err := w.DB(n%w.Len()).Put(t.Context(), shelfKey(n), value); err == nil {
						written[n].Add(1)
					}
				}
			})
		}
		w.put(0, "small", nil)
		stop := w.background(loops...)
		var took []time.Duration
		for i := range 15 {
			start := time.Now()
			w.put(i%w.Len(), "small", nil)
			took = append(took, time.Since(start))
			time.Sleep(70 * time.Millisecond)
		}
		for n := range written {
			if written[n].Load() == 0 {
				t.Errorf("large writer %d is starved", n)
			}
		}
		stop()
		slices.Sort(took)
		median, inLine := took[len(took)/2], writers*valueSize*time.Second/diskRate
		if t.Logf("a small put takes %v, and one write of each large writer %v", median, inLine); median > inLine/5 {
			t.Error("small puts wait for large ones")
		}
	})
}
