package replica

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func TestCuttingAsksForOneFlushAndCutsOnce(t *testing.T) {
	var c cutting
	if c.logged(1, sated) || c.flushed(1, 2) || c.logged(2, welcomes) {
		t.Fatal("a small log is cut, or has a flush of its own")
	}
	if !c.logged(3, wants) || c.logged(4, wants) {
		t.Fatal("a large log does not ask exactly once")
	}
	// Batch 5 is being written, and knows nothing of the cut.
	if !c.flushed(2, 6) || c.logged(5, wants) || c.flushed(3, 6) {
		t.Fatal("it is not cut exactly once")
	}
	if c.logged(6, sated) || !c.logged(7, wants) {
		t.Fatal("it does not ask again")
	}
}

// forgets waits until n has dropped entries from memory that its store has not synced.
func (n *node) forgets() {
	n.c.t.Helper()
	eventually(n.c.t, "applied entries are forgotten", func() (ahead bool) {
		n.c.write(1, 10)
		n.with(0, func(m *machine) { ahead = m.g.tail.base > m.g.durableIndex() })
		return ahead
	})
}

func TestEntriesLeaveMemoryBeforeTheirFlushAndSurviveACrash(t *testing.T) {
	c := newCluster(t, 3, 3, 1, hooks.Hooks{})
	for _, n := range c.nodes {
		n.forgets()
	}
	c.blackOut()
	c.wantAll(c.nodes...)
}

func TestCloseLeavesTheLogWholeWhileATableIsBeingReplaced(t *testing.T) {
	c := newCluster(t, 1, 1, 1, hooks.Hooks{})
	n := c.nodes[0]
	n.forgets()
	n.with(0, func(m *machine) { m.g.installing = true })
	n.close()
	n.start()
	c.wantAll(n)
}

func TestCutCarriesWhatWasAppliedDuringItsFlush(t *testing.T) {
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
	n.with(0, func(m *machine) { applied = m.g.applied })
	c.write(30, 1000)
	n.wait(2)
	if n.with(0, func(m *machine) { base = m.g.tail.base }); base > applied {
		t.Fatalf("entries up to %d are forgotten, but the flush ends by %d", base, applied)
	}
	release()
	eventually(t, "the log is cut", cut.Load)
	n.crash()
	n.start()
	c.wantAll(n)
}

func TestCutWaitsForAGroupThatCannotCarryItsEntries(t *testing.T) {
	k, leader, _, _ := newCrank(t)
	h, g := leader.h, leader.g
	leader.write("k=v")
	k.settle(k.nodes...)
	g.tail.trim(g.applied)
	g.installing, h.cutting.appetite = true, wants
	must(t, leader.store.Flush(t.Context()))
	if h.maybeCut(); h.next.cut || !h.mayCut() {
		t.Fatal("the cut is made, or given up, while a table is being replaced")
	}
	g.installing = false
	if h.maybeCut(); !h.next.cut || h.mayCut() {
		t.Fatal("the cut is not made afterwards")
	}
}
