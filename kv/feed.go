package kv

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/watch/feed"
)

// A Feed records every change in a range of keys, for [DB.Changes] to read.
type Feed struct {
	Name        string
	Range       Range
	Retain      time.Duration
	RetainBytes int64
}

// A FeedOption changes what [DB.CreateFeed] makes.
type FeedOption func(*change.Definition)

// Retain keeps a feed's changes for d. The default is a day.
func Retain(d time.Duration) FeedOption { return func(f *change.Definition) { f.Retain = d } }

// RetainBytes bounds what each nest keeps of a feed. Past it, the oldest changes go early.
// The default is 1 GiB.
func RetainBytes(n int64) FeedOption { return func(f *change.Definition) { f.MaxBytes = n } }

// CreateFeed has every later change in r recorded under name, which is up to 64 letters, digits,
// dots, dashes and underscores, and begins with a letter or a digit. It may be repeated with the
// same arguments, as at each start of a program; with others it gives [ErrInvalid]. A cluster can
// have 64 feeds, and each any number of readers. Keys that are in no feed pay nothing.
func (db *DB) CreateFeed(ctx context.Context, name string, r Range, opts ...FeedOption) error {
	f := change.Feed{Definition: change.Definition{Name: name, Keys: r.bounded(), Retain: 24 * time.Hour, MaxBytes: 1 << 30}}
	for _, opt := range opts {
		opt(&f.Definition)
	}
	if err := f.Check(); err != nil {
		return err
	}
	text, err := f.MarshalText()
	if err != nil {
		return err
	}
	return db.service.Administer(ctx, newOrder(verbCreateFeed, string(text)), io.Discard)
}

// DeleteFeed removes a feed and the changes that it has kept. Its readers get [ErrFeedGone].
// If there is no such feed, it returns [ErrNotFound].
func (db *DB) DeleteFeed(ctx context.Context, name string) error {
	if err := change.CheckName(name); err != nil {
		return err
	}
	order := newOrder(verbDeleteFeed, name)
	order.Repeatable = false
	return db.service.Administer(ctx, order, io.Discard)
}

// Feeds lists the cluster's feeds by name. A token shows only those whose whole range it may read.
func (db *DB) Feeds(ctx context.Context) ([]Feed, error) {
	listed, err := ask[[]change.Feed](ctx, db.service.Administer, verbFeeds, "")
	var feeds []Feed
	for _, f := range listed {
		feeds = append(feeds, Feed{Name: f.Name, Range: Range(f.Keys), Retain: f.Retain, RetainBytes: f.MaxBytes})
	}
	slices.SortFunc(feeds, func(a, b Feed) int { return strings.Compare(a.Name, b.Name) })
	return feeds, err
}

// A Cursor is a place in a feed, between two commits. It is plain text, and works through any
// node of its cluster. The empty Cursor lies before the oldest change that is kept.
type Cursor string

// FromState has [DB.Changes] begin with the feed's keys as they are at one moment: [EventReset], a put
// for each, and [EventSynced]. All that happened after that moment follows. The commits before
// EventSynced have no version, and FromState as their cursor. If the listing is interrupted, it
// begins again with EventReset.
const FromState Cursor = feed.FromState

// A Commit is all the changes that have one version, in the order of their keys. It has a
// transaction whole, as far as that is in the feed's range. Unrelated writes that got the same
// version share a Commit too.
type Commit struct {
	Version Version
	Events  []Event
	Cursor  Cursor // Lies just after this commit.
}

// A ChangesOption changes what [DB.Changes] yields.
type ChangesOption func(*feed.Request)

// UntilNow ends [DB.Changes] once it has given all that was acknowledged before it began.
func UntilNow() ChangesOption { return func(q *feed.Request) { q.UntilNow = true } }

var changeKinds = [...]EventKind{
	change.Put: EventPut, change.Delete: EventDelete, change.DeleteRange: EventDeleteRange,
	change.Reset: EventReset, change.Synced: EventSynced,
}

// Changes yields the commits of a feed that follow cursor, and then waits for more, until the loop
// stops or ctx ends. An error, that of ctx included, is the last thing that it yields.
//
// Every committed change comes once, expiries included, in the order of versions. That order
// respects each key's history and each DB's own sequence of calls. To go on after a restart, store
// the latest Cursor together with what was made of its commit.
//
// There is never a silent gap. If changes after cursor are past the feed's retention, which no reader
// holds back, or if the cluster was restored or recovered since, the error is [ErrFeedGone]. An unknown
// name gives [ErrNotFound]. Changes goes on through failovers. While a nest has no majority it waits,
// and like any call gives up with [ErrUnavailable] after about 30 seconds, unless ctx has a deadline.
func (db *DB) Changes(ctx context.Context, name string, cursor Cursor, opts ...ChangesOption) iter.Seq2[Commit, error] {
	q := feed.Request{Name: name, Cursor: string(cursor)}
	for _, opt := range opts {
		opt(&q)
	}
	serve := func(q feed.Request, out io.Writer) error {
		args, err := json.Marshal(q)
		if err != nil {
			return err
		}
		return db.service.Administer(ctx, newOrder(verbChanges, string(args)), out)
	}
	return func(yield func(Commit, error) bool) {
		if err := feed.Follow(ctx, db.life, q, serve, func(c *feed.Commit) bool { return yield(newCommit(c), nil) }); err != nil {
			yield(Commit{}, err)
		}
	}
}

func newCommit(c *feed.Commit) Commit {
	out := Commit{Version: Version(c.Version), Events: make([]Event, len(c.Events)), Cursor: Cursor(c.Cursor)}
	for i, e := range c.Events {
		event := &out.Events[i]
		switch event.Kind = changeKinds[e.Kind]; e.Kind {
		case change.Put:
			event.Cell = newCell(e.Key, e.Cell)
		case change.Delete:
			event.Cell = Cell{Key: e.Key, Version: Version(e.Version)}
		case change.DeleteRange:
			event.Range = Range{Start: e.Key, End: e.End}
		}
	}
	return out
}

// The orders about feeds.
const (
	verbFeeds      = "feeds"
	verbChanges    = "changes"
	verbCreateFeed = "create-feed"
	verbDeleteFeed = "delete-feed"
)

// operateFeed carries out one of those orders on this node.
func operateFeed(ctx context.Context, n *node.Node, order front.AdminRequest, out io.Writer) error {
	switch order.Verb {
	case verbFeeds:
		catalog, _, err := feed.List(ctx, n.Router)
		if err != nil {
			return err
		}
		hidden := func(f change.Feed) bool { return order.Rights.NeedRange(rights.Read, f.Keys) != nil }
		return json.NewEncoder(out).Encode(slices.DeleteFunc(slices.Clone(catalog.Feeds), hidden))
	case verbChanges:
		var q feed.Request
		if err := json.Unmarshal(order.Args, &q); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		return feed.Serve(ctx, n.Router, order.Rights, q, out)
	}
	if name := string(order.Args); order.Verb == verbDeleteFeed {
		return logOrder(n, order, feed.Delete(ctx, n.Router, order.Rights, name), "delete a feed", "name", name)
	}
	var f change.Feed
	if err := f.UnmarshalText(order.Args); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return logOrder(n, order, feed.Create(ctx, n.Router, order.Rights, f.Definition), "create a feed", "name", f.Name)
}
