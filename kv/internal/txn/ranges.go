package txn

import (
	"context"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A rangeCommit is a transaction that has read whole ranges, or deletes them. A key of a range may
// live in any nest, so all take part:
//
//  1. Every nest prepares its ops, and locks the ranges. The anchor goes first. All such commits have
//     the same anchor, so those that overlap do not each get some of the nests.
//  2. Every nest surveys what it has in the ranges, which then stand still.
//  3. The anchor commits, which resolves its own part. A commit that changes nothing just unlocks.
type rangeCommit struct {
	*transaction
	ranges *cell.Ranges
	parts  []msg.Part // One for each nest, with or without ops. The anchor's is first.
}

func (t *transaction) commitRanges(q *msg.Request, reply func(msg.Reply)) {
	rc := rangeCommit{transaction: t, ranges: q.Ranges, parts: q.Parts}
	answers, outcome := rc.lock()
	var found state.Survey
	if outcome.Outcome == msg.Served {
		found, outcome = rc.survey()
	}
	if !t.point("ranges/prepared") {
		return
	}
	switch {
	case outcome.Outcome != msg.Served:
	case !rc.ranges.Deletes && found.Digest != rc.ranges.Digest:
		answers, outcome.Outcome = nil, msg.Refused // A counter's failure would not be the caller's answer.
	case slices.ContainsFunc(answers, failsCounter):
		outcome.Outcome = msg.Refused
	case len(t.writers) > 0:
		outcome = rc.commit(found.Cells)
	}
	if !t.point("ranges/decided") {
		return
	}
	if t.status == msg.Aborted {
		t.unlock()
	}
	// The outcome counts as one more part, whose result is that of the commit as a whole.
	answers = append(answers, make([]msg.Reply, len(rc.parts)-len(answers))...)
	reply(mergeReplies(append(slices.Clip(rc.parts), msg.Part{Ops: make([]cell.Op, 1)}), append(answers, outcome)))
	t.end()
}

// lock prepares all parts, and returns their answers.
func (rc *rangeCommit) lock() (answers []msg.Reply, outcome msg.Reply) {
	nests := rc.router.Cluster.Nests()
	if !slices.EqualFunc(rc.parts, nests.Open, func(p msg.Part, n ident.Nest) bool { return p.Nest == n }) || rc.id.Anchor != nests.Open[0] {
		return nil, msg.Reply{Outcome: msg.Busy} // One of the two nodes has yet to hear of a nest.
	}
	spans := make(state.Spans, len(rc.ranges.Keys))
	for i, keys := range rc.ranges.Keys {
		spans[i] = state.Span{Keys: keys, Hashes: ident.AllHashes(), Changes: rc.ranges.Deletes, Deletes: rc.ranges.Deletes}
	}
	requests := make([]msg.Request, len(rc.parts))
	for i, part := range rc.parts {
		requests[i] = rc.request(state.Prepare, part)
		requests[i].Command.Spans = spans
	}
	for _, stage := range [...][]msg.Request{requests[:1], requests[1:]} {
		prepared, _ := rc.send(stage...)
		for _, a := range prepared {
			// A nest that neither knows of may have keys of the ranges.
			if a.Outcome == msg.InDoubt || a.Openings > nests.Openings {
				a.Reply = msg.Reply{Outcome: msg.Busy}
			}
			answers, outcome.Outcome = append(answers, a.Reply), max(outcome.Outcome, min(a.Outcome, msg.Busy))
		}
		if outcome.Outcome != msg.Served {
			break
		}
	}
	return answers, outcome
}

// survey adds up what the nests have in the ranges. It may take as long as the caller waits.
func (rc *rangeCommit) survey() (total state.Survey, outcome msg.Reply) {
	requests := make([]msg.Request, len(rc.parts))
	for i, part := range rc.parts {
		// Unless the anchor commits, only the surveys show that all nests were locked at one moment.
		requests[i] = msg.Request{Verb: msg.Survey, Nest: part.Nest, Quorum: len(rc.writers) == 0, Survey: new(state.Survey)}
		requests[i].Command.Txn = rc.id
	}
	for len(requests) > 0 {
		if !rc.due.IsZero() && !time.Now().Before(rc.due) {
			return total, msg.Reply{Outcome: msg.Late}
		}
		rc.cancel()
		rc.ctx, rc.cancel = context.WithTimeout(context.Background(), stepTimeout)
		var unfinished []msg.Request
		for i, a := range rc.router.Exchange(rc.ctx, requests, true) {
			switch {
			case a.Outcome == msg.Errored:
				return total, a.Reply
			case a.Outcome != msg.Served:
				return total, msg.Reply{Outcome: msg.Busy}
			case a.Survey.Span < len(rc.ranges.Keys):
				requests[i].Survey = a.Survey
				unfinished = append(unfinished, requests[i])
			default:
				total.Cells += a.Survey.Cells
				total.Digest.Merge(a.Survey.Digest)
			}
		}
		requests = unfinished
	}
	return total, msg.Reply{}
}

// commit has the anchor decide, and store with the call's outcome how many cells the ranges had.
func (rc *rangeCommit) commit(cells int64) msg.Reply {
	isAnchor := func(n ident.Nest) bool { return n == rc.id.Anchor }
	rc.writers, rc.readers = slices.DeleteFunc(slices.Concat(rc.writers, rc.readers), isAnchor), nil
	q := rc.request(state.Commit, msg.Part{Nest: rc.id.Anchor})
	q.Command.Cells = cells
	reply := rc.decide(q)
	if reply.Outcome == msg.Served {
		reply.Results = []cell.Result{{Number: cells}}
	}
	return reply
}
