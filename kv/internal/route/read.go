package route

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// readBytes is about how much one call reads, however many keys it names.
const readBytes = cell.MaxValue

// Peek returns the cell at key if this node may answer from memory, or else nil.
func (r *Router) Peek(key string) *cell.Cell {
	if r.Holder.Len() > 0 {
		if c := r.Holder.Table.Read(key); c != nil {
			return c
		}
	}
	return r.KeeperCache.Read(key)
}

// Read reads keys for a user. It returns the cells of as many of the first ones
// as make about 8 MiB, and at least one.
func (r *Router) Read(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	if quorum || len(keys) == 1 { // A caller with one key has tried Peek already.
		return r.askKeepers(ctx, keys, quorum)
	}
	cells := make([]cell.Cell, len(keys))
	var missed []string
	for i, cached := 0, 0; i < len(keys); i++ {
		if cached > readBytes {
			cells = cells[:i]
			break
		}
		if c := r.Peek(keys[i]); c != nil {
			cells[i], cached = *c, cached+len(c.Value)
		} else {
			missed = append(missed, keys[i])
		}
	}
	var asked []cell.Cell
	if len(missed) > 0 {
		var err error
		if asked, err = r.askKeepers(ctx, missed, false); err != nil {
			return nil, err
		}
	}
	size := 0
	for i := range cells {
		if cells[i].Version == 0 { // Peek finds only present keys.
			if len(asked) == 0 {
				return cells[:i], nil
			}
			cells[i], asked = asked[0], asked[1:]
		}
		if size += len(cells[i].Value); size > readBytes {
			return cells[:i], nil
		}
	}
	return cells, nil
}

// askKeepers is Read for keys that this node cannot answer from memory.
func (r *Router) askKeepers(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	start := r.Clock.Mono()
	l := r.newLookup(keys, msg.ForUser, quorum)
	defer l.release()
	cells, err := l.readCells(ctx)
	took := r.Clock.Mono() - start
	r.Timings.observe(ReadCall, took, keys[0], len(keys))
	if err != nil {
		r.Counters.Errors.Add(1)
		return nil, err
	}
	local := 0
	for _, remote := range l.remote[:len(cells)] {
		if !remote && !quorum {
			local++
		}
	}
	r.Counters.countReads(len(cells), local, took)
	return cells, nil
}

// Inspect is Read for the node's own purposes. Placement does not count it as demand.
func (r *Router) Inspect(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	l := r.newLookup(keys, msg.ForInternalUse, quorum)
	defer l.release()
	return l.readCells(ctx)
}

// A Location says where a cell lives, and what demand has put it there.
type Location struct {
	Nest, Home ident.Nest
	msg.Description
}

// Locate finds a cell. It reports false if the key is absent.
func (r *Router) Locate(ctx context.Context, key string) (Location, bool, error) {
	at := []cell.Result{{Nest: r.Hints.Nest(key)}}
	t := retrier{router: r}
	for t.next(ctx) {
		t.redirect(ctx, []int{0}, at, func(int) string { return key })
		nest := at[0].Nest
		q := msg.Request{Verb: msg.Describe, Nest: nest, Purpose: msg.ForInternalUse, Wants: []msg.Want{{Key: key}}}
		switch a := r.Exchange(ctx, []msg.Request{q}, true)[0]; {
		case a.Outcome != msg.Served:
			if err := t.unserved(&q, &a); err != nil {
				return Location{}, false, err
			}
		case a.Results[0].Status == cell.Elsewhere:
			at[0].Nest = r.Hints.Learn(key, a.Results[0].Nest)
		case a.Description != nil:
			// A guest's home is named by the registry, which hears of a handover only at its end.
			found := Location{nest, r.Hints.Home(key), *a.Description}
			if a.Description.AtHome {
				found.Home = nest
			}
			return found, a.Results[0].Status != cell.Absent, nil
		}
	}
	return Location{}, false, t.Err()
}
