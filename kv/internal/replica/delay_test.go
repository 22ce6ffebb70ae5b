package replica

import (
	"testing"
	"time"
)

const usualSync = time.Millisecond

func settledDelay() *commitDelay { return &commitDelay{syncTime: usualSync} }

// delay answers 800 writes, and returns how many checks delayed the next batch. The checks come
// a step apart, and find so many writes waiting.
func (h *commitDelay) delay(step time.Duration, looks ...int) (delayed int) {
	now := time.Unix(0, 0)
	h.release(h.total + 800)
	h.synced(now, usualSync, false)
	for delayed < len(looks) && h.active() && h.check(now, h.total+uint64(looks[delayed]), false) {
		delayed, now = delayed+1, now.Add(step)
	}
	return delayed
}

func TestDelayLastsWhileWritersComeBack(t *testing.T) {
	const soon = usualSync / 10
	for name, c := range map[string]struct {
		step    time.Duration
		looks   []int
		delayed int
	}{
		"all at once":                {soon, []int{0, 800}, 1},
		"one after another":          {soon, []int{0, 200, 400, 600, 800}, 4},
		"beside those that waited":   {soon, []int{800, 1000, 1600}, 2},
		"after one look for nothing": {soon, []int{0, 0, 400, 800}, 3},
		"none":                       {soon, []int{0, 0, 0, 0}, 2},
		"only some":                  {soon, []int{0, 100, 200, 200, 200, 800}, 4},
		"too slowly":                 {usualSync, []int{0, 100, 200, 300, 400}, 2},
	} {
		g := settledDelay()
		if delayed := g.delay(c.step, c.looks...); delayed != c.delayed || g.active() {
			t.Errorf("%s: delayed for %d looks, want %d; still delaying: %v", name, delayed, c.delayed, g.active())
		}
	}
}

func TestBatchAfterASharedOneIsNotDelayed(t *testing.T) {
	g := settledDelay()
	g.release(800)
	if g.synced(time.Unix(0, 0), usualSync, true); g.active() {
		t.Error("a batch waits for writers who wait for peers")
	}
}

func TestDelaysThatDoNotPayBecomeRareUntilOneDoes(t *testing.T) {
	const batches = 10 * (undelayedBatches + 1)
	count := func(g *commitDelay, step time.Duration, looks ...int) (delays int) {
		for range batches {
			delays += min(g.delay(step, looks...), 1)
		}
		return delays
	}
	g := settledDelay()
	if delays := count(g, 0, 0, 0, 0); delays > 10+maxMisses {
		t.Errorf("%d of %d batches waited for writers that never came", delays, batches)
	}
	if delays := count(g, 0, 0, 800); delays < batches-undelayedBatches {
		t.Errorf("only %d of %d batches waited for writers that came at once", delays, batches)
	}
	if delays := count(g, maxDelaySyncs*usualSync, 0, 800); delays > 10+maxMisses {
		t.Errorf("%d of %d batches waited for writers that came late", delays, batches)
	}
}

func TestDriverWakesItselfUntilADelayedBatchHasLeft(t *testing.T) {
	h := bareHost(t)
	d, g := h.driver, &Group{host: h}
	g.replica = &replica{group: g}
	d.delay.release(h.queue.proposals.Add(2))
	d.delay.synced(time.Now(), time.Hour, false)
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
		t.Error("the batch was not delayed")
	}
}
