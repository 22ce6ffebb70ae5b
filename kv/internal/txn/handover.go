package txn

import (
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// HandOverBatch carries out the next batch of a handover to a nest that this node keeps, and
// reports whether the batch was committed. All progress is in the two nests, so any later
// keeper can go on.
func (c *Coordinator) HandOverBatch(h ident.Handover) (committed bool) {
	t := c.begin(h.To)
	if t == nil {
		return false
	}
	home := t.anchor.Home().Home
	cursor, ok := home.Cursor(h)
	if !ok || !t.anchor.Shelters(msg.Redundancy{}) {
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
	if ok && t.anchor.Shelters(given[0].Redundancy) {
		take := t.request(state.Commit, msg.Part{Nest: h.To, Ops: given[0].Take.Ops})
		take.Command.Spans, take.Command.Batch = given[0].Take.Spans, given[0].Take.Batch
		committed = t.decide(take).Outcome == msg.Served
	}
	if c.point("handover/decided") {
		t.end()
	}
	return committed
}
