package route

import (
	"context"
	"slices"
	"strings"
	"time"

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
	return r.Kept.Read(key)
}

// A lookup is the state of one call that reads keys.
type lookup struct {
	purpose msg.Purpose
	quorum  bool
	wants   []msg.Want
	results []cell.Result // Nest says where each is asked for next.
	remote  []bool        // Whether it has crossed the network.
}

func (r *Router) newLookup(keys []string, purpose msg.Purpose, quorum bool) lookup {
	l := lookup{
		purpose: purpose,
		quorum:  quorum,
		wants:   make([]msg.Want, len(keys)),
		results: make([]cell.Result, len(keys)),
		remote:  make([]bool, len(keys)),
	}
	for i, key := range keys {
		// A cache may keep the key, and must not keep the text that it was cut from.
		l.wants[i].Key, l.results[i].Nest = strings.Clone(key), r.Hints.Nest(key)
	}
	return l
}

// Read reads keys for a user. It returns the cells of as many of the first ones
// as make about 8 MiB, and at least one.
func (r *Router) Read(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	if quorum || len(keys) == 1 { // A caller with one key has peeked.
		return r.ask(ctx, keys, quorum)
	}
	cells := make([]cell.Cell, len(keys))
	var missed []string
	for i, key := range keys {
		if c := r.Peek(key); c != nil {
			cells[i] = *c
		} else {
			missed = append(missed, key)
		}
	}
	var asked []cell.Cell
	if len(missed) > 0 {
		var err error
		if asked, err = r.ask(ctx, missed, false); err != nil {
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

// ReadOne is [Router.Read] for one key.
func (r *Router) ReadOne(ctx context.Context, key string, quorum bool) (cell.Cell, error) {
	cells, err := r.ask(ctx, []string{key}, quorum)
	if err != nil {
		return cell.Cell{}, err
	}
	return cells[0], nil
}

// ask is Read for keys that only their keepers can answer for.
func (r *Router) ask(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	start := time.Now()
	l := r.newLookup(keys, msg.ForUser, quorum)
	cells, err := r.gather(ctx, &l)
	if err != nil {
		r.Counters.Errors.Add(1)
		return nil, err
	}
	local := 0
	for _, remote := range l.remote {
		if !remote && !quorum {
			local++
		}
	}
	r.Counters.CountReads(len(keys), local, time.Since(start))
	return cells, nil
}

// Inspect is Read for the node's own purposes, which are no demand.
func (r *Router) Inspect(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	l := r.newLookup(keys, msg.ForUpkeep, quorum)
	return r.gather(ctx, &l)
}

// gather completes a prefix of a lookup. Values that the first replies withheld
// for their size are asked for again, as far as they fit.
func (r *Router) gather(ctx context.Context, l *lookup) ([]cell.Cell, error) {
	if err := r.fetch(ctx, l, count(len(l.wants)), readBytes, true); err != nil {
		return nil, err
	}
	var withheld []int
	n, size := 0, 0
	for ; n < len(l.results); n++ {
		res := &l.results[n]
		if size += len(res.Value) + int(res.Number); n > 0 && size > readBytes {
			break
		}
		if res.Status == cell.Withheld {
			withheld = append(withheld, n)
		}
	}
	if err := r.fetch(ctx, l, withheld, readBytes, false); err != nil {
		return nil, err
	}
	cells := make([]cell.Cell, 0, n)
	size = 0
	for _, res := range l.results[:n] {
		// Either has grown since its size was told. The first never is withheld.
		if size += len(res.Value); res.Status == cell.Withheld || size > readBytes {
			break
		}
		cells = append(cells, res.Cell)
	}
	return cells, nil
}

// fetch asks for the pending keys until each is found, absent or withheld. Each
// nest may send budget bytes, or its share of them.
func (r *Router) fetch(ctx context.Context, l *lookup, pending []int, budget int, share bool) error {
	for t := r.begin(ctx); len(pending) > 0; {
		if err := t.next(); err != nil {
			return err
		}
		errands := r.split(make([]*Errand, 0, 16), pending, func(i int) ident.Nest { return l.results[i].Nest })
		for _, e := range errands {
			e.Verb, e.Purpose, e.Quorum, e.Budget = msg.Read, l.purpose, l.quorum, budget
			if share {
				e.Budget /= len(errands)
			}
			if e.at[0] == 0 {
				e.Budget = budget
			}
			r.fillWants(l, e)
		}
		r.Exchange(ctx, errands, true)
		pending = nil
		for _, e := range errands {
			if e.Answer.Outcome == msg.Rejected {
				return e.Answer.Err
			}
			if e.Answer.Outcome != msg.Served {
				pending = append(pending, e.at...)
				t.stall(e)
				continue
			}
			for j, i := range e.at {
				switch res := e.Answer.Results[j]; res.Status {
				case cell.Elsewhere:
					l.results[i].Nest = r.Hints.Learn(l.wants[i].Key, res.Nest)
				case cell.Again:
					t.last = e // The keeper does the waiting.
				default:
					l.results[i], l.results[i].Nest = res, e.Nest
					continue
				}
				pending = append(pending, i)
			}
		}
		t.recycle(errands)
		slices.Sort(pending)
	}
	return nil
}

// fillWants lists an errand's keys, each with this node's bid for a copy if it
// is about to cross the network.
func (r *Router) fillWants(l *lookup, e *Errand) {
	remote := r.Cluster.Keeper(e.Nest) != r.Cluster.Self()
	e.Wants = make([]msg.Want, len(e.at))
	for j, i := range e.at {
		if remote && !l.remote[i] {
			l.remote[i] = true
			if l.purpose == msg.ForUser && !l.quorum {
				l.wants[i].Bid = r.Ants.Ask(l.wants[i].Key)
			}
		}
		e.Wants[j] = l.wants[i]
	}
}

// A Location is where a cell lives, and why.
type Location struct {
	Nest ident.Nest
	msg.Description
}

// Locate finds a cell. It reports false if the key is absent.
func (r *Router) Locate(ctx context.Context, key string) (Location, bool, error) {
	nest := r.Hints.Nest(key)
	for t := r.begin(ctx); ; {
		if err := t.next(); err != nil {
			return Location{}, false, err
		}
		q := msg.Request{Verb: msg.Describe, Nest: nest, Purpose: msg.ForUpkeep, Wants: []msg.Want{{Key: key}}}
		answers, err := r.AskAll(ctx, []msg.Request{q})
		if err != nil {
			return Location{}, false, err
		}
		switch a := answers[0]; {
		case a.Results[0].Status == cell.Elsewhere:
			nest = r.Hints.Learn(key, a.Results[0].Nest)
		case a.Description != nil:
			return Location{nest, *a.Description}, a.Results[0].Status != cell.Absent, nil
		}
	}
}
