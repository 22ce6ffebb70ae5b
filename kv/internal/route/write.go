package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Write applies each op on its own, and returns a result for each.
//
// The ops of one key stay in order because they always travel in one command,
// and so meet the same trail or lock.
func (r *Router) Write(ctx context.Context, ops []cell.Op) []cell.Result {
	start := time.Now()
	results := r.firstNests(ops)
	pending, remote := count(len(ops)), 0
	fail := func(at []int, status cell.Status, err error) {
		r.Counters.Errors.Add(uint64(len(at)))
		for _, i := range at {
			results[i] = cell.Result{Status: status, Err: err}
		}
	}
	for t := r.begin(ctx); len(pending) > 0; {
		if err := t.next(); err != nil {
			fail(pending, cell.Again, err)
			break
		}
		errands := r.split(make([]*Errand, 0, 16), pending, func(i int) ident.Nest { return results[i].Nest })
		for _, e := range errands {
			r.propose(e, state.Write, ops)
		}
		r.Exchange(ctx, errands, false)
		pending = nil
		for _, e := range errands {
			switch e.Answer.Outcome {
			case msg.Served:
			case msg.Rejected:
				fail(e.at, cell.Again, e.Answer.Err)
				continue
			case msg.InDoubt:
				fail(e.at, cell.Unknown, r.unknown(e.Answer.why(e.Nest)))
				continue
			default:
				pending = append(pending, e.at...)
				t.stall(e)
				continue
			}
			for j, i := range e.at {
				switch res := e.Answer.Results[j]; res.Status {
				case cell.Elsewhere:
					results[i].Nest = r.Hints.Learn(ops[i].Key, res.Nest)
					pending = append(pending, i)
				case cell.Again:
					pending = append(pending, i)
					t.stall(e)
				case cell.Unknown:
					fail(e.at[j:j+1], cell.Unknown, r.unknown(fmt.Errorf("nest %d %w", e.Nest, errDeposed)))
				default:
					if results[i] = res; e.keeper != r.Cluster.Self() {
						remote++
					}
				}
			}
		}
		t.recycle(errands)
	}
	r.Counters.Writes.Add(uint64(len(ops)))
	r.Counters.RemoteWrites.Add(uint64(remote))
	r.Counters.WriteTime.Add(int64(time.Since(start)) * int64(len(ops)))
	return results
}

// unknown says that a write is in doubt. If that is because this node has
// stopped, as when its disk is full, the error gives that cause.
func (r *Router) unknown(cause error) error {
	if stopped := r.Cluster.Err(); stopped != nil && !errors.Is(stopped, fault.ErrClosed) {
		cause = fmt.Errorf("%w: %w", fault.ErrClosed, stopped)
	}
	return fault.Unknown(cause)
}

// firstNests returns a result for each op, whose Nest says where to send it.
// Hints may change at any moment, so each key is looked up once.
func (r *Router) firstNests(ops []cell.Op) []cell.Result {
	results := make([]cell.Result, len(ops))
	if len(ops) == 1 {
		results[0].Nest = r.Hints.Nest(ops[0].Key)
		return results
	}
	if r.Hints.Empty() {
		for i := range ops {
			results[i].Nest = r.Hints.Home(ops[i].Key)
		}
		return results
	}
	seen := make(map[string]ident.Nest, len(ops))
	for i := range ops {
		nest, ok := seen[ops[i].Key]
		if !ok {
			nest = r.Hints.Nest(ops[i].Key)
			seen[ops[i].Key] = nest
		}
		results[i].Nest = nest
	}
	return results
}

// propose makes an errand ask for its share of ops, as this node's demand.
func (r *Router) propose(e *Errand, step state.Step, ops []cell.Op) {
	e.Verb, e.Writer, e.Member = msg.Propose, r.Cluster.Self(), r.Cluster.Nearest()
	e.Command = state.Command{Step: step, Ops: pick(ops, e.at)}
}

func pick(ops []cell.Op, at []int) []cell.Op {
	if len(at) == 1 {
		return ops[at[0] : at[0]+1]
	}
	picked := make([]cell.Op, len(at))
	for j, i := range at {
		picked[j] = ops[i]
	}
	return picked
}

