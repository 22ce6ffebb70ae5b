package replica

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func TestCuttingAsksForOneFlushAndCutsOnce(t *testing.T) {
	var c cutPlanner
	if c.logged(1, noCut) || c.flushed(1, 2) || c.logged(2, cutAfterFlush) {
		t.Fatal("a small log is cut, or has a flush of its own")
	}
	if !c.logged(3, cutSoon) || c.logged(4, cutSoon) {
		t.Fatal("a large log does not ask exactly once")
	}
	// Batch 5 is being written, and knows nothing of the cut.
	if !c.flushed(2, 6) || c.logged(5, cutSoon) || c.flushed(3, 6) {
		t.Fatal("it is not cut exactly once")
	}
	if c.logged(6, noCut) || !c.logged(7, cutSoon) {
		t.Fatal("it does not ask again")
	}
}

// forgets waits until n has dropped entries from memory that its store has not synced.
func (n *node) forgets() {
	n.c.t.Helper()
	eventually(n.c.t, "applied entries are forgotten", func() (ahead bool) {
		n.c.write(1, 10)
		n.inDriver(func(r *replica) { ahead = r.log.base > r.log.flushedIndex() })
		return ahead
	})
}

func TestEntriesLeaveMemoryBeforeTheirFlushAndSurviveACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		for _, n := range c.nodes {
			n.forgets()
		}
		c.blackOut()
		c.wantAll(c.nodes...)
	})
}

func TestCloseLeavesTheLogWholeWhileATableIsBeingReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{})
		n := c.nodes[0]
		n.forgets()
		n.inDriver(func(r *replica) { r.log.replacing = true })
		n.close()
		n.start()
		c.wantAll(n)
	})
}

func TestCutCarriesWhatWasAppliedDuringItsFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, small)
		n := c.nodes[0]
		var flushing, cut atomic.Bool
		resume := make(chan struct{})
		release := sync.OnceFunc(func() { close(resume) })
		defer release()
		n.onPoint.Store(new(func(name string) error {
			switch name {
			case "flush/before-commit":
				flushing.Store(true)
				<-resume
			case "log/before-cut":
				cut.Store(flushing.Load())
			}
			return nil
		}))
		eventually(t, "a flush begins", func() bool { c.write(1, 1000); return flushing.Load() })
		var applied, base uint64
		n.inDriver(func(r *replica) { applied = r.apply.applied })
		c.write(30, 1000)
		n.wait(2)
		if n.inDriver(func(r *replica) { base = r.log.base }); base > applied {
			t.Fatalf("entries up to %d are forgotten, but the flush ends by %d", base, applied)
		}
		release()
		eventually(t, "the log is cut", cut.Load)
		n.crash()
		n.start()
		c.wantAll(n)
	})
}

func TestCutWaitsForAGroupThatCannotCarryItsEntries(t *testing.T) {
	k, leader, _, _ := newCrank(t)
	d, r := leader.h.driver, leader.r
	leader.write("k=v")
	k.settle(k.nodes...)
	r.log.trim(r.apply.applied)
	r.log.replacing, d.cuts.need = true, cutSoon
	must(t, leader.store.Flush(t.Context()))
	if d.maybeCut(); d.log.next.cut || !d.mayCut() {
		t.Fatal("the cut is made, or given up, while a table is being replaced")
	}
	r.log.replacing = false
	if d.maybeCut(); !d.log.next.cut || d.mayCut() {
		t.Fatal("the cut is not made afterwards")
	}
}
