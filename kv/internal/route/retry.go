package route

import (
	"context"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

var (
	errNoKeeper = errors.New("has no keeper that can be reached; are most of its members up?")
	errBusy     = errors.New("has more writes than it can take")
	errLocked   = errors.New("has the key locked for a transaction or a move")
	errDeposed  = errors.New("lost its keeper")
)

// cause explains an answer that leaves its request undone.
func (a *Answer) cause(nest ident.Nest) error {
	cause := errLocked
	switch {
	case a.Err != nil:
		return fmt.Errorf("nest %d: %w", nest, a.Err)
	case a.Outcome == msg.NotKeeper:
		cause = errNoKeeper
	case a.Outcome == msg.Busy:
		cause = errBusy
	case a.Outcome == msg.InDoubt:
		cause = errDeposed
	}
	return fmt.Errorf("nest %d %w", nest, cause)
}

var errOtherCluster = errors.New("this node keeps to the cluster that it first met, and a member's address leads to another cluster")

var errDenied = fmt.Errorf("%w: the members refuse this visitor: its token was revoked, or the cluster's secret was changed", fault.ErrDenied)

// A retrier decides whether and when a call has another round.
type retrier struct {
	retry.Loop
	router *Router
	search search
}

// next waits until the next round is due. If it returns false, Err says why.
func (t *retrier) next(ctx context.Context) bool {
	r := t.router
	return t.Next(ctx, r.Life, r.Cluster.Changed())
}

// unserved judges an answer that leaves q undone. It returns nil if the call may have
// another round, and otherwise the error with which q's keys fail.
func (t *retrier) unserved(q *msg.Request, a *Answer) error {
	t.router.Counters.countRefusal(a)
	switch {
	case a.Outcome == msg.Errored:
		return a.Err
	case a.Outcome == msg.Late:
		return fmt.Errorf("%w (%w)", fault.Overloaded(fmt.Sprintf("nest %d cannot finish the write in time", q.Nest)), context.DeadlineExceeded)
	case a.Outcome == msg.NotKeeper && t.router.Cluster.Denied():
		return errDenied
	case a.Outcome == msg.NotKeeper && t.router.Cluster.ReplacedByOtherCluster():
		t.BackOff(errOtherCluster)
		return nil
	}
	t.BackOff(a.cause(q.Nest))
	return nil
}

// unknownOutcome returns the error of a write in doubt. If this node has stopped, as
// when its disk is full, the error gives that as the cause.
func (r *Router) unknownOutcome(cause error) error {
	if stopped := r.Cluster.Err(); stopped != nil && !errors.Is(stopped, fault.ErrClosed) {
		cause = fmt.Errorf("%w: %w", fault.ErrClosed, stopped)
	} else if closed := context.Cause(r.Life); closed != nil {
		cause = closed
	}
	return fault.Unknown(cause)
}

// AskAll has every request served, trying each as often as it takes. The requests must
// be harmless to repeat.
func (r *Router) AskAll(ctx context.Context, requests []msg.Request) ([]Answer, error) {
	answers := make([]Answer, len(requests))
	pending := appendIndexes(nil, len(requests))
	for t := (retrier{router: r}); len(pending) > 0; {
		if !t.next(ctx) {
			return nil, t.Err()
		}
		var again []msg.Request
		var left []int
		for j, a := range r.Exchange(ctx, requests, true) {
			if a.Outcome == msg.Served {
				answers[pending[j]] = a
				continue
			}
			if err := t.unserved(&requests[j], &a); err != nil {
				return nil, err
			}
			again, left = append(again, requests[j]), append(left, pending[j])
		}
		requests, pending = again, left
	}
	return answers, nil
}
