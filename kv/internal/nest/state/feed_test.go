package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
)

func testFeed(keys cell.Range) change.Feed {
	return change.Feed{ID: 1, Definition: change.Definition{Name: "f", Keys: keys, Retain: time.Hour, MaxBytes: 1 << 30}}
}

func (r *replica) declareFeed(keys cell.Range) {
	r.run(Command{Step: SetFeeds, Catalog: &change.Catalog{Generation: 1, Feeds: []change.Feed{testFeed(keys)}}})
}

// changesAfter reads pages as a reader does, and requires that no event comes after a mark that covers it.
func (r *replica) changesAfter(after uint64) (events []change.Event) {
	r.t.Helper()
	for q, resolved := (change.Query{Feed: 1, After: after}), r.Resolved(cell.Range{}); q.After < resolved; {
		page, err := r.ReadChanges(q, resolved)
		must(r.t, err)
		if len(page.Events) > 0 && page.Events[0].Version <= q.After {
			r.t.Fatalf("version %d came after the mark %d", page.Events[0].Version, q.After)
		}
		events = append(events, page.Events...)
		q.After, q.Skip = page.Through, 0
		for q.Skip < len(events) && events[len(events)-1-q.Skip].Version > q.After {
			q.Skip++
		}
	}
	return events
}

func TestALockHoldsAFeedBackUntilItsOwnNestResolves(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(2)
	r.declareFeed(cell.Range{})
	r.run(Command{Step: Lift, Version: 10})
	r.accept(Prepare, attempt(1), put(keys[0], "late"))
	r.wall = 50_000
	r.want(cell.OK, put(keys[1], "early"))
	if r.reload(); r.Resolved(cell.Range{}) != 10 || r.Resolved(cell.Range{Start: keys[1]}) != 50 {
		t.Fatalf("with a lock, the nest is resolved up to %d", r.Resolved(cell.Range{}))
	}
	r.run(Command{Step: Resolve, Txn: attempt(1), Version: 11})
	if events := r.changesAfter(10); len(events) != 2 || events[0].Version != 11 || events[1].Version != 50 {
		t.Fatalf("the events are %+v", events)
	}
}

func TestPagesAreInVersionOrderWhateverTheOrderOfTheLog(t *testing.T) {
	r, random := newNests(t)[0], rand.New(rand.NewPCG(1, 2))
	r.declareFeed(cell.Range{})
	keys := r.keys(400)
	var want []string
	var resolves []Command
	for i := 0; i < len(keys); i += 4 {
		size := []int{1, 1, 1, 100 << 10, 1 << 10}[random.IntN(5)]
		if i%160 == 0 {
			size = 1200 << 10 // Such a commit takes more than a page.
		}
		var ops []cell.Op
		for _, key := range keys[i : i+4] {
			ops = append(ops, put(key, strings.Repeat("v", size)))
		}
		if i%160 != 0 && random.IntN(2) == 0 {
			r.do(Write, TxnID{}, ops...)
		} else {
			r.accept(Prepare, attempt(uint64(i+1)), ops...)
			resolves = append(resolves, Command{Step: Resolve, Txn: attempt(uint64(i + 1)), Version: r.Meta().Counter + 1 + random.Uint64N(3)})
		}
		if random.IntN(6) == 0 || i+4 == len(keys) {
			slices.Reverse(resolves)
			r.apply(entry(r.wall, resolves...), 3)
			resolves = nil
		}
	}
	for _, key := range keys {
		want = append(want, fmt.Sprintf("%09d %s", r.record(key).Version, key))
	}
	slices.Sort(want)
	for _, after := range []uint64{0, r.Meta().Counter / 2} {
		var got []string
		for _, e := range r.changesAfter(after) {
			got = append(got, fmt.Sprintf("%09d %s", e.Version, e.Key))
		}
		slices.Sort(got)
		first, _ := slices.BinarySearch(want, fmt.Sprintf("%09d", after+1))
		if !slices.Equal(got, want[first:]) {
			t.Fatalf("after %d there are %d events, want %d", after, len(got), len(want[first:]))
		}
	}
}

func TestAnEntrysChangesShareARowAndMovesAreNone(t *testing.T) {
	nests := newNests(t)
	for _, r := range nests {
		r.declareFeed(cell.Range{})
	}
	r, keys := nests[0], nests[0].keys(3)
	r.apply(entry(r.wall, Command{Step: Write, Ops: []cell.Op{put(keys[0], "v"), put(keys[1], "v")}}, Command{Step: Commit, Ops: []cell.Op{put(keys[2], "v")}}), 3)
	move(nests, keys[0], 0, 1)
	trim, _, err := r.PlanTrim(change.Feed{ID: 1}, r.History(1).Bytes, r.wall)
	if must(t, err); len(trim.Rows) != 1 || len(r.changesAfter(0)) != 3 || nests[1].History(1).Bytes != 0 {
		t.Fatalf("there are %d rows, with %+v", len(trim.Rows), r.changesAfter(0))
	}
	r.run(Command{Step: TrimFeed, Trimming: &trim})
	r.run(Command{Step: SetFeeds, Catalog: &change.Catalog{Generation: 2}})
	if r.reload(); len(r.Histories()) != 0 || len(r.changesAfter(0)) != 0 {
		t.Fatalf("a deleted feed has left %+v", r.History(1))
	}
}

func TestADeletedRangeIsClippedToTheFeed(t *testing.T) {
	r := newNests(t)[0]
	r.declareFeed(cell.Range{Start: "c", End: "m"})
	for i, keys := range []cell.Range{{}, {Start: "a", End: "c"}, {Start: "d", End: "z"}, {Start: "m"}, {Start: "a", End: "e"}} {
		r.commitVersion = uint64(i + 1)
		r.recordRangeDelete(keys)
	}
	r.run(Command{Step: Lift, Version: 9})
	var got []string
	for _, e := range r.changesAfter(0) {
		got = append(got, e.Key+e.End)
	}
	if !slices.Equal(got, []string{"cm", "dm", "ce"}) {
		t.Fatalf("the ranges are %q", got)
	}
}
