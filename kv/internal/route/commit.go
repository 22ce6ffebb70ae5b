package route

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Commit applies all ops or none; their keys must differ. If a condition fails, or a key
// that has one is locked or reserved, it returns fault.ErrConflict.
func (r *Router) Commit(ctx context.Context, ops []cell.Op, turn cell.TurnID) ([]cell.Result, error) {
	var ticket once.Ticket
	if !readOnly(ops) {
		r.begin(&ticket, r.Clock.Now().Wall)
		defer r.numbering.End(&ticket)
	}
	return r.CommitCall(ctx, ticket.Call, ops, turn)
}

// CommitCall implements front.Node. The call is zero if the ops change nothing.
func (r *Router) CommitCall(ctx context.Context, call once.Call, ops []cell.Op, turn cell.TurnID) (results []cell.Result, err error) {
	start := r.Clock.Mono()
	if onlyChecksPresentKeys(ops) {
		results, err = r.checkVersions(ctx, ops)
	} else {
		results, err = r.commit(ctx, call, ops, nil, turn)
	}
	took := r.Clock.Mono() - start
	r.Timings.observe(TransactionCall, took, ops[0].Key, len(ops))
	if !fetches(ops) { // Otherwise the transaction goes on, and is counted when it ends.
		r.countCommit(ops, results, !readOnly(ops), took, err)
	} else if err == nil {
		r.Counters.countReads(len(ops), len(ops)-r.keptElsewhere(ops, cell.Fetch), took)
	}
	return results, err
}

func fetches(ops []cell.Op) bool { return len(ops) > 0 && ops[0].Action == cell.Fetch }

func (r *Router) countCommit(ops []cell.Op, results []cell.Result, changes bool, took time.Duration, err error) {
	switch {
	case err == nil && changes:
		r.Counters.Transactions.Add(1)
		r.Counters.countWrites(ops, results[:len(ops)], r.keptElsewhere(ops, cell.Put, cell.Delete, cell.Adjust), took)
	case err == nil: // The transaction goes on, and is counted when it ends.
	case errors.Is(err, fault.ErrConflict):
		r.Counters.Conflicts.Add(1)
	case errors.Is(err, fault.ErrConditionFailed), errors.Is(err, fault.ErrNotInteger), errors.Is(err, fault.ErrOverflow):
	default:
		r.Counters.Errors.Add(1)
	}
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
		l := r.newLookup(keys, msg.ForInternalUse, quorum)
		err := l.readVersions(ctx)
		found = append(found, l.results...)
		l.release()
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// commit returns a result for each op. If ranges is not nil, it adds one for the whole.
func (r *Router) commit(ctx context.Context, call once.Call, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) ([]cell.Result, error) {
	results := make([]cell.Result, len(ops)) // Until the commit, Nest says where each op goes.
	r.findNests(ops, results)
	all := appendIndexes(make([]int, 0, len(ops)), len(ops))
	t, try := retrier{router: r}, once.Try{Call: call}
	// A commit that is refused only keys that it has not read takes a turn here, unseen by its caller.
	var own front.Reservation
	defer own.Release()
	start, needsTurn := time.Now(), false
	for first := true; t.next(ctx); first = false {
		if !first && fetches(ops) {
			// A fetch locks one nest at a time and stops at the first cell that has moved.
			// From its refusals alone it would learn of moves more slowly than they happen.
			var err error
			if results, err = r.findVersions(ctx, ops, false); err != nil {
				return nil, err
			}
		}
		if needsTurn {
			var err error
			if own, err = front.AwaitTurn(ctx, r, start, ops); err != nil {
				return nil, err
			}
			r.findNests(ops, results)
			needsTurn = false
		}
		t.redirect(ctx, all, results, func(i int) string { return ops[i].Key })
		var q msg.Request
		var indexes []int
		if ranges == nil {
			q, indexes = r.commitRequest(ops, results)
		} else if q, indexes = r.rangesRequest(ops, results, ranges); len(indexes) < len(ops) {
			t.BackOff(errUnknownNest)
			r.findNests(ops, results)
			continue
		}
		q.Turn.ID = cmp.Or(turn, own.ID)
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
			if whole, err := r.settleCommit(ctx, q.Nest, try); err != nil {
				return nil, err
			} else if whole.Status == cell.OK {
				a.Outcome, a.Results = msg.Served, make([]cell.Result, len(ops))
				if ranges != nil {
					a.Results = append(a.Results, whole)
				}
			}
		}
		switch a.Outcome {
		case msg.Served:
			for j, i := range indexes {
				results[i] = a.Results[j]
			}
			return append(results, a.Results[len(ops):]...), nil
		case msg.Refused:
			var err error
			if needsTurn, err = r.judgeRefusal(ops, indexes, a.Results, results); err != nil {
				return nil, err
			}
			if needsTurn && turn != 0 {
				return nil, fault.ErrConflict // The caller may still have its turn in other nests.
			}
			if needsTurn {
				own.Release()
			}
		default:
			if err := t.unserved(&q, a); err != nil {
				return nil, err
			}
		}
	}
	return nil, t.Err()
}

// judgeRefusal returns the error of a commit that was refused, or nil if it is to be sent again:
// to the nests that results then name, and if locked is set, after waiting for a turn. The
// refusal has a result for each of the ops at indexes.
func (r *Router) judgeRefusal(ops []cell.Op, indexes []int, refusal, results []cell.Result) (locked bool, err error) {
	var moved, conflict bool
	var counterErr error
	// The transaction then runs again, in a new call.
	if i := slices.IndexFunc(refusal, func(res cell.Result) bool { return res.Status == cell.StaleCall }); i >= 0 {
		r.numbering.RaiseHorizon(uint64(refusal[i].Number))
		conflict = true
	}
	for j, i := range indexes {
		switch res := &refusal[j]; {
		case res.Status == cell.Elsewhere:
			results[i].Nest, moved = r.Hints.Learn(ops[i].Key, res.Nest), true
		case res.Status == cell.Damaged:
			return false, res.Error(ops[i].Key)
		case res.Status == cell.Locked && ops[i].If == cell.Always && ops[i].Action.Changes():
			locked = true
		case res.Status == cell.Locked || res.Status == cell.Failed:
			conflict = true
		case res.Status.FailsCounter():
			counterErr = cmp.Or(counterErr, res.Error(ops[i].Key))
		}
	}
	switch {
	case moved:
		return false, nil
	case conflict:
		return false, fault.ErrConflict
	case locked:
		return true, nil
	}
	return false, cmp.Or(counterErr, fault.ErrConflict)
}

// commitRequest returns the one request that commits ops in the nests that results
// name, and the indexes of the ops in the order in which the request has them.
func (r *Router) commitRequest(ops []cell.Op, results []cell.Result) (q msg.Request, indexes []int) {
	byNest := groupByNest(results)
	nests := slices.Sorted(maps.Keys(byNest))
	self, last := r.Cluster.Self(), len(nests)-1
	// The last nest is the anchor. One that this node keeps saves a round trip, but
	// read-only transactions must lock the nests in order.
	if i := slices.IndexFunc(nests, func(n ident.Nest) bool { return r.Cluster.Keeper(n) == self }); i >= 0 && !readOnly(ops) {
		nests[i], nests[last] = nests[last], nests[i]
	}
	q = msg.Request{Verb: msg.Transact, Nest: nests[last], Writer: self, NearestMember: r.Cluster.Nearest()}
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
