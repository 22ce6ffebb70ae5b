package replica

import (
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

const usualSync = time.Millisecond

func settledGathering() *gathering { return &gathering{sync: usualSync} }

// hold answers 800 bytes of writes, and returns how many of these looks held the
// next batch. They come a step apart.
func (g *gathering) hold(step time.Duration, looks ...int) (held int) {
	now := time.Unix(0, 0)
	g.synced(now, usualSync, 800, false)
	for held < len(looks) && g.holding() && g.look(now, looks[held]) {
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
		g := settledGathering()
		if held := g.hold(c.step, c.looks...); held != c.held || g.holding() {
			t.Errorf("%s: held for %d looks, want %d; still holding: %v", name, held, c.held, g.holding())
		}
	}
}

func TestBatchAfterASharedOneIsNotHeld(t *testing.T) {
	g := settledGathering()
	if g.synced(time.Unix(0, 0), usualSync, 800, true); g.holding() {
		t.Error("a batch waits for writers who wait for peers")
	}
}

func TestHoldsThatDoNotPayBecomeRareUntilOneDoes(t *testing.T) {
	const batches = 10 * (restBatches + 1)
	count := func(g *gathering, step time.Duration, looks ...int) (holds int) {
		for range batches {
			holds += min(g.hold(step, looks...), 1)
		}
		return holds
	}
	g := settledGathering()
	if holds := count(g, 0, 0, 0, 0); holds > 10+maxMisses {
		t.Errorf("%d of %d batches waited for writers that never came", holds, batches)
	}
	if holds := count(g, 0, 0, 800); holds < batches-restBatches {
		t.Errorf("only %d of %d batches waited for writers that came at once", holds, batches)
	}
	if holds := count(g, maxHoldSyncs*usualSync, 0, 800); holds > 10+maxMisses {
		t.Errorf("%d of %d batches waited for writers that came late", holds, batches)
	}
}

func TestDriverWakesItselfUntilAHeldBatchHasLeft(t *testing.T) {
	write := []wal.Record{{Entries: []*pb.Entry{{Data: []byte("k=v")}}}}
	h := bareHost(t)
	h.idle, h.written, h.next.records = nil, &batch{records: slices.Clone(write), took: time.Hour}, write
	passes := 0
	for signal(h.wake); len(h.batches) == 0; passes++ {
		if len(h.wake) == 0 || passes > 10 {
			t.Fatalf("after %d passes the batch is left waiting", passes)
		}
		<-h.wake
		must(t, h.pass(false, false))
	}
	if passes == 1 {
		t.Error("the batch was not held")
	}
}
