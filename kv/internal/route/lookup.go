package route

import (
	"context"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A lookup is one call that reads keys from their keepers.
type lookup struct {
	router  *Router
	purpose msg.Purpose
	quorum  bool

	wants   []msg.Want
	results []cell.Result // Nest says where a key is asked for next, or where it was found.
	remote  []bool        // Whether a request for the key has crossed the network.
	pending []int         // Indexes of the keys to ask for.
	round   round
}

func (r *Router) newLookup(keys []string, purpose msg.Purpose, quorum bool) *lookup {
	l, _ := r.lookups.Get().(*lookup)
	if l == nil {
		l = &lookup{router: r}
	}
	l.purpose, l.quorum = purpose, quorum
	for _, key := range keys {
		// The key may be a substring of a large buffer, which a cache that retains the key would keep alive.
		l.wants = append(l.wants, msg.Want{Key: strings.Clone(key)})
		l.results = append(l.results, cell.Result{Nest: r.Hints.Nest(key)})
		l.remote = append(l.remote, false)
	}
	l.pending = appendIndexes(l.pending[:0], len(keys))
	return l
}

// release keeps the lookup's memory for another call.
func (l *lookup) release() {
	if len(l.wants) <= maxReusedKeys {
		clear(l.wants)
		clear(l.results)
		l.wants, l.results, l.remote = l.wants[:0], l.results[:0], l.remote[:0]
		l.router.lookups.Put(l)
	}
}

// readVersions fills results with each key's version, expiry and nest, and no value.
func (l *lookup) readVersions(ctx context.Context) error { return l.ask(ctx, 0, false) }

// readCells returns the cells of the first keys, as many as fit in readBytes. The nests
// share that budget at first. Values that they withheld are then asked for again, as
// far as they fit.
func (l *lookup) readCells(ctx context.Context) ([]cell.Cell, error) {
	if err := l.ask(ctx, readBytes, true); err != nil {
		return nil, err
	}
	n, size := 0, 0
	for ; n < len(l.results); n++ {
		res := &l.results[n]
		if size += len(res.Value) + int(res.Number); n > 0 && size > readBytes {
			break
		}
		if res.Status == cell.Withheld {
			l.pending = append(l.pending, n)
		}
	}
	if err := l.ask(ctx, readBytes, false); err != nil {
		return nil, err
	}
	cells := make([]cell.Cell, 0, n)
	size = 0
	for _, res := range l.results[:n] {
		// A value may have grown since its size was reported. The first one always fits.
		if size += len(res.Value); res.Status == cell.Withheld || size > readBytes {
			break
		}
		cells = append(cells, res.Cell)
	}
	return cells, nil
}

// ask runs rounds until each pending key is found, absent or withheld. Each nest may
// send budget bytes of values, or if splitBudget is set its part of them.
func (l *lookup) ask(ctx context.Context, budget int, splitBudget bool) error {
	for t := (retrier{router: l.router}); len(l.pending) > 0; {
		if !t.next(ctx) {
			return t.Err()
		}
		t.redirect(ctx, l.pending, l.results, func(i int) string { return l.wants[i].Key })
		l.fill(budget, splitBudget)
		l.round.exchange(ctx, l.router, true)
		if err := l.collect(&t); err != nil {
			return err
		}
	}
	return nil
}

// fill puts the pending keys into the round. A key that crosses the network for the
// first time carries this node's bid for a copy.
func (l *lookup) fill(budget int, splitBudget bool) {
	r := l.router
	l.round.split(l.pending, l.results)
	for _, q := range l.round.requests {
		q.Verb, q.Purpose, q.Quorum, q.Budget = msg.Read, l.purpose, l.quorum, budget
		if splitBudget && q.indexes[0] != 0 { // The first key must never be withheld.
			q.Budget /= len(l.round.requests)
		}
		remote := r.Cluster.Keeper(q.Nest) != r.Cluster.Self()
		for _, i := range q.indexes {
			if remote && !l.remote[i] {
				l.remote[i] = true
				if l.purpose == msg.ForUser && !l.quorum {
					l.wants[i].Bid = r.Ants.Ask(l.wants[i].Key)
				}
			}
			q.Wants = append(q.Wants, l.wants[i])
		}
	}
}

// collect takes the round's answers. Each key gets its result, or is pending again.
func (l *lookup) collect(t *retrier) error {
	defer l.round.reset()
	l.pending = l.pending[:0]
	for _, q := range l.round.requests {
		if q.answer.Outcome != msg.Served {
			if err := t.unserved(&q.Request, &q.answer); err != nil {
				return err
			}
			l.pending = append(l.pending, q.indexes...)
			continue
		}
		for j, i := range q.indexes {
			switch res := &q.answer.Results[j]; res.Status {
			case cell.Elsewhere:
				l.results[i].Nest = l.router.Hints.Learn(l.wants[i].Key, res.Nest)
				l.pending = append(l.pending, i)
			case cell.Retryable:
				t.Note(q.answer.cause(q.Nest)) // No backoff: the keeper waits for the lock.
				l.pending = append(l.pending, i)
			default:
				l.results[i] = *res
				l.results[i].Nest = q.Nest
			}
		}
	}
	slices.Sort(l.pending)
	return nil
}
