package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Scan implements front.Service.
func (r *Router) Scan(ctx context.Context, q cell.Query) (page cell.Page, err error) {
	start := r.Clock.Mono()
	if most := cmp.Or(r.PageRows, cell.MaxPage); q.Limit > most {
		q.Limit, q.Last = most, false
	}
	q.Limit = max(q.Limit, 1)
	switch {
	case q.Step == cell.ScanLive:
		page, err = r.livePage(ctx, q)
	case q.Step == cell.ScanFirst:
		page, err = r.firstPage(ctx, q)
	case q.Step == cell.ScanPin:
		var pinned Pinned
		pinned, err = r.Pin(ctx, q.Range, false)
		page.Snapshot = pinned.Snapshot
	case q.Step == cell.ScanCount:
		page.Count, err = r.count(ctx, q)
	case q.Snapshot.ID == 0 || len(q.Snapshot.Nests) == 0:
		err = fmt.Errorf("%w: the request names no snapshot", fault.ErrInvalid)
	case q.Step == cell.ScanNext || q.Step == cell.ScanPinned:
		page, err = r.pinnedPage(ctx, q)
	case q.Step == cell.ScanRenew:
		r.Exchange(ctx, readerRequests(q, msg.RenewPin), true)
		return page, nil
	default:
		r.Exchange(ctx, readerRequests(q, msg.ReleaseSnapshot), true)
		return page, nil
	}
	r.Timings.observe(ScanCall, r.Clock.Mono()-start, q.Start, len(page.Items)+page.Count)
	if err != nil {
		r.Counters.Errors.Add(1)
	}
	return page, err
}

// pageShare returns the items and bytes that each of so many nests contributes to a page. The
// margin makes it rare that the nests' pages together are too short.
func (r *Router) pageShare(limit, nests int) (items, budget int) {
	homes := max(1, min(nests, len(r.Cluster.Nests().Index)))
	even := limit / homes
	return min(limit, even+4*int(math.Sqrt(float64(even)))+4), readBytes / 2 / homes
}

var errHomesChanged = errors.New("homes are being handed over between nests")

// livePage lists a page with no hold. Every nest lists the keys of which it is home, so each is
// listed once wherever its cell goes meanwhile.
func (r *Router) livePage(ctx context.Context, q cell.Query) (cell.Page, error) {
	t := retrier{router: r}
	for t.next(ctx) {
		nests := r.Cluster.Nests()
		limit, budget := r.pageShare(q.Limit, len(nests.Open))
		part := q
		part.Limit = limit
		requests := make([]msg.Request, len(nests.Open))
		for i, nest := range nests.Open {
			requests[i] = msg.Request{Verb: msg.Scan, Nest: nest, Query: part, Budget: budget}
		}
		answers, err := r.AskAll(ctx, requests)
		if err != nil {
			return cell.Page{}, err
		}
		if page := merge(answers, &q); coverOnce(answers, nests.Openings, q.Upto(page.Next)) {
			return page, r.complete(ctx, &page, &q)
		}
		t.BackOff(errHomesChanged)
	}
	return cell.Page{}, t.Err()
}

// coverOnce reports whether the nests' pages, which they made at different moments, list each
// of keys once. openings is the count of the list of nests that were asked.
func coverOnce(answers []Answer, openings uint64, keys cell.Range) bool {
	homes := make([]state.Home, len(answers))
	for i, a := range answers {
		if a.Openings > openings {
			return false
		}
		homes[i] = *a.Home
	}
	return state.CoverOnce(homes, keys.Start, keys.End)
}

// merge joins the nests' pages, as far as all of them have got.
func merge(answers []Answer, q *cell.Query) (page cell.Page) {
	var room [16][]cell.Item
	lists, total := room[:0], 0
	for i := range answers {
		page.Next = q.Nearer(page.Next, answers[i].Page.Next)
	}
	keys := q.Upto(page.Next)
	for i := range answers {
		items := answers[i].Page.Items
		if n := sort.Search(len(items), func(i int) bool { return !keys.Contains(items[i].Key) }); n > 0 {
			lists, total = append(lists, items[:n]), total+n
		}
	}
	if len(lists) == 1 {
		page.Items = lists[0]
	} else {
		page.Items = interleave(lists, q, min(total, q.Limit+1))
	}
	if len(page.Items) > q.Limit {
		page.Truncate(q, q.Limit)
	}
	return page
}

// interleave returns the first n items of some lists, none of which is empty.
func interleave(lists [][]cell.Item, q *cell.Query, n int) []cell.Item {
	items := make([]cell.Item, n)
	for i := range items {
		first := 0
		for j := 1; j < len(lists); j++ {
			if q.Compare(lists[j][0].Key, lists[first][0].Key) < 0 {
				first = j
			}
		}
		if items[i], lists[first] = lists[first][0], lists[first][1:]; len(lists[first]) == 0 {
			lists = slices.Delete(lists, first, first+1)
		}
	}
	return items
}

// complete reads the items that their home could not give: those behind a trail
// or a lock, and large ones. It ends the page early if they do not all fit.
func (r *Router) complete(ctx context.Context, page *cell.Page, q *cell.Query) error {
	var keys []string
	var at []int
	for i, item := range page.Items {
		if item.Status != cell.OK {
			keys, at = append(keys, item.Key), append(at, i)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	l := r.newLookup(keys, msg.ForInternalUse, false)
	defer l.release()
	for j, i := range at {
		if item := page.Items[i]; item.Status == cell.Elsewhere {
			l.results[j].Nest = item.Nest
		}
	}
	var cells []cell.Cell
	var err error
	if q.KeysOnly {
		err = l.readVersions(ctx)
		for _, res := range l.results {
			cells = append(cells, cell.Cell{Version: res.Version, Expires: res.Expires})
		}
	} else {
		cells, err = l.readCells(ctx)
	}
	if err != nil {
		return err
	}
	for j, c := range cells {
		page.Items[at[j]].Result = cell.Result{Cell: c}
	}
	if len(cells) < len(keys) {
		page.Truncate(q, at[len(cells)])
	}
	page.Items = slices.DeleteFunc(page.Items, func(item cell.Item) bool { return item.Version == 0 })
	return nil
}
