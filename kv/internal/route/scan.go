package route

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Scan returns the next page of a range. Every nest lists the keys of which it
// is home, so each is listed once wherever its cell goes meanwhile.
func (r *Router) Scan(ctx context.Context, q cell.Query) (cell.Page, error) {
	start := r.Clock.Mono()
	page, err := r.scan(ctx, q)
	r.Timings.observe(ScanCall, r.Clock.Mono()-start, q.Start, len(page.Items))
	if err != nil {
		r.Counters.Errors.Add(1)
	}
	return page, err
}

var errHomesChanged = errors.New("homes are being handed over between nests")

func (r *Router) scan(ctx context.Context, q cell.Query) (cell.Page, error) {
	q.Limit = min(max(q.Limit, 1), cell.MaxPage)
	t := retrier{router: r}
	for t.next(ctx) {
		nests := r.Cluster.Nests()
		homes := min(len(nests.Open), len(nests.Index))
		part := q
		part.Limit = min(q.Limit, q.Limit/homes*5/4+4)
		requests := make([]msg.Request, len(nests.Open))
		for i, nest := range nests.Open {
			requests[i] = msg.Request{Verb: msg.Scan, Nest: nest, Query: part, Budget: readBytes / 2 / homes}
		}
		answers, err := r.AskAll(ctx, requests)
		if err != nil {
			return cell.Page{}, err
		}
		if page := merge(answers, q.Limit); coverOnce(answers, nests.Openings, q.Start, cmp.Or(page.Next, q.End)) {
			return page, r.complete(ctx, &page, q.KeysOnly)
		}
		t.BackOff(errHomesChanged)
	}
	return cell.Page{}, t.Err()
}

// coverOnce reports whether the nests' pages, which they made at different moments, list each
// key from start up to end once. openings is the count of the list of nests that were asked.
func coverOnce(answers []Answer, openings uint64, start, end string) bool {
	homes := make([]state.Home, len(answers))
	for i, a := range answers {
		if a.Openings > openings {
			return false
		}
		homes[i] = *a.Home
	}
	return state.CoverOnce(homes, start, end)
}

// merge joins the nests' pages, as far as all of them have got.
func merge(answers []Answer, limit int) (page cell.Page) {
	for _, a := range answers {
		if next := a.Page.Next; next != "" && (page.Next == "" || next < page.Next) {
			page.Next = next
		}
	}
	for _, a := range answers {
		for _, item := range a.Page.Items {
			if page.Next == "" || item.Key < page.Next {
				page.Items = append(page.Items, item)
			}
		}
	}
	slices.SortFunc(page.Items, func(a, b cell.Item) int { return strings.Compare(a.Key, b.Key) })
	if len(page.Items) > limit {
		page.Items, page.Next = page.Items[:limit], page.Items[limit].Key
	}
	return page
}

// complete reads the items that their home could not give: those behind a trail
// or a lock, and large ones. It ends the page early if they do not all fit.
func (r *Router) complete(ctx context.Context, page *cell.Page, keysOnly bool) error {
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
	l := r.newLookup(keys, msg.ForUpkeep, false)
	defer l.release()
	for j, i := range at {
		if item := page.Items[i]; item.Status == cell.Elsewhere {
			l.results[j].Nest = item.Nest
		}
	}
	var cells []cell.Cell
	var err error
	if keysOnly {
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
		page.Items, page.Next = page.Items[:at[len(cells)]], keys[len(cells)]
	}
	page.Items = slices.DeleteFunc(page.Items, func(item cell.Item) bool { return item.Version == 0 })
	return nil
}
