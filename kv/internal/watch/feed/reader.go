package feed

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// patience is how long a node tries to reach a nest for a reader. The reader's DB then starts
// again, through another node if it has one, since this node may be cut off.
const patience = 5 * time.Second

// A droppedError says that a nest no longer has the events up to this version.
type droppedError uint64

func (droppedError) Error() string {
	return fault.ErrFeedGone.Error() + ": some that follow the cursor are past the feed's retention; start again from the present state"
}

func (droppedError) Unwrap() error { return fault.ErrFeedGone }

// A reader has one query out to each nest, and feeds the answers to a merger.
type reader struct {
	router *route.Router
	feed   uint64
	id     uint64
	until  uint64 // The reader ends once it has all up to this version. Zero means never.

	merger   *merger
	openings uint64 // The count of the list of nests that the merger has.
	asked    map[ident.Nest]*question
	answered chan *question
	askers   sync.WaitGroup
}

// A question is one query, and then its answer.
type question struct {
	msg.Request
	cancel func()
	answer route.Answer
	err    error
}

// idle reports whether only a new event will bring an answer.
func (q *question) idle() bool { return q.Changes.Want <= q.Changes.After }

// readEvents calls emit with the commits of a feed that follow the version after, a few at a time.
func readEvents(ctx context.Context, router *route.Router, feed, after, until uint64, emit func([][]change.Event) error) error {
	r := &reader{
		router: router, feed: feed, id: ident.Random(), until: until,
		merger: newMerger(after), asked: map[ident.Nest]*question{}, answered: make(chan *question),
	}
	defer r.close()
	if err := r.learnNests(ctx, 0); err != nil {
		return err
	}
	for {
		if commits := r.merger.take(); len(commits) > 0 {
			if err := emit(commits); err != nil {
				return err
			}
		}
		if until != 0 && r.merger.done >= until {
			return nil
		}
		r.askNests(ctx)
		select {
		case q := <-r.answered:
			if err := r.receive(ctx, q); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *reader) learnNests(ctx context.Context, openings uint64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	nests, err := r.router.Cluster.AwaitOpenings(ctx, openings)
	if err == nil {
		r.merger.include(nests.Open)
		r.openings = nests.Openings
	}
	return err
}

// askNests sends a query to each nest that has none out, or has an idle one and must be lifted.
func (r *reader) askNests(ctx context.Context) {
	want := r.merger.highest
	if r.until != 0 {
		want = r.until
	}
	for nest := range r.merger.sources {
		query, room := r.merger.query(nest)
		behind, out := query.After < want, r.asked[nest]
		if !room || r.until != 0 && !behind || out != nil && (!out.idle() || !behind) {
			continue
		}
		if out != nil {
			out.cancel()
		}
		query.Feed, query.Reader, query.Want, query.Openings = r.feed, r.id, want, r.openings
		r.ask(ctx, msg.Request{Verb: msg.Changes, Nest: nest, Changes: query})
	}
}

func (r *reader) ask(ctx context.Context, request msg.Request) {
	ctx, cancel := context.WithCancel(ctx)
	q := &question{Request: request, cancel: cancel}
	r.asked[q.Nest] = q
	r.askers.Go(func() {
		defer cancel()
		q.answer, q.err = r.router.Await(ctx, request, patience)
		select {
		case r.answered <- q:
		case <-ctx.Done():
		}
	})
}

func (r *reader) receive(ctx context.Context, q *question) error {
	if r.asked[q.Nest] != q {
		return nil // Another has taken its place.
	}
	delete(r.asked, q.Nest)
	if q.err != nil {
		return q.err
	}
	page := q.answer.Changes
	if page.Dropped != 0 {
		return droppedError(page.Dropped)
	}
	// The new nests must hold the merger back before this page lets it go on.
	if q.answer.Openings > r.openings {
		if err := r.learnNests(ctx, q.answer.Openings); err != nil {
			return fmt.Errorf("a nest has opened: %w", err)
		}
	}
	r.merger.add(q.Nest, page)
	return nil
}

// close ends the queries that are out, at their keepers too.
func (r *reader) close() {
	for _, q := range r.asked {
		q.cancel()
	}
	r.askers.Wait()
	for nest := range r.asked {
		leave := &msg.Request{Verb: msg.Changes, Nest: nest, Changes: change.Query{Reader: r.id}}
		r.router.Send(r.router.Cluster.Keeper(nest), leave, func(route.Answer) {})
	}
}
