package route

import (
	"context"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

var errForgotten = errors.New("the write was sent so long ago that its nest has forgotten it")

// settleRequest asks a nest what came of a call's tries up to this one, and has it refuse
// those that have yet to arrive. The request is harmless to repeat.
func settleRequest(nest ident.Nest, try once.Try, places int) msg.Request {
	return msg.Request{Verb: msg.Propose, Nest: nest, Command: state.Command{Step: state.Settle, Try: try, Places: places}}
}

// Numbering implements front.Node.
func (r *Router) Numbering() *once.Numbering { return &r.numbering }

// Openings implements front.Node.
func (r *Router) Openings() uint64 { return r.Cluster.Nests().Openings }

// begin numbers a call of this node's own, at the wall time now.
func (r *Router) begin(ticket *once.Ticket, now int64) {
	r.numbering.Begin(ticket, now)
	ticket.Openings, ticket.Seen = once.EveryNest, r.Seen()
}

// mayTry reports whether a call may be sent to a nest. This node may have been frozen while
// a thin client had its call settled, and a nest that opened later would have no fence.
func (r *Router) mayTry(call *once.Call, nest ident.Nest) bool {
	nests := r.Cluster.Nests()
	return call.Openings == once.EveryNest || nests.IsOpen(nest) && nests.List[nest].Opening <= call.Openings
}

// Settle implements front.Node. The node that had the call may have sent any op to any
// nest that mayTry allows, and may still do so if it is only frozen. So an op counts as
// not applied only when each of them has logged a fence.
func (r *Router) Settle(ctx context.Context, call once.Call, places int) ([]cell.Result, error) {
	nests, err := r.Cluster.AwaitOpenings(ctx, call.Openings)
	if err != nil {
		return nil, err
	}
	results := slices.Repeat([]cell.Result{{Status: cell.StaleCall}}, places)
	var requests []msg.Request
	for _, nest := range nests.Open {
		if r.mayTry(&call, nest) {
			requests = append(requests, settleRequest(nest, once.Try{Call: call, Round: once.EveryRound}, places))
		}
	}
	undecided := func(res cell.Result) bool { return !res.Status.EndsOp() }
	for t := (retrier{router: r}); len(requests) > 0 && slices.ContainsFunc(results, undecided); {
		if !t.next(ctx) {
			return nil, t.Err()
		}
		var again []msg.Request
		for j, a := range r.Exchange(ctx, requests, true) {
			if a.Outcome == msg.Served {
				r.mergeSettled(results, a.Results)
			} else if err := t.unserved(&requests[j], &a); err != nil {
				return nil, err
			} else {
				again = append(again, requests[j])
			}
		}
		requests = again
	}
	return results, nil
}

// mergeSettled adds one nest's answer to results. At most one nest has ended each op.
func (r *Router) mergeSettled(results, answer []cell.Result) {
	for i, res := range answer {
		switch {
		case res.Status.EndsOp():
			results[i] = res
		case res.Status == cell.InDoubt && results[i].Status == cell.StaleCall:
			results[i] = cell.Result{Status: cell.InDoubt, Err: r.unknownOutcome(errForgotten)}
		}
	}
}

// settleCommit asks the nest that was the anchor of a try for its outcome, which is cell.OK if it has committed.
func (r *Router) settleCommit(ctx context.Context, anchor ident.Nest, try once.Try) (cell.Result, error) {
	answers, err := r.AskAll(ctx, []msg.Request{settleRequest(anchor, try, 1)})
	if err != nil {
		return cell.Result{}, r.unknownOutcome(err)
	}
	if answers[0].Results[0].Status == cell.InDoubt {
		return cell.Result{}, r.unknownOutcome(errForgotten)
	}
	return answers[0].Results[0], nil
}
