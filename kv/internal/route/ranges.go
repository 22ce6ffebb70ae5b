package route

import (
	"context"
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// CommitRanges implements front.Service.
func (r *Router) CommitRanges(ctx context.Context, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error) {
	var ticket once.Ticket
	if ranges.Deletes || !readOnly(ops) {
		r.begin(&ticket, r.Clock.Now().Wall)
		defer r.numbering.End(&ticket)
	}
	return r.CommitRangesCall(ctx, ticket.Call, ops, ranges, turn)
}

// CommitRangesCall implements front.Node. The call is zero if nothing is to change.
func (r *Router) CommitRangesCall(ctx context.Context, call once.Call, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (cells int, err error) {
	start := r.Clock.Mono()
	results, err := r.commit(ctx, call, ops, ranges, turn)
	took := r.Clock.Mono() - start
	r.Timings.observe(TransactionCall, took, ranges.Keys[0].Start, len(ops)+len(ranges.Keys))
	if r.countCommit(ops, results, !call.IsZero(), took, err); err != nil {
		return 0, err
	}
	if ranges.Deletes {
		r.awaitCleared(ctx, ranges.Keys[0].Hull(ranges.Keys[len(ranges.Keys)-1]))
	}
	return int(results[len(ops)].Number), nil
}

// awaitCleared returns when deleted keys can be used again, or ctx has ended. They are deleted either way.
func (r *Router) awaitCleared(ctx context.Context, keys cell.Range) {
	var requests []msg.Request
	for _, nest := range r.Cluster.Nests().Open {
		requests = append(requests, msg.Request{Verb: msg.AwaitCleared, Nest: nest, Query: cell.Query{Range: keys}})
	}
	_, _ = r.AskAll(ctx, requests)
}

var errUnknownNest = errors.New("a key is in a nest that this node has yet to hear of")

// rangesRequest is commitRequest for a commit with ranges, which has a part for every nest. It
// leaves out the ops in nests that this node does not know to be open.
func (r *Router) rangesRequest(ops []cell.Op, results []cell.Result, ranges *cell.Ranges) (q msg.Request, indexes []int) {
	nests, byNest := r.Cluster.Nests(), groupByNest(results)
	q = msg.Request{
		Verb: msg.Transact, Nest: nests.Open[0], Ranges: ranges, Writer: r.Cluster.Self(), NearestMember: r.Cluster.Nearest(),
	}
	for _, nest := range nests.Open {
		part := msg.Part{Nest: nest}
		for _, i := range byNest[nest] {
			part.Ops = append(part.Ops, ops[i])
		}
		q.Parts, indexes = append(q.Parts, part), append(indexes, byNest[nest]...)
	}
	return q, indexes
}
