package txn

import (
	"context"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A transaction is one run of the two-phase commit, with an id of its own. Each of its
// prepares is sent at most once, and its commit is proposed at most once.
type transaction struct {
	*Coordinator
	id     state.TxnID
	anchor *nest.Nest
	ctx    context.Context
	cancel func()

	writer, member ident.Node
	try            once.Try  // The anchor stores the outcome under it.
	due            time.Time // When its caller stops waiting, or zero.
	turn           cell.Turn // The caller's reservation, if it has one.
	// Nests that may hold its locks: those that must resolve it, and those that only have
	// to release them.
	writers, readers []ident.Nest
	locked           []ident.Nest // Those of them that are known to hold locks.
	status           msg.TxnStatus
	counter          uint64 // The highest among the nests that have prepared.
	version          uint64 // Set by its commit.
}

// begin starts a transaction, or returns nil if this node does not serve the anchor.
func (c *Coordinator) begin(anchor ident.Nest) *transaction {
	t := &transaction{Coordinator: c, anchor: c.nest(anchor), status: msg.Aborted}
	if t.anchor == nil {
		return nil
	}
	var ok bool
	if t.id, ok = t.anchor.Begin(); !ok {
		return nil
	}
	t.ctx, t.cancel = context.WithTimeout(context.Background(), stepTimeout+c.router.Cluster.Settings().Lease)
	return t
}

func (t *transaction) request(step state.Step, part msg.Part) msg.Request {
	var timeout time.Duration
	if !t.due.IsZero() {
		timeout = max(time.Until(t.due), 1)
	}
	return msg.Request{
		Verb: msg.Propose, Nest: part.Nest, Timeout: timeout, Writer: t.writer, NearestMember: t.member, Turn: t.turn,
		Command: state.Command{Step: step, Ops: part.Ops, Txn: t.id, Openings: t.router.Cluster.Nests().Openings},
	}
}

// prepare prepares the parts in parallel, and reports whether all were.
func (t *transaction) prepare(parts ...msg.Part) (answers []route.Answer, ok bool) {
	requests := make([]msg.Request, len(parts))
	for i, part := range parts {
		requests[i] = t.request(state.Prepare, part)
	}
	return t.send(requests...)
}

// send is prepare for requests that are already made.
func (t *transaction) send(requests ...msg.Request) (answers []route.Answer, ok bool) {
	answers, ok = t.router.Exchange(t.ctx, requests, false), true
	for i := range requests {
		q := &requests[i]
		outcome := answers[i].Outcome
		if outcome == msg.Served {
			t.locked, t.counter = append(t.locked, q.Nest), max(t.counter, answers[i].Counter)
		} else {
			ok = false
		}
		switch {
		case outcome != msg.Served && outcome != msg.InDoubt:
		case q.Command.Changes():
			t.writers = append(t.writers, q.Nest)
		default:
			t.readers = append(t.readers, q.Nest)
		}
	}
	return answers, ok
}

// mayTakeFrom reports whether the anchor may take cells from the nest that gave this reply to its prepare.
func (t *transaction) mayTakeFrom(source *msg.Reply) bool {
	return t.anchor.CanTakeCells(t.needed(source.Redundancy)) && t.anchor.KnowsFeeds(source.Catalog)
}

// commit proposes the anchor's entry, and waits to learn what became of it.
func (t *transaction) commit(ops []cell.Op) msg.Reply {
	return t.decide(t.request(state.Commit, msg.Part{Nest: t.id.Anchor, Ops: ops}))
}

// decide is commit for a request that is already made.
func (t *transaction) decide(q msg.Request) msg.Reply {
	// Not ctx.Err: after a pause, its timer may have yet to fire.
	if deadline, _ := t.ctx.Deadline(); !time.Now().Before(deadline) {
		return msg.Reply{Outcome: msg.Busy}
	}
	if len(t.writers) > 0 || q.Command.Changes() {
		// Nests that only checked must lift their counters too. Otherwise a later change of
		// a key that the transaction has read could get a lower version.
		t.writers, t.readers = append(t.writers, t.readers...), nil
	}
	q.Command.Others, q.Command.Try, q.Command.Version = t.writers, t.try, t.counter
	answered := make(chan msg.Reply, 1)
	t.router.Local(&q, func(reply msg.Reply) { answered <- reply })
	reply := msg.Reply{Outcome: msg.InDoubt}
	select {
	case reply = <-answered:
	case <-t.router.Life.Done():
	}
	switch reply.Outcome {
	case msg.Served:
		t.status, t.version = msg.Committed, reply.Version
	case msg.InDoubt:
		t.status = msg.Undecided // The next keeper will know, and the others will ask it.
	}
	return reply
}

// unlock frees the locks that an aborted transaction is known to hold, before its caller
// hears of the abort. Otherwise they would refuse the caller's retry, which would leave
// locks for the next retry in turn. A nest that did not answer may have no keeper for a
// while, so its locks are freed later, in end.
func (t *transaction) unlock() {
	t.resolve(t.id, 0, nil, t.locked)
	freed := func(n ident.Nest) bool { return slices.Contains(t.locked, n) }
	t.writers, t.readers = slices.DeleteFunc(t.writers, freed), slices.DeleteFunc(t.readers, freed)
}

// end closes the transaction, and tells the other nests whether it has committed.
func (t *transaction) end() {
	t.cancel()
	t.anchor.End(t.id)
	switch t.status {
	case msg.Aborted:
		t.resolve(t.id, 0, nil, slices.Concat(t.writers, t.readers))
	case msg.Committed:
		if own := (resolution{t.id, t.id.Anchor}); t.startResolving(own) {
			defer t.stopResolving(own)
		}
		t.resolve(t.id, t.version, t.writers, t.readers)
	}
}

func (c *Coordinator) transact(q *msg.Request, reply func(msg.Reply)) {
	last := len(q.Parts) - 1
	t := c.begin(q.Nest)
	if t == nil {
		reply(msg.Reply{Outcome: msg.NotKeeper})
		return
	}
	t.writer, t.member, t.try, t.turn = q.Writer, q.NearestMember, q.Command.Try, q.Turn
	if q.Timeout > 0 {
		t.due = time.Now().Add(q.Timeout)
	}
	if q.Ranges != nil {
		t.commitRanges(q, reply)
		return
	}
	stride := max(last, 1) // How many parts are prepared at once.
	if q.Parts[last].Ops[0].Action == cell.Fetch {
		stride = 1
	}
	var answers []msg.Reply
	ok := true
	for i := 0; i < last && ok; i += stride {
		answers, ok = t.prepareMore(answers, q.Parts[i:i+stride])
	}
	if !c.point("transaction/prepared") {
		return
	}
	switch {
	case !ok:
	case slices.ContainsFunc(answers, failsCounter):
		// The failure is the caller's answer only if all its reads are true at the same moment.
		if answers, ok = t.prepareMore(answers, q.Parts[last:]); ok {
			answers[last].Outcome = msg.Refused
		}
	default:
		answers = append(answers, t.commit(q.Parts[last].Ops))
	}
	if !c.point("transaction/decided") {
		return
	}
	if t.status == msg.Aborted {
		t.unlock()
	}
	reply(mergeReplies(q.Parts, answers))
	t.end()
}

// prepareMore is prepare for a user's transaction, and appends the replies to answers.
func (t *transaction) prepareMore(answers []msg.Reply, parts []msg.Part) ([]msg.Reply, bool) {
	prepared, ok := t.prepare(parts...)
	for _, answer := range prepared {
		if answer.Outcome == msg.InDoubt {
			answer.Outcome = msg.Busy // Only the prepare is in doubt: the transaction is aborted.
		}
		answers = append(answers, answer.Reply)
	}
	return answers, ok
}

func failsCounter(reply msg.Reply) bool {
	return slices.ContainsFunc(reply.Results, func(res cell.Result) bool { return res.Status.FailsCounter() })
}

// mergeReplies makes one reply of the answers to the first parts. The highest Outcome
// among them becomes that of the whole.
func mergeReplies(parts []msg.Part, answers []msg.Reply) (reply msg.Reply) {
	valueBytes := 0
	for i, part := range parts {
		results := make([]cell.Result, len(part.Ops))
		if i < len(answers) {
			copy(results, answers[i].Results)
			reply.Counter = max(reply.Counter, answers[i].Counter)
			if answers[i].Outcome > reply.Outcome {
				reply.Outcome, reply.Err = answers[i].Outcome, answers[i].Err
			}
		}
		for j := range results {
			if valueBytes += len(results[j].Value); valueBytes > fetchBytes && len(results[j].Value) > 0 {
				results[j] = cell.Result{Status: cell.Withheld}
			}
		}
		reply.Results = append(reply.Results, results...)
	}
	return reply
}
