package node

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
	"github.com/pogokv/pogokv/wire"
)

// writeOne writes op, and returns its result.
func writeOne(ctx context.Context, s front.Service, op cell.Op) cell.Result {
	return s.Write(ctx, []cell.Op{op})[0]
}

// batching adds another op to each write.
type batching struct{ front.Service }

func (b batching) Write(ctx context.Context, ops []cell.Op) []cell.Result {
	return b.Service.Write(ctx, append(ops, put("another", "")))
}

func TestWriteWhoseReplyIsLostGetsItsResultAndIsNotSentAgain(t *testing.T) {
	t.Parallel()
	r, c := newListeningMember(t), new(cable)
	client, err := front.Dial(r.ctx, r.ctx, r.addrs(), false, wire.Options{DialContext: c.dial})
	must(t, err)
	defer client.Close()
	visitor := r.visit(c)
	for key, service := range map[string]front.Service{
		"from a visitor": visitor, "from a client": client, "in a visitor's batch": batching{visitor}, "in a client's batch": batching{client},
	} {
		// A read waits for a connection, and so leaves one for the write.
		_, err := service.Read(r.ctx, []string{key}, true)
		must(t, err)
		c.deafen()
		written := make(chan cell.Result, 1)
		go func() { written <- writeOne(r.ctx, service, cell.Op{Action: cell.Add, Key: key, Delta: 1}) }()
		eventually(t, "the write is applied", func() bool {
			cells, err := r.Inspect(r.ctx, []string{key}, false)
			return err == nil && cells[0].Version != 0
		})
		c.cut()
		if res := <-written; res.Err != nil || res.Number != 1 {
			t.Errorf("a write %s gave %+v", key, res)
		}
		r.wantValue(key, "1")
	}
}

// An impatient context calls giveUp as soon as somebody waits for it.
type impatient struct {
	context.Context
	giveUp func()
}

func (c impatient) Done() <-chan struct{} {
	c.giveUp()
	return c.Context.Done()
}

func TestLateAnswerToAWriteThatWasGivenUpReachesNoOther(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	add := cell.Op{Action: cell.Add, Key: first, Delta: 1}
	for round := range int64(20) {
		ctx, giveUp := context.WithCancel(r.ctx)
		resume := make(chan struct{})
		r.hooks.Store("log/before-write", func() { <-resume })
		res := writeOne(impatient{ctx, giveUp}, r, add)
		if close(resume); !errors.Is(res.Err, fault.ErrUnknownOutcome) || !errors.Is(res.Err, context.Canceled) {
			t.Fatalf("a write that was given up gave %+v", res)
		}
		if res := writeOne(r.ctx, r, add); res.Number != 2*(round+1) {
			t.Fatalf("in round %d the next write gave %+v", round, res)
		}
	}
	if writes, failed := r.Counters.Writes.Load(), r.Counters.Errors.Load(); writes != 20 || failed != 20 {
		t.Errorf("counted %d writes and %d errors", writes, failed)
	}
}

func TestLocalWriteEndsWhenItsNodeStops(t *testing.T) {
	var broken atomic.Bool
	n, err := Start(t.Context(), Options{Cluster: cluster.Options{
		Dir: t.TempDir(), Nests: nestCount, Lease: time.Second,
		Hooks: &hooks.Hooks{Point: func(step string) error {
			if step == "log/before-write" && broken.Load() {
				return errors.New("the disk is gone")
			}
			return nil
		}},
	}})
	must(t, err)
	defer n.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	first := writeOne(ctx, n, put("k", "old"))
	must(t, first.Error("k"))
	broken.Store(true)
	if res := writeOne(ctx, n, put("k", "new")); res.Status != cell.InDoubt || ctx.Err() != nil {
		t.Errorf("the write ended with %+v, and its context with %v", res, ctx.Err())
	}
}

func TestLocalWriteEndsWithItsNodeThoughTheKeeperCannotAnswer(t *testing.T) {
	t.Parallel()
	r, resume := newMember(t, nil), make(chan struct{})
	defer close(resume)
	r.hooks.Store("log/before-write", func() { <-resume })
	ctx := impatient{r.ctx, func() { r.end(fault.ErrClosed) }}
	if res := writeOne(ctx, r, put(first, "v")); res.Status != cell.InDoubt || r.ctx.Err() != nil {
		t.Errorf("the write ended with %+v, and its context with %v", res, r.ctx.Err())
	}
}

func TestSingleWriteFollowsAWrongHintAndCountsOnce(t *testing.T) {
	t.Parallel()
	r := newListeningMember(t)
	client := r.dial()
	r.write(put(first, "0"))
	r.move(first, 1)
	sum, before := int64(0), r.Counters.Writes.Load()
	for _, service := range []front.Service{r, client} {
		for hint := range ident.Nest(nestCount) {
			r.Hints.Learn(first, hint)
			res := writeOne(r.ctx, service, cell.Op{Action: cell.Add, Key: first, Delta: 1})
			if sum++; res.Number != sum {
				t.Fatalf("write %d, sent to nest %d, gave %+v", sum, hint, res)
			}
		}
	}
	if counted := r.Counters.Writes.Load() - before; counted != uint64(sum) {
		t.Errorf("%d writes were counted as %d", sum, counted)
	}
}

