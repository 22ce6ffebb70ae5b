package route

import (
	"context"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// exchangeWrites is exchange for a round that writes. A large one first waits for room
// among the writes that the node has on their way. After an error nothing has been sent.
func (rd *round) exchangeWrites(ctx context.Context, r *Router, bytes int) error {
	if bytes > budget.Large {
		if err := r.Sending.Take(ctx, r.Life, bytes); err != nil {
			r.Counters.RefusedBusy.Add(1)
			return err
		}
		defer func() {
			r.Sending.GiveAfterReply(bytes, slices.ContainsFunc(rd.requests, func(q *request) bool { return wasTurnedAway(&q.answer) }))
		}()
	}
	if deadline, ok := ctx.Deadline(); ok {
		rd.setTimeout(max(time.Until(deadline), 1))
	}
	rd.exchange(ctx, r, true)
	return nil
}

func wasTurnedAway(a *Answer) bool { return a.Outcome == msg.Busy || a.Outcome == msg.Late }

// setTimeout tells the keepers how long the caller waits, less some time for a refusal to
// reach the caller. Zero means without end.
func (rd *round) setTimeout(left time.Duration) {
	for _, q := range rd.requests {
		if q.Command.Step != state.Settle { // Nothing is gained by dropping that.
			q.Timeout = min(left-min(left/10, 500*time.Millisecond), msg.MaxTimeout)
		}
	}
}

// sizeOf returns the bytes of the ops at some indexes.
func sizeOf(ops []cell.Op, indexes []int) (bytes int) {
	for _, i := range indexes {
		bytes += ops[i].Size()
	}
	return bytes
}
