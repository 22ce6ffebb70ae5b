package txn

import (
	"context"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// handOverBatch carries out the next batch of a handover to a nest that this node keeps, and
// reports whether the batch was committed. All progress is in the two nests, so any later
// keeper can go on.
func (c *Coordinator) handOverBatch(h ident.Handover) (committed bool) {
	t := c.begin(h.To)
	if t == nil {
		return false
	}
	home := t.anchor.Home().Home
	cursor, ok := home.Cursor(h)
	if !ok || !t.anchor.CanTakeCells(msg.Redundancy{}) {
		t.end()
		return false
	}
	give := t.request(state.Prepare, msg.Part{Nest: h.From})
	give.Command.Batch = &state.Batch{Handover: h}
	give.Command.Spans = state.Spans{{Keys: cell.Range{Start: cursor}, Hashes: h.Hashes, Changes: true}}
	given, ok := t.send(give)
	if !c.point("handover/prepared") {
		return false
	}
	if ok && t.mayTakeFrom(&given[0].Reply) {
		take := t.request(state.Commit, msg.Part{Nest: h.To, Ops: given[0].Take.Ops})
		take.Command.Spans, take.Command.Batch = given[0].Take.Spans, given[0].Take.Batch
		committed = t.decide(take).Outcome == msg.Served
	}
	if c.point("handover/decided") {
		t.end()
	}
	return committed
}

// handoverRetry is the wait after a turn in which no handover made progress.
const handoverRetry = 200 * time.Millisecond

// RunHandovers carries out the handovers that the registry lists, to the nests that this node
// keeps, until ctx ends. They take turns, a batch at a time.
func (c *Coordinator) RunHandovers(ctx context.Context) {
	cluster := c.router.Cluster
	for ctx.Err() == nil {
		changed, start := cluster.Changed(), time.Now()
		ours, progressed := false, false
		for _, h := range cluster.Nests().Handovers {
			if cluster.Keeper(h.To) == cluster.Self() {
				ours, progressed = true, c.advance(ctx, h) || progressed
			}
		}
		var due <-chan time.Time
		if progressed {
			// A transaction with keys all over the interval needs a moment with no span locked.
			changed, due = nil, time.After(min(time.Since(start)/2, handoverRetry))
		} else if ours {
			changed, due = nil, time.After(handoverRetry)
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// advance takes the next step of a handover, and reports whether that was a batch.
func (c *Coordinator) advance(ctx context.Context, h ident.Handover) bool {
	n := c.nest(h.To)
	if n == nil {
		return false
	}
	committed := c.handOverBatch(h)
	if home := n.Home().Home; home.HasTaken(h) && c.point("handover/ended") {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		_ = c.router.Cluster.EndHandover(ctx, h) // Until that succeeds, the handover stays listed.
	}
	return committed
}
