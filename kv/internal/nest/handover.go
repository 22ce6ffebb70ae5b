package nest

import (
	"cmp"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A giving is the old home's work on one batch of a handover; see state.Batch. The request's
// span runs from the cursor to the last key, and is cut to the size of a batch before it is locked.
type giving struct {
	*keeper
	command state.Command
	reply   func(msg.Reply)
	weight  int64 // Of the rows that the latest read visited.
}

// give prepares the next batch of a handover, and replies with the new home's part in it.
func (k *keeper) give(c *state.Command, reply func(msg.Reply)) {
	g := &giving{keeper: k, command: *c, reply: reply}
	g.read(func([]cell.Op) {
		g.proposeSpans(&g.command, newProposal(&g.command), g.ifPrepared(func() { g.read(g.prepareRecords) }))
	})
}

// read reads the span's records, and cuts the span to as many as a batch may have.
func (g *giving) read(then func(records []cell.Op)) {
	var records []cell.Op
	var covered state.Span
	var err error
	span := g.command.Spans[0]
	queued := g.fetch(func() {
		records, covered, g.weight, err = g.state.ReadBatch(span, cmp.Or(g.env.BatchRows, state.BatchRows))
	}, func() {
		switch {
		case g.phase != serving:
			g.fail(msg.NotKeeper)
		case err != nil:
			g.nest.group.Damaged(err)
			g.reply(msg.Reply{Outcome: msg.InDoubt, Err: err})
		default:
			g.command.Spans = state.Spans{covered}
			then(records)
		}
	})
	if !queued {
		g.fail(msg.Busy)
	}
}

// prepareRecords adds the records of the locked span to what is prepared. Locking each of their
// keys also takes it out of the keeper's cache.
func (g *giving) prepareRecords(records []cell.Op) {
	for i := range records {
		g.command.Ops = append(g.command.Ops, cell.Op{Action: cell.Give, Key: records[i].Key})
	}
	g.propose(&g.command, g.ifPrepared(func() {
		span := g.command.Spans[0]
		span.Changes = false // The copies that the new home has granted stay true.
		batch := &state.Batch{Handover: g.command.Batch.Handover, Counter: g.state.Meta().Counter}
		g.throttles.noteBatch(batch.Handover, span.Keys.End, g.weight, g.state.Meta(), g.env.Clock.Mono())
		g.reply(msg.Reply{
			Redundancy: g.redundancy(),
			Take:       &state.Command{Step: state.Commit, Ops: records, Spans: state.Spans{span}, Batch: batch},
		})
	}))
}

func (g *giving) ifPrepared(then func()) proposerFunc {
	return func(out state.CommandResult, end msg.Outcome) {
		switch {
		case end != msg.Served:
			g.fail(end)
		case out.Refused:
			g.fail(msg.Busy)
		default:
			then()
		}
	}
}

// fail ends the batch. If the span may be locked, only InDoubt has the coordinator unlock it.
func (g *giving) fail(why msg.Outcome) {
	if _, locked := g.state.Prepared()[g.command.Txn]; locked {
		why = msg.InDoubt
	}
	g.reply(msg.Reply{Outcome: why})
}

// Home returns the keys for which the replica takes its nest to be home, and the count of
// openings that the nest has logged.
func (n *Nest) Home() (rows state.HomeRows) {
	n.mu.Lock()
	defer n.unlock()
	if n.state != nil {
		rows = state.HomeRows{Home: n.state.Home(), Openings: n.state.Openings()}
	}
	return rows
}

// forgetGuests tells placement of keys whose home has just become this nest or another, or that a
// Clear has removed. Either way, none of them is a guest here.
func (d *demand) forgetGuests(keys []string) {
	for _, key := range keys {
		d.env.Ants.Leave(d.nest, key)
		if !d.state.IsHome(key) {
			d.ledger.Forget(key)
		}
	}
}