func TestThinClientsGetFollowsAWrongHintAndCountsOnce(t *testing.T) {
	t.Parallel()
	r := newListeningMember(t)
	client := r.dial()
	r.write(put(first, "v"))
	r.move(first, 1)
	before := r.Counters.Reads.Load()
	for hint := range ident.Nest(nestCount) {
		r.KeeperCache.Remove(first)
		r.Hints.Learn(first, hint)
		if c, err := client.Read(r.ctx, []string{first}, false); err != nil || string(c[0].Value) != "v" {
			t.Fatalf("a get that was sent to nest %d gave %+v, %v", hint, c, err)
		}
	}
	if counted := r.Counters.Reads.Load() - before; counted != nestCount {
		t.Errorf("%d gets were counted as %d", nestCount, counted)
	}
}

func TestWrongHintCostsNoWrongAnswer(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	r.write(put(first, "moved"))
	r.move(first, 1)
	for hint := range ident.Nest(nestCount) {
		r.Hints.Learn(first, hint)
		r.write(put(first, "written"))
		r.Hints.Learn(first, hint)
		r.wantValue(first, "written")
		r.Hints.Learn(first, hint)
		must(t, r.commit(transfer()))
		r.wantValue(first, "v")
	}
	if cells := r.Nest(0).Meta().Cells + r.Nest(1).Meta().Cells + r.Nest(2).Meta().Cells; cells != 2 {
		t.Errorf("two keys have %d cells", cells)
	}
}

// dial connects a thin client until the test ends.
func (r *rig) dial() *front.Client {
	r.t.Helper()
	client, err := front.Dial(r.ctx, r.ctx, r.addrs(), false, wire.Options{})
	must(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

// take has a visitor ask for a copy, each time without waiting for the reply,
// until it has one.
func (r *rig) take(key string) {
	gone, cancel := context.WithCancel(r.ctx)
	cancel()
	eventually(r.t, "the visitor has a copy", func() bool {
		want := msg.Want{Key: key, Bid: placement.Bid{Accept: true}}
		q := msg.Request{Verb: msg.Read, Nest: ident.Home(key, nestCount), Wants: []msg.Want{want}, Budget: 100}
		r.Exchange(gone, []msg.Request{q}, true)
		ok := r.Peek(key) != nil
		return ok
	})
}

func TestGrantIsTakenThoughItsCallerHasGoneAndOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	r, c := newListeningMember(t), new(cable)
	visitor := r.visit(c)
	r.write(put(first, "old"))
	visitor.take(first)

	c.unplugged.Store(true)
	c.cut()
	eventually(t, "the keeper knows of the break", func() bool {
		conn := r.Cluster.Conn(visitor.Cluster.Self())
		return conn == nil || conn.Context().Err() != nil
	})
	r.write(put(first, "new"))
	if stale := visitor.Peek(first); stale != nil {
		t.Errorf("the visitor still serves %q", stale.Value)
	}
}

func TestScanFollowsTrailsSkipsTombstonesAndWaitsForLocks(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	moved, deleted, created, anchored := keyIn(0, "a"), keyIn(0, "b"), keyIn(1, "c"), keyIn(2, "d")
	for _, key := range []string{moved, deleted} {
		r.write(put(key, "v"))
		r.move(key, 1)
	}
	r.write(cell.Op{Action: cell.Delete, Key: deleted})
	a, _ := r.prepare(2, 1, put(created, "v"))
	r.decide(a, 1, put(anchored, "v"))

	var got string
	for q := (cell.Query{Limit: 2}); ; {
		page, err := r.Scan(r.ctx, q)
		must(t, err)
		for _, item := range page.Items {
			got += item.Key + string(item.Value)
		}
		if q.Start = page.Next; q.Start == "" {
			break
		}
	}
	if want := moved + "v" + created + "v" + anchored + "v"; got != want {
		t.Errorf("the scan gave %s, want %s", got, want)
	}
}

func TestWatchFollowsACellThroughAMoveWithoutRepeatingIt(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	steps := []struct {
		kind  cell.EventKind
		value string
		then  func()
	}{
		{cell.EventSynced, "", func() { r.write(put(first, "home")) }},
		{cell.EventPut, "home", func() { r.move(first, 1); r.write(put(second, "marker")) }},
		{cell.EventPut, "marker", func() { r.write(put(first, "away")) }},
		{cell.EventPut, "away", func() { r.write(cell.Op{Action: cell.Delete, Key: first}) }},
		{cell.EventDelete, "", func() {}},
	}
	must(t, r.Watch(r.ctx, cell.Range{}, func(e cell.Event) bool {
		if e.Kind != steps[0].kind || string(e.Value) != steps[0].value {
			t.Fatalf("got %+v, want kind %d with %q", e, steps[0].kind, steps[0].value)
		}
		steps[0].then()
		steps = steps[1:]
		return len(steps) > 0
	}))
}
