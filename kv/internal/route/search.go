package route

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// electionTime is how long a call waits for a nest that seems able to elect a keeper,
	// before it looks for its keys elsewhere.
	electionTime = 3 * time.Second
	// searchPause is the least time between two searches of one call.
	searchPause = time.Second
	// searchTimeout bounds the wait for a keeper that does not answer a search.
	searchTimeout = 2 * time.Second
)

// A search finds the cells that a call cannot reach by their trails, because the nest that it
// would ask is lost. It asks all the other nests. Only a nest that may answer for a key claims
// it, and the call then goes there as by any other hint. A key that no nest claims stays bound for
// the lost one, so it is unavailable and never absent.
type search struct {
	since time.Time // When the call first met a nest without a keeper.
	last  time.Time // When its latest search ended.
}

// redirect searches for those of the pending keys that are bound for a lost nest, if a search is
// due. The keys are indexes into results, whose Nest says where each is to be sent.
func (t *retrier) redirect(ctx context.Context, pending []int, results []cell.Result, key func(i int) string) {
	var missing map[string]bool
	for _, i := range pending {
		if t.isLost(results[i].Nest) {
			if missing == nil {
				missing = map[string]bool{}
			}
			missing[key(i)] = true
		}
	}
	if missing == nil {
		return
	}
	found := t.router.askEveryNest(ctx, slices.Collect(maps.Keys(missing)))
	for _, i := range pending {
		if nest, ok := found[key(i)]; ok {
			results[i].Nest = t.router.Hints.Learn(key(i), nest)
		}
	}
	t.search.last = time.Now()
}

// isLost reports whether to stop waiting for a nest, and search.
func (t *retrier) isLost(nest ident.Nest) bool {
	c, s := t.router.Cluster, &t.search
	if c.ReachesKeeper(nest) {
		return false
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.last) >= searchPause && (time.Since(s.since) >= electionTime || !c.ReachesMajority(nest))
}

// askEveryNest returns the nests that claim keys, among those whose keepers this node reaches.
func (r *Router) askEveryNest(ctx context.Context, keys []string) map[string]ident.Nest {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	found := map[string]ident.Nest{}
	for page := range slices.Chunk(keys, cell.MaxPage) {
		wants := make([]msg.Want, len(page))
		for i, key := range page {
			wants[i].Key = key
		}
		var requests []msg.Request
		for _, nest := range r.Cluster.Nests().Open {
			if r.Cluster.ReachesKeeper(nest) {
				requests = append(requests, msg.Request{Verb: msg.Read, Nest: nest, Purpose: msg.ForInternalUse, Wants: wants})
			}
		}
		for i, a := range r.Exchange(ctx, requests, true) {
			for j, res := range a.Results {
				if a.Outcome == msg.Served && res.Status != cell.Elsewhere && res.Status != cell.Retryable {
					found[page[j]] = requests[i].Nest
				}
			}
		}
	}
	return found
}
