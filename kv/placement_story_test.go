package kv_test

import (
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestCopyThatIsOverwrittenBeforeItIsReadIsGivenUp(t *testing.T) {
	const rtt = 20 * time.Millisecond
	for name, load := range map[string]struct {
		writers      int
		reads        bool // The holder reads on, but only while a write has made its copy invalid.
		holderWrites bool
	}{
		"never read again":          {writers: 1},
		"invalid at every read":     {writers: 1, reads: true},
		"writes that overlap":       {writers: 4},
		"written by its own holder": {writers: 1, holderWrites: true},
	} {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				c := story.New(t, story.Options{
					Nodes: 3, Network: kvtest.NewMemoryNetwork(rtt),
					Hooks: func(_ int, h *kvtest.Hooks) { h.Round = time.Hour }, // So that the cell does not move.
				})
				c.Put(c.DB(0), "k", "v")
				holder, writer := c.DB(c.HolderOf("k")), c.DB(c.KeeperOf("k"))
				if load.holderWrites {
					writer = holder
				}
				for range 50 {
					c.WantValue(holder, "k", "v")
				}
				before := holder.Stats()
				write := func(times int) {
					var all sync.WaitGroup
					for i := range load.writers {
						all.Go(func() {
							time.Sleep(time.Duration(i) * rtt / 4)
							for range times / load.writers {
								if load.reads {
									all.Go(func() { readAfter(t, holder, rtt*3/4) })
									all.Go(func() { readAfter(t, holder, rtt*7/8) })
								}
								if _, err := writer.Put(t.Context(), "k", []byte("v")); err != nil {
									t.Error(err)
								}
								if load.reads {
									time.Sleep(rtt)
								}
							}
						})
					}
					all.Wait()
					c.Advance(2 * rtt)
				}
				for _, writes := range []int{20, 40} { // It goes, and does not come back.
					write(writes)
					at, now := c.Where("k"), holder.Stats()
					if len(at.Copies) > 0 || now.CopiesTaken > before.CopiesTaken || now.LocalReads > before.LocalReads {
						t.Fatalf("after %d writes: copies at %v, %d more taken, %d reads served",
							writes, at.Copies, now.CopiesTaken-before.CopiesTaken, now.LocalReads-before.LocalReads)
					}
				}
				for range 10 {
					c.WantValue(holder, "k", "v")
				}
				if holder.Stats().LocalReads == before.LocalReads {
					t.Error("no copy after the writes have stopped")
				}
			})
		})
	}
}

func readAfter(t *testing.T, db *kv.DB, delay time.Duration) {
	time.Sleep(delay)
	if _, err := db.Get(t.Context(), "k"); err != nil {
		t.Error(err)
	}
}
