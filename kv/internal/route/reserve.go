package route

import (
	"context"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// reserveBytes is about how much a reservation reads. The caller reads the rest as usual.
const reserveBytes = 4 << 20

// Reserve implements front.Service. It asks one nest at a time, in the order of their numbers,
// so two callers never wait for each other.
func (r *Router) Reserve(ctx context.Context, turn cell.Turn, ops []cell.Op) ([]cell.Result, error) {
	ctx, done := r.untilReleased(ctx, turn.ID)
	defer done()
	began := r.Clock.Mono() - turn.Age
	results := make([]cell.Result, len(ops))
	r.findNests(ops, results)
	t, lookedUp := retrier{router: r}, false
tries:
	for t.next(ctx) {
		t.redirect(ctx, appendIndexes(nil, len(ops)), results, func(i int) string { return ops[i].Key })
		byNest, budget := groupByNest(results), reserveBytes
		nests := slices.Sorted(maps.Keys(byNest))
		for n, nest := range nests {
			turn.Age = r.Clock.Mono() - began
			q := reserveRequest(nest, turn, ops, byNest[nest], budget)
			a := r.Exchange(ctx, []msg.Request{q}, true)[0]
			// Cells that keep moving are left unreserved, or a large transaction would never start.
			if a.Outcome == msg.Served && (lookedUp || !slices.ContainsFunc(a.Results, isElsewhere)) {
				for j, i := range byNest[nest] {
					results[i], budget = a.Results[j], budget-len(a.Results[j].Value)
					results[i].Nest = nest
				}
				continue
			}
			r.sendRelease(turn.ID, nests[:n+1]...)
			var err error
			switch a.Outcome {
			case msg.Served:
				results, err = r.findVersions(ctx, ops, false)
				lookedUp = true
			case msg.Refused:
				err = fault.ErrConflict
			default:
				err = t.unserved(&q, &a)
			}
			if err != nil {
				return nil, err
			}
			continue tries
		}
		return results, nil
	}
	return nil, t.Err()
}

func isElsewhere(res cell.Result) bool { return res.Status == cell.Elsewhere }

// groupByNest returns the indexes of results, by the nest that each names.
func groupByNest(results []cell.Result) map[ident.Nest][]int {
	byNest := map[ident.Nest][]int{}
	for i := range results {
		byNest[results[i].Nest] = append(byNest[results[i].Nest], i)
	}
	return byNest
}

func reserveRequest(nest ident.Nest, turn cell.Turn, ops []cell.Op, indexes []int, budget int) msg.Request {
	q := msg.Request{Verb: msg.Reserve, Nest: nest, Turn: turn, Purpose: msg.ForInternalUse, Budget: budget}
	for _, i := range indexes {
		want := msg.Want{Key: ops[i].Key}
		if ops[i].Action != cell.Fetch {
			want.Have = msg.AnyVersion
		}
		q.Wants = append(q.Wants, want)
	}
	return q
}

// Release implements front.Service.
func (r *Router) Release(id cell.TurnID, nests []ident.Nest) {
	if cancel, ok := r.waits.Load(id); ok {
		cancel.(context.CancelFunc)()
	}
	r.sendRelease(id, nests...)
}

// untilReleased returns the context of a call that waits for a turn. Release ends it, which is
// how a thin client says that its caller has given up.
func (r *Router) untilReleased(ctx context.Context, id cell.TurnID) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	if id != 0 {
		r.waits.Store(id, cancel)
	}
	return ctx, func() {
		r.waits.Delete(id)
		cancel()
	}
}

func (r *Router) sendRelease(id cell.TurnID, nests ...ident.Nest) {
	for _, nest := range nests {
		r.Send(r.Cluster.Keeper(nest), &msg.Request{Verb: msg.Release, Nest: nest, Turn: cell.Turn{ID: id}}, func(Answer) {})
	}
}
