package state

import (
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// scan returns all that r lists, and checks that no page passes its bounds.
func (r *replica) scan(limit, budget int) (items []cell.Item) {
	r.t.Helper()
	for q := (cell.Query{Limit: limit}); ; {
		page, _, err := r.Scan(r.FetchScan(q, budget), q, budget, r.wall)
		must(r.t, err)
		size := 0
		for _, item := range page.Items[:max(len(page.Items)-1, 0)] {
			size += len(item.Key)
		}
		if len(page.Items) > limit || size > budget {
			r.t.Fatalf("a page has %d items and %d bytes, past %d and %d", len(page.Items), size, limit, budget)
		}
		if items, q.Start = append(items, page.Items...), page.Next; q.Start == "" {
			return items
		}
	}
}

func TestScanListsOnlyItsOwnKeysAndHandsOutNoneInDoubt(t *testing.T) {
	nests := newNests(t)
	r, keys, guest := nests[0], nests[0].keys(5), nests[1].keys(1)[0]
	overdue := put(keys[4], "v")
	overdue.Expires = 1
	r.do(Write, TxnID{}, put(keys[0], "v"), put(keys[1], "v"), put(keys[2], "v"), overdue)
	move(nests, keys[1], 0, 2)
	r.accept(Prepare, attempt(1), put(keys[2], "w"), put(keys[3], "new"))
	nests[1].want(cell.OK, put(guest, "v"))
	move(nests, guest, 1, 0)

	want := []cell.Status{cell.OK, cell.Elsewhere, cell.Locked, cell.Locked, cell.Locked}
	for _, limit := range []int{1, 2, 100} {
		items := r.scan(limit, 1<<20)
		if len(items) != len(keys) {
			t.Fatalf("pages of %d list %+v", limit, items)
		}
		for i, item := range items {
			if item.Key != keys[i] || item.Status != want[i] {
				t.Errorf("item %d is %+v", i, item)
			}
		}
	}
}

func TestScanPagesStayBoundedUnderALargeTransaction(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(600)
	var creations []cell.Op
	for i, key := range keys {
		if i%50 == 7 {
			r.want(cell.OK, put(key, "v"))
		} else {
			creations = append(creations, put(key, "v"))
		}
	}
	r.accept(Prepare, attempt(1), creations...)
	for _, items := range [][]cell.Item{r.scan(20, 1<<20), r.scan(cell.MaxPage, 100)} {
		if !slices.EqualFunc(items, keys, func(item cell.Item, key string) bool { return item.Key == key }) {
			t.Errorf("%d items do not match the %d keys", len(items), len(keys))
		}
	}
}
