package nest

import (
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// maxFeedReaders bounds the queries that wait at one keeper. More are turned away.
	maxFeedReaders = 4096
	// feedWait is how long a query waits, in case its reader has gone without a word.
	feedWait = time.Minute
)

var errFeedDeleted = fmt.Errorf("%w: the feed was deleted", fault.ErrFeedGone)

// feedReaders has the queries for changes that a keeper cannot answer yet.
type feedReaders struct {
	waiting map[feedReader]waitingQuery
	lifting uint64 // The highest Lift that is proposed.
}

type feedReader struct {
	peer msg.Peer
	id   uint64
}

type waitingQuery struct {
	incoming
	until time.Duration
}

func (c incoming) replyNoChanges() {
	c.reply(msg.Reply{Changes: &change.Page{Through: c.Changes.After}})
}

// serveChanges takes on a query for a feed's changes, in place of its reader's earlier one.
func (k *keeper) serveChanges(c incoming) {
	reader := feedReader{c.from, c.Changes.Reader}
	if earlier, ok := k.feedReaders.waiting[reader]; ok {
		delete(k.feedReaders.waiting, reader)
		earlier.replyNoChanges()
	}
	switch {
	case c.Changes.Feed == 0:
		c.replyNoChanges()
	case k.answerChanges(c):
	case len(k.feedReaders.waiting) >= maxFeedReaders:
		c.replyWithOutcome(msg.Busy)
	default:
		k.feedReaders.waiting[reader] = waitingQuery{c, k.env.Clock.Mono() + feedWait}
	}
}

// wakeFeedReaders answers the queries that need wait no longer.
func (k *keeper) wakeFeedReaders() {
	if len(k.feedReaders.waiting) == 0 {
		return
	}
	now := k.env.Clock.Mono()
	for reader, q := range k.feedReaders.waiting {
		switch {
		case k.phase != serving:
			q.replyWithOutcome(msg.NotKeeper)
		case k.answerChanges(q.incoming):
		case now >= q.until:
			q.replyNoChanges()
		default:
			continue
		}
		delete(k.feedReaders.waiting, reader)
	}
}

// answerChanges reports false if the query has to wait. It needs no lease, since it tells only
// of applied entries, and nothing that it says of them can stop being true.
func (k *keeper) answerChanges(c incoming) bool {
	q, catalog := c.Changes, k.state.Catalog()
	if catalog.Generation < q.Feed {
		return false // The nest has just opened, and is about to learn of the feed.
	}
	if k.refuseIfGone(c) {
		return true
	}
	if q.Openings < k.state.Openings() {
		c.replyNoChanges() // A cell may go to a nest that the reader does not know.
		return true
	}
	counter, hasEvents := k.state.Meta().Counter, k.state.History(q.Feed).Latest > q.After
	if counter < q.Want {
		k.lift(q.Want)
		return false
	}
	if !hasEvents && q.Want <= q.After {
		return false
	}
	feed, _ := catalog.WithID(q.Feed)
	switch resolved := k.state.Resolved(feed.Keys); {
	case resolved <= q.After:
		return false
	case !hasEvents:
		c.reply(msg.Reply{Changes: &change.Page{Through: resolved}})
	case c.from.Congested():
		c.replyWithOutcome(msg.Busy)
	default:
		k.readChanges(c, resolved)
	}
	return true
}

// refuseIfGone answers a query whose feed, or some of whose events, the nest no longer has.
func (k *keeper) refuseIfGone(c incoming) bool {
	if _, ok := k.state.Catalog().WithID(c.Changes.Feed); !ok {
		c.reply(msg.Reply{Outcome: msg.Errored, Err: errFeedDeleted})
		return true
	}
	dropped := k.state.History(c.Changes.Feed).Dropped
	if dropped > c.Changes.After {
		c.reply(msg.Reply{Changes: &change.Page{Dropped: dropped}})
	}
	return dropped > c.Changes.After
}

func (k *keeper) readChanges(c incoming, resolved uint64) {
	var page change.Page
	var err error
	q := c.Changes
	k.fetchFor(c, func() { page, err = k.state.ReadChanges(q, resolved) }, func() {
		switch {
		case k.refuseIfGone(c): // Rows may have been trimmed during the read.
		case err != nil:
			k.refuseUnreadable(c, err)
		default:
			c.reply(msg.Reply{Changes: &page})
		}
	})
}

// lift raises the counter through the log. A promise in memory would not bind the next keeper.
func (k *keeper) lift(version uint64) {
	if version > k.feedReaders.lifting {
		k.feedReaders.lifting = version
		k.propose(&state.Command{Step: state.Lift, Version: version}, func(state.CommandResult, msg.Outcome) {})
	}
}

// KnowsFeeds reports whether the replica's catalog of feeds has reached a generation. A nest
// takes cells only if it knows every feed that their source does, or their changes would be missed.
func (n *Nest) KnowsFeeds(generation uint64) bool {
	n.mu.Lock()
	defer n.unlock()
	return n.state != nil && n.state.Catalog().Generation >= generation
}
