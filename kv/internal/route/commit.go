package route

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Commit applies all ops or none; their keys must differ. If a condition fails
// or a key is locked, it returns fault.ErrConflict.
func (r *Router) Commit(ctx context.Context, ops []cell.Op) ([]cell.Result, error) {
	var ticket once.Ticket
	if !readOnly(ops) {
		r.begin(&ticket, r.Clock.Now().Wall)
		defer r.numbering.End(&ticket)
	}
	return r.CommitCall(ctx, ticket.Call, ops)
}

// CommitCall implements front.Node. The call is zero if the ops change nothing.
func (r *Router) CommitCall(ctx context.Context, call once.Call, ops []cell.Op) (results []cell.Result, err error) {
	start := r.Clock.Mono()
	if onlyChecksPresentKeys(ops) {
		results, err = r.checkVersions(ctx, ops)
	} else {
		results, err = r.commit(ctx, call, ops)
	}
	took, fetches := r.Clock.Mono()-start, ops[0].Action == cell.Fetch
	r.Timings.observe(TransactionCall, took, ops[0].Key, len(ops))
	switch {
	case err == nil && fetches:
		r.Counters.countReads(len(ops), len(ops)-r.keptElsewhere(ops, cell.Fetch), took)
	case err == nil && !readOnly(ops):
		r.Counters.Transactions.Add(1)
		r.Counters.countWrites(ops, results, r.keptElsewhere(ops, cell.Put, cell.Delete), took)
	case err == nil || fetches: // The transaction goes on, and is counted when it ends.
	case errors.Is(err, fault.ErrConflict):
		r.Counters.Conflicts.Add(1)
	default:
		r.Counters.Errors.Add(1)
	}
	return results, err
}

// CountReadOnly implements front.Service.
func (r *Router) CountReadOnly() { r.Counters.Transactions.Add(1) }

// keptElsewhere counts the ops with one of these actions whose key another node keeps.
func (r *Router) keptElsewhere(ops []cell.Op, actions ...cell.Action) (n int) {
	for i := range ops {
		if slices.Contains(actions, ops[i].Action) && r.Cluster.Keeper(r.Hints.Nest(ops[i].Key)) != r.Cluster.Self() {
			n++
		}
	}
	return n
}

func readOnly(ops []cell.Op) bool {
	return !slices.ContainsFunc(ops, func(op cell.Op) bool { return op.Action.Changes() })
}

func onlyChecksPresentKeys(ops []cell.Op) bool {
	return !slices.ContainsFunc(ops, func(op cell.Op) bool {
		return op.Action != cell.Check || op.If != cell.IfVersion || op.Version == 0
	})
}

// checkVersions commits ops that only check the versions of present keys, without
// locks or log entries. Versions only grow, so a key that is found at the same version
// again has not changed in between. That does not hold for an absent key, which may
// have come and gone.
func (r *Router) checkVersions(ctx context.Context, ops []cell.Op) ([]cell.Result, error) {
	found, err := r.findVersions(ctx, ops, true)
	if err != nil {
		return nil, err
	}
	for i := range ops {
		if found[i].Version != ops[i].Version {
			return nil, fault.ErrConflict
		}
	}
	return make([]cell.Result, len(ops)), nil
}

// findVersions returns the version of each op's key, and the nest in which it lives.
func (r *Router) findVersions(ctx context.Context, ops []cell.Op, quorum bool) ([]cell.Result, error) {
	found := make([]cell.Result, 0, len(ops))
	for page := range slices.Chunk(ops, cell.MaxPage) {
		keys := make([]string, len(page))
		for i := range page {
			keys[i] = page[i].Key
		}
		l := r.newLookup(keys, msg.ForUpkeep, quorum)
		err := l.readVersions(ctx)
		found = append(found, l.results...)
		l.release()
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (r *Router) commit(ctx context.Context, call once.Call, ops []cell.Op) ([]cell.Result, error) {
	results := make([]cell.Result, len(ops)) // Until the commit, Nest says where each op goes.
	r.findNests(ops, results)
	t, try := retrier{router: r}, once.Try{Call: call}
	for first := true; t.next(ctx); first = false {
		if !first && ops[0].Action == cell.Fetch {
			// A fetch locks one nest at a time and stops at the first cell that has moved.
			// From its refusals alone it would learn of moves more slowly than they happen.
			var err error
			if results, err = r.findVersions(ctx, ops, false); err != nil {
				return nil, err
			}
		}
		q, indexes := r.commitRequest(ops, results)
		if !call.IsZero() && !r.mayTry(&call, q.Nest) {
			return nil, fault.ErrConflict // The client runs it again, and then knows of the nest.
		}
		try.Round++
		q.Command.Try = try
		var rd round
		rd.add(q.Nest).Request = q
		if err := rd.exchangeWrites(ctx, r, sizeOf(ops, indexes)); err != nil {
			return nil, err
		}
		a := &rd.requests[0].answer
		if a.Outcome == msg.InDoubt && !call.IsZero() {
			if committed, err := r.settleCommit(ctx, q.Nest, try); err != nil {
				return nil, err
			} else if committed {
				return make([]cell.Result, len(ops)), nil
			}
		}
		switch a.Outcome {
		case msg.Served:
			for j, i := range indexes {
				results[i] = a.Results[j]
			}
			return results, nil
		case msg.Refused:
			moved := false
			for j, i := range indexes {
				switch res := &a.Results[j]; res.Status {
				case cell.Elsewhere:
					results[i].Nest, moved = r.Hints.Learn(ops[i].Key, res.Nest), true
				case cell.Damaged:
					return nil, res.Error(ops[i].Key)
				case cell.Stale: // The transaction runs again, as after a conflict, in a new call.
					r.numbering.Lift(uint64(res.Number))
				}
			}
			if !moved {
				return nil, fault.ErrConflict
			}
		default:
			if err := t.unserved(&q, a); err != nil {
				return nil, err
			}
		}
	}
	return nil, t.Err()
}

// commitRequest returns the one request that commits ops in the nests that results
// name, and the indexes of the ops in the order in which the request has them.
func (r *Router) commitRequest(ops []cell.Op, results []cell.Result) (q msg.Request, indexes []int) {
	byNest := map[ident.Nest][]int{}
	for i := range ops {
		byNest[results[i].Nest] = append(byNest[results[i].Nest], i)
	}
	nests := slices.Sorted(maps.Keys(byNest))
	self, last := r.Cluster.Self(), len(nests)-1
	// The last nest is the anchor. One that this node keeps saves a round trip, but
	// read-only transactions must lock the nests in order.
	if i := slices.IndexFunc(nests, func(n ident.Nest) bool { return r.Cluster.Keeper(n) == self }); i >= 0 && !readOnly(ops) {
		nests[i], nests[last] = nests[last], nests[i]
	}
	q = msg.Request{Verb: msg.Transact, Nest: nests[last], Writer: self, Member: r.Cluster.Nearest()}
	if len(nests) == 1 {
		q.Verb, q.Command = msg.Propose, state.Command{Step: state.Commit, Ops: ops}
		return q, byNest[q.Nest]
	}
	for _, nest := range nests {
		part := msg.Part{Nest: nest, Ops: make([]cell.Op, 0, len(byNest[nest]))}
		for _, i := range byNest[nest] {
			part.Ops = append(part.Ops, ops[i])
		}
		q.Parts, indexes = append(q.Parts, part), append(indexes, byNest[nest]...)
	}
	return q, indexes
}
