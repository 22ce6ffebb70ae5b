package route

import (
	"context"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// AwaitLock implements front.Service.
func (r *Router) AwaitLock(ctx context.Context, key string, turn cell.Turn) (ident.Nest, error) {
	ctx, done := r.untilReleased(ctx, turn.ID)
	defer done()
	return r.askOfLock(ctx, msg.AwaitLock, msg.Want{Key: key, Have: msg.AnyVersion}, turn)
}

// RenewLock implements front.Service.
func (r *Router) RenewLock(ctx context.Context, key string, token uint64) error {
	_, err := r.askOfLock(ctx, msg.RenewLock, msg.Want{Key: key, Have: token}, cell.Turn{})
	return err
}

// askOfLock has the keeper of a lock say yes, or no with fault.ErrConditionFailed.
func (r *Router) askOfLock(ctx context.Context, verb msg.Verb, want msg.Want, turn cell.Turn) (ident.Nest, error) {
	want.Key = strings.Clone(want.Key) // The keeper may keep it.
	began, at := r.Clock.Mono()-turn.Age, []cell.Result{{Nest: r.Hints.Nest(want.Key)}}
	t := retrier{router: r}
	for t.next(ctx) {
		t.redirect(ctx, []int{0}, at, func(int) string { return want.Key })
		nest := at[0].Nest
		turn.Age = r.Clock.Mono() - began
		q := msg.Request{Verb: verb, Nest: nest, Turn: turn, Purpose: msg.ForInternalUse, Wants: []msg.Want{want}}
		switch a := r.Exchange(ctx, []msg.Request{q}, true)[0]; {
		case a.Outcome == msg.Refused:
			return nest, fault.ErrConflict
		case a.Outcome != msg.Served:
			if a.Outcome == msg.InDoubt && turn.ID != 0 {
				r.sendRelease(turn.ID, nest)
			}
			if err := t.unserved(&q, &a); err != nil {
				return nest, err
			}
		case a.Results[0].Status == cell.Elsewhere:
			at[0].Nest = r.Hints.Learn(want.Key, a.Results[0].Nest)
		case a.Results[0].Status == cell.Retryable:
			t.Note(a.cause(nest))
		default:
			return nest, a.Results[0].Error(want.Key)
		}
	}
	return at[0].Nest, t.Err()
}
