package route

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxVersionsAhead is how far a client may be ahead of its node in versions, and be accepted
// without asking the nests. Counters run with the clocks of their keepers, which need not agree.
const maxVersionsAhead = uint64(time.Minute / time.Microsecond)

var errUnseenVersion = fmt.Errorf("%w: the client has seen a version that no nest has reached, "+
	"so the cluster may have been started from an earlier copy of its data; dial it again", fault.ErrInvalid)

// Seen implements front.Node. Every keeper's reply has its nest's counter, and all else that
// a node reads comes from its two hot tables.
func (r *Router) Seen() uint64 {
	return max(r.numbering.Seen(), r.KeeperCache.Newest(), r.Holder.Table.Newest())
}

// SeenIsInRange implements front.Node.
func (r *Router) SeenIsInRange(seen uint64) bool {
	return seen <= r.Seen()+maxVersionsAhead || seen <= uint64(max(r.Clock.Now().Wall, 0)/1000)+maxVersionsAhead
}

// CheckSeen implements front.Node.
func (r *Router) CheckSeen(ctx context.Context, seen uint64) error {
	for t := (retrier{router: r}); !r.SeenIsInRange(seen); {
		if !t.next(ctx) {
			return t.Err()
		}
		nests := r.Cluster.Nests()
		requests := make([]msg.Request, len(nests.Open))
		for i, nest := range nests.Open {
			requests[i] = msg.Request{Verb: msg.Probe, Nest: nest}
		}
		answers := r.Exchange(ctx, requests, true)
		missing := slices.IndexFunc(answers, func(a Answer) bool { return a.Outcome != msg.Served || a.Openings > nests.Openings })
		if missing >= 0 {
			t.BackOff(answers[missing].cause(nests.Open[missing]))
		} else if !r.SeenIsInRange(seen) {
			return errUnseenVersion
		}
	}
	return nil
}
