package replica

import (
	"testing"
	"time"
)

const usualSync = time.Millisecond

func settledHold() *commitHold { return &commitHold{syncTime: usualSync} }

// hold answers 800 writes, and returns how many checks held the next batch. The checks come
// a step apart, and find so many writes waiting.
func (h *commitHold) hold(step time.Duration, looks ...int) (held int) {
	now := time.Unix(0, 0)
	h.release(h.total + 800)
	h.synced(now, usualSync, false)
	for held < len(looks) && h.active() && h.check(now, h.total+uint64(looks[held]), false) {
		held, now = held+1, now.Add(step)
	}
	return held
}

func TestHoldLastsWhileWritersComeBack(t *testing.T) {
	const soon = usualSync / 10
	for name, c := range map[string]struct {
		step  time.Duration
		looks []int
		held  int
	}{
		"all at once":                {soon, []int{0, 800}, 1},
		"one after another":          {soon, []int{0, 200, 400, 600, 800}, 4},
		"beside those that waited":   {soon, []int{800, 1000, 1600}, 2},
		"after one look for nothing": {soon, []int{0, 0, 400, 800}, 3},
		"none":                       {soon, []int{0, 0, 0, 0}, 2},
		"only some":                  {soon, []int{0, 100, 200, 200, 200, 800}, 4},
		"too slowly":                 {usualSync, []int{0, 100, 200, 300, 400}, 2},
	} {
		g := settledHold()
		if held := g.hold(c.step, c.looks...); held != c.held || g.active() {
			t.Errorf("%s: held for %d looks, want %d; still holding: %v", name, held, c.held, g.active())
		}
	}
}

func TestBatchAfterASharedOneIsNotHeld(t *testing.T) {
	g := settledHold()
	g.release(800)
	if g.synced(time.Unix(0, 0), usualSync, true); g.active() {
		t.Error("a batch waits for writers who wait for peers")
	}
}

func TestHoldsThatDoNotPayBecomeRareUntilOneDoes(t *testing.T) {
	const batches = 10 * (unheldBatches + 1)
	count := func(g *commitHold, step time.Duration, looks ...int) (holds int) {
		for range batches {
			holds += min(g.hold(step, looks...), 1)
		}
		return holds
	}
	g := settledHold()
	if holds := count(g, 0, 0, 0, 0); holds > 10+maxMisses {
		t.Errorf("%d of %d batches waited for writers that never came", holds, batches)
	}
	if holds := count(g, 0, 0, 800); holds < batches-unheldBatches {
		t.Errorf("only %d of %d batches waited for writers that came at once", holds, batches)
	}
	if holds := count(g, maxHoldSyncs*usualSync, 0, 800); holds > 10+maxMisses {
		t.Errorf("%d of %d batches waited for writers that came late", holds, batches)
	}
}

func TestDriverWakesItselfUntilAHeldBatchHasLeft(t *testing.T) {
	h := bareHost(t)
	d, g := h.driver, &Group{host: h}
	g.replica = &replica{group: g}
	d.hold.release(h.queue.proposals.Add(2))
	d.hold.synced(time.Now(), time.Hour, false)
	d.proposers = append(d.proposers, g.replica)
	passes := 0
	for signal(h.queue.wake); len(d.proposers) > 0; passes++ {
		if len(h.queue.wake) == 0 || passes > 10 {
			t.Fatalf("after %d passes the batch is left waiting", passes)
		}
		<-h.queue.wake
		must(t, d.pass(false, false))
	}
	if passes == 1 {
		t.Error("the batch was not held")
	}
}
