package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

// Workloads start in the order of their names, and the feed must come before the first write.
const feedWorkload = "all changes"

func init() { register(feedWorkload, startFeed) }

const feedName = "all"

// startFeed has two consumers replay a feed of all keys: one from its beginning, and one now and again
// from the state. They stop often, and resume by their cursors through any endpoint. At the end their
// copies must equal the database.
func startFeed(ctx context.Context, l *Load) (func(context.Context) error, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if err := l.options.Endpoints()[0].DB.CreateFeed(ctx, feedName, kv.Range{}); err != nil {
		return nil, err
	}
	whole, c := newReplay(l.journal, ""), l.newClient()
	whole.record = true
	l.workers.Go(func() {
		for Sleep(l.workers.Ctx, 20*time.Millisecond) {
			c.consumeBriefly(l.workers.Ctx, whole)
		}
	})
	recent := newReplay(l.journal, kv.FromState)
	l.spawn(1, func(c *client, ctx context.Context) {
		if Sleep(ctx, 300*time.Millisecond) && c.IntN(3) == 0 {
			recent.cursor = kv.FromState
		}
		c.consumeBriefly(ctx, recent)
	})
	l.spawn(1, (*client).writeInSequence)
	return func(ctx context.Context) error {
		c.endpoint = Pick(c.Dice, l.options.Endpoints())
		err := whole.catchUp(ctx, c.endpoint.DB)
		l.journal.record(func(h *history.History) { h.FeedIsWhole = err == nil })
		return errors.Join(err, recent.catchUp(ctx, c.endpoint.DB))
	}, nil
}

// consumeBriefly reads the feed through some endpoint for a while.
func (c *client) consumeBriefly(ctx context.Context, r *replay) {
	c.endpoint = Pick(c.Dice, c.options.Endpoints())
	ctx, cancel := context.WithTimeout(ctx, c.Between(100*time.Millisecond, 1500*time.Millisecond))
	defer cancel()
	if err := r.consume(ctx, c.endpoint.DB); ctx.Err() == nil {
		c.journal.outcome(1, err)
	}
}

// writeInSequence is a burst of puts through one DB, whose versions must grow whatever nests they go to.
func (c *client) writeInSequence(ctx context.Context) {
	var last kv.Version
	c.repeat(ctx, 40*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) {
		key := fmt.Sprint("sequence/", c.IntN(8))
		version, err := c.endpoint.DB.Put(ctx, key, nil)
		if c.journal.writeOutcome(ctx, err) != history.Done {
			return
		}
		if version <= last {
			c.journal.Violate(history.Violation{Check: "order of calls", Key: key, Detail: fmt.Sprintf("%s got version %d after %d", c.endpoint.Name, version, last)})
		}
		last = version
	})
}

// A replay is the database as a feed has told it. It is for one goroutine at a time.
type replay struct {
	journal *Journal
	record  bool // The registers' events go into the history.

	cursor  kv.Cursor
	version kv.Version
	cells   map[string]kv.Cell
	opened  bool // All the accounts have existed.
}

func newReplay(j *Journal, from kv.Cursor) *replay {
	return &replay{journal: j, cursor: from, cells: map[string]kv.Cell{}}
}

func (r *replay) consume(ctx context.Context, db *kv.DB, opts ...kv.ChangesOption) error {
	for commit, err := range db.Changes(ctx, feedName, r.cursor, opts...) {
		if err != nil {
			return err
		}
		if err := r.apply(commit); err != nil {
			r.journal.Violate(history.Violation{Check: "feed", Detail: fmt.Sprintf("in the commit at version %d: %v", commit.Version, err)})
		}
	}
	return nil
}

// apply says what is wrong with the commit, if anything is.
func (r *replay) apply(commit kv.Commit) (err error) {
	listing := commit.Cursor == kv.FromState
	if !listing && commit.Version <= r.version {
		err = fmt.Errorf("it came after version %d", r.version)
	}
	r.cursor, r.version = commit.Cursor, commit.Version
	for _, e := range commit.Events {
		old, existed := r.cells[e.Cell.Key]
		switch e.Kind {
		case kv.EventReset:
			clear(r.cells)
		case kv.EventDeleteRange:
			maps.DeleteFunc(r.cells, func(key string, _ kv.Cell) bool {
				return key >= e.Range.Start && (e.Range.End == "" || key < e.Range.End)
			})
		case kv.EventDelete:
			if delete(r.cells, e.Cell.Key); !existed {
				err = fmt.Errorf("%s is deleted, and was absent", e.Cell.Key)
			}
		case kv.EventPut:
			r.cells[e.Cell.Key] = e.Cell
			if counts := e.Cell.Key == "counter" || strings.HasPrefix(e.Cell.Key, "teller/"); !listing && counts && numberIn(e.Cell) != numberIn(old)+1 {
				err = fmt.Errorf("%s goes from %q to %q", e.Cell.Key, old.Value, e.Cell.Value)
			}
		}
		if e.Cell.Key != "" && (e.Cell.Version <= old.Version || !listing && e.Cell.Version != commit.Version) {
			err = fmt.Errorf("%s goes from version %d to %d", e.Cell.Key, old.Version, e.Cell.Version)
		}
		if r.record && strings.HasPrefix(e.Cell.Key, registerPrefix) {
			value, _ := decodeValue(e.Cell.Value)
			change := history.Change{Key: e.Cell.Key, Value: value, Version: uint64(commit.Version)}
			r.journal.record(func(h *history.History) { h.Feed = append(h.Feed, change) })
		}
	}
	if listing {
		return err
	}
	return errors.Join(err, r.checkAccounts())
}

func numberIn(c kv.Cell) int64 {
	n, _ := strconv.ParseInt(string(c.Value), 10, 64) // An absent key counts as zero.
	return n
}

// checkAccounts finds a transfer that was not whole.
func (r *replay) checkAccounts() error {
	var total int64
	for i := range accounts {
		total += numberIn(r.cells[accountKey(i)])
	}
	if r.opened = r.opened || total == accounts*openingBalance; r.opened && total != accounts*openingBalance {
		return fmt.Errorf("the accounts hold %d together", total)
	}
	return nil
}

// catchUp reads the feed to its end, and says how the replay differs from the database, if it does.
func (r *replay) catchUp(ctx context.Context, db *kv.DB) error {
	if err := r.consume(ctx, db, kv.UntilNow()); err != nil {
		return err
	}
	left := maps.Clone(r.cells)
	for cell, err := range db.Scan(ctx, kv.Range{}) {
		if err != nil {
			return err
		}
		if told := left[cell.Key]; told.Version != cell.Version || !slices.Equal(told.Value, cell.Value) || !told.Expires.Equal(cell.Expires) {
			return fmt.Errorf("a feed has %s at version %d, and the database at %d", cell.Key, told.Version, cell.Version)
		}
		delete(left, cell.Key)
	}
	if len(left) > 0 {
		return fmt.Errorf("a feed has not told of the deletion of %v", slices.Sorted(maps.Keys(left)))
	}
	return nil
}
