package route

import (
	"context"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// AskEveryNest has q served by every nest that may have held a cell before it answered, which
// includes any that this node hears of only from the answers. q must be harmless to repeat.
func (r *Router) AskEveryNest(ctx context.Context, q msg.Request) ([]Answer, error) {
	for openings := uint64(0); ; {
		nests, err := r.Cluster.AwaitOpenings(ctx, openings)
		if err != nil {
			return nil, err
		}
		requests := make([]msg.Request, len(nests.Open))
		for i, nest := range nests.Open {
			requests[i] = q
			requests[i].Nest = nest
		}
		answers, err := r.AskAll(ctx, requests)
		for i := range answers {
			openings = max(openings, answers[i].Openings)
		}
		if err != nil || openings <= nests.Openings {
			return answers, err
		}
	}
}

// Await is AskAll for one request that its keeper may keep waiting for long. It gives up once
// the nest has failed to take the request for the length of patience.
func (r *Router) Await(ctx context.Context, q msg.Request, patience time.Duration) (Answer, error) {
	t, failingSince := retrier{router: r}, r.Clock.Mono()
	t.Endless = true
	for t.next(ctx) {
		sent := r.Clock.Mono()
		a := r.Exchange(ctx, []msg.Request{q}, true)[0]
		if a.Outcome == msg.Served {
			return a, nil
		}
		if err := t.unserved(&q, &a); err != nil {
			return a, err
		}
		if now := r.Clock.Mono(); now-sent > patience/2 {
			failingSince = now
		} else if now-failingSince > patience {
			return a, fault.Unavailable(a.cause(q.Nest))
		}
	}
	return Answer{}, t.Err()
}