// Commit applies all ops or none; their keys must differ. If a condition fails
// or a key is locked, it returns fault.ErrConflict.
func (r *Router) Commit(ctx context.Context, ops []cell.Op) ([]cell.Result, error) {
	results, err := r.commit(ctx, ops)
	switch {
	case err == nil:
		r.countCommit(ops)
	case errors.Is(err, fault.ErrConflict):
		r.Counters.Conflicts.Add(1)
	default:
		r.Counters.Errors.Add(1)
	}
	return results, err
}

func (r *Router) countCommit(ops []cell.Op) {
	var changed, remote uint64
	for i := range ops {
		if ops[i].Action.Changes() {
			if changed++; r.Cluster.Keeper(r.Hints.Nest(ops[i].Key)) != r.Cluster.Self() {
				remote++
			}
		}
	}
	r.Counters.Transactions.Add(1)
	r.Counters.CommittedWrites.Add(changed)
	r.Counters.RemoteWrites.Add(remote)
}

func (r *Router) commit(ctx context.Context, ops []cell.Op) ([]cell.Result, error) {
	readOnly := !slices.ContainsFunc(ops, func(op cell.Op) bool { return op.Action.Changes() })
	results := r.firstNests(ops)
	for t := r.begin(ctx); ; {
		if err := t.next(); err != nil {
			return nil, err
		}
		if t.waves > 1 && ops[0].Action == cell.Fetch {
			if err := r.relocate(ctx, ops, results); err != nil {
				return nil, err
			}
		}
		e := r.transaction(ops, r.split(nil, count(len(ops)), func(i int) ident.Nest { return results[i].Nest }), readOnly)
		r.Exchange(ctx, []*Errand{e}, readOnly)
		switch e.Answer.Outcome {
		case msg.Served:
			for j, i := range e.at {
				results[i] = e.Answer.Results[j]
			}
			return results, nil
		case msg.Refused:
			moved := false
			for j, i := range e.at {
				switch res := e.Answer.Results[j]; res.Status {
				case cell.Elsewhere:
					results[i].Nest, moved = r.Hints.Learn(ops[i].Key, res.Nest), true
				case cell.Damaged:
					return nil, res.Error(ops[i].Key)
				}
			}
			if !moved {
				return nil, fault.ErrConflict
			}
		case msg.Rejected:
			return nil, e.Answer.Err
		default:
			if e.Answer.Outcome == msg.InDoubt && !readOnly {
				return nil, r.unknown(e.Answer.why(e.Nest))
			}
			t.stall(e)
		}
	}
}

// relocate sets each result's Nest to where its op's key lives now. A fetch locks
// one nest at a time and stops at the first cell that has gone, so left to its own
// attempts it would learn of moves more slowly than they can happen.
func (r *Router) relocate(ctx context.Context, ops []cell.Op, results []cell.Result) error {
	keys := make([]string, len(ops))
	for i := range ops {
		keys[i] = ops[i].Key
	}
	l := r.newLookup(keys, msg.ForUpkeep, false)
	err := r.fetch(ctx, &l, count(len(keys)), 0, false)
	for i := range results {
		results[i].Nest = l.results[i].Nest
	}
	return err
}

// transaction returns the one errand that commits ops, given their shares. The
// last of its parts is the anchor.
func (r *Router) transaction(ops []cell.Op, shares []*Errand, readOnly bool) *Errand {
	if len(shares) == 1 {
		r.propose(shares[0], state.Commit, ops)
		return shares[0]
	}
	slices.SortFunc(shares, func(a, b *Errand) int { return int(a.Nest) - int(b.Nest) })
	self, last := r.Cluster.Self(), len(shares)-1
	// An anchor that we keep saves a round trip; but readers must lock in order.
	if i := slices.IndexFunc(shares, func(e *Errand) bool { return r.Cluster.Keeper(e.Nest) == self }); i >= 0 && !readOnly {
		shares[i], shares[last] = shares[last], shares[i]
	}
	e := &Errand{Request: msg.Request{Verb: msg.Transact, Nest: shares[last].Nest, Writer: self, Member: r.Cluster.Nearest()}}
	for _, share := range shares {
		e.Parts = append(e.Parts, msg.Part{Nest: share.Nest, Ops: pick(ops, share.at)})
		e.at = append(e.at, share.at...)
	}
	return e
}
