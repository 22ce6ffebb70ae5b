// Package feed defines change feeds, and reads them.
//
// Every nest records the changes of a feed as it applies them, and knows up to which version it
// is resolved: it will never record another change at or below that. A reader asks each nest for
// its next events, and merges them up to the least of those versions. A nest that is behind is
// asked to lift its counter. With nothing to tell, a keeper lets the reader's query wait.
//
// A DB gets the commits as a stream from its node, and resumes that stream by cursor (follow.go).
package feed

import (
	"context"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Create makes a feed, which has every change that begins after Create has returned.
func Create(ctx context.Context, r *route.Router, may rights.Rights, d change.Definition) error {
	if err := may.NeedRange(rights.Write, d.Keys); err != nil {
		return err
	}
	if err := r.Cluster.ChangeFeed(ctx, registry.OpCreateFeed, change.Feed{Definition: d}); err != nil {
		return err
	}
	f, ok := r.Cluster.Catalog().Named(d.Name)
	if !ok {
		return nil // It has been deleted since.
	}
	if _, err := start(ctx, r, f); err != nil {
		return fault.Partial(fmt.Errorf("the feed %q is listed, and begins when this is repeated or it is first read: %w", d.Name, err))
	}
	return nil
}

// start returns the Start of f, and first gives it one if it has none. A change that some nest has
// not recorded is at or below that nest's counter as it learned of the feed. So the feed starts
// at the highest of those, and all nests are lifted there, or their next changes would come before it.
func start(ctx context.Context, r *route.Router, f change.Feed) (uint64, error) {
	if f.Start != 0 {
		return f.Start, nil
	}
	answers, err := declare(ctx, r)
	if err != nil {
		return 0, err
	}
	f.Start = max(highestCounter(answers), 1)
	if err := liftAll(ctx, r, f.Start); err != nil {
		return 0, err
	}
	if err := r.Cluster.ChangeFeed(ctx, registry.OpStartFeed, f); err != nil {
		return 0, err
	}
	started, ok := r.Cluster.Catalog().WithID(f.ID) // Another node may have come first.
	if !ok {
		return 0, fmt.Errorf("%w: the feed was deleted", fault.ErrFeedGone)
	}
	return started.Start, nil
}

// declare gives this node's catalog to every nest that may hold a cell. Any other nest gets no
// cell before it has caught up; see nest.Nest.KnowsFeeds.
func declare(ctx context.Context, r *route.Router) ([]route.Answer, error) {
	return r.AskEveryNest(ctx, msg.Request{Verb: msg.Propose, Command: state.Command{Step: state.SetFeeds, Catalog: r.Cluster.Catalog()}})
}

// liftAll makes sure that every later change, in any nest, has a higher version than this.
func liftAll(ctx context.Context, r *route.Router, version uint64) error {
	_, err := r.AskEveryNest(ctx, msg.Request{Verb: msg.Propose, Command: state.Command{Step: state.Lift, Version: version}})
	return err
}

func highestCounter(answers []route.Answer) (counter uint64) {
	for i := range answers {
		counter = max(counter, answers[i].Counter)
	}
	return counter
}

// Delete removes a feed. The keepers then drop its changes.
func Delete(ctx context.Context, r *route.Router, may rights.Rights, name string) error {
	f, _, err := find(ctx, r, name)
	if err == nil {
		err = may.NeedRange(rights.Write, f.Keys)
	}
	if err != nil {
		return err
	}
	if err := r.Cluster.ChangeFeed(ctx, registry.OpDeleteFeed, f); err != nil {
		return err
	}
	if _, err := declare(ctx, r); err != nil {
		return fault.Unknown(err)
	}
	return nil
}

// List returns a catalog that shows every Create and Delete that has returned. head is at least
// the version of every change that was acknowledged before the call.
func List(ctx context.Context, r *route.Router) (catalog *change.Catalog, head uint64, err error) {
	answers, err := r.AskEveryNest(ctx, msg.Request{Verb: msg.Probe})
	if err != nil {
		return nil, 0, err
	}
	var generation uint64
	for i := range answers {
		generation = max(generation, answers[i].Catalog)
	}
	catalog, err = r.Cluster.AwaitCatalog(ctx, generation)
	return catalog, highestCounter(answers), err
}

// find is List for one feed.
func find(ctx context.Context, r *route.Router, name string) (f change.Feed, head uint64, err error) {
	catalog, head, err := List(ctx, r)
	if err != nil {
		return f, 0, err
	}
	f, ok := catalog.Named(name)
	if !ok {
		return f, 0, fault.Reword(fault.ErrNotFound, fmt.Sprintf("there is no feed named %q", name))
	}
	return f, head, nil
}
