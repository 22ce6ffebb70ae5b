package route

import (
	"context"
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A Pinned is a snapshot that has not been read yet. Read it with [front.Pages], or else keep it
// and end it with [front.KeepSnapshot].
type Pinned struct {
	cell.Snapshot
	// Metas has the counter and the counts of each of the snapshot's nests, as it was pinned.
	Metas []state.Meta
	// Counter is at least every version that a key of the range had been given.
	Counter uint64
}

// Pin takes a snapshot of keys. With lift, it is also a cut in versions: every later change of
// one of the keys has a version above Counter.
func (r *Router) Pin(ctx context.Context, keys cell.Range, lift bool) (p Pinned, err error) {
	m, err := r.atOneMoment(ctx, cell.Query{Range: keys}, lift, func(m *moment) msg.ReaderStep {
		p.Counter = 0
		for _, a := range m.answers {
			if a.Held != nil {
				p.Counter = max(p.Counter, a.Held.Meta.Counter)
			}
		}
		return msg.Pin
	})
	if err != nil {
		return Pinned{}, err
	}
	p.Snapshot = m.query.Snapshot
	for _, a := range m.answers {
		p.Metas = append(p.Metas, a.Held.Meta)
	}
	if m.isAlone() {
		p.Counter = p.Metas[0].Counter
	}
	return p, nil
}

// Checksum has every replica of every nest set a view aside, under the snapshot's id. Together the
// views show the cluster at one moment.
func (r *Router) Checksum(ctx context.Context) (cell.Snapshot, error) {
	m, err := r.atOneMoment(ctx, cell.Query{}, false, func(*moment) msg.ReaderStep { return msg.Checksum })
	if err != nil {
		return cell.Snapshot{}, err
	}
	return m.query.Snapshot, nil
}

func isWithheld(item cell.Item) bool { return item.Status == cell.Withheld }

// firstPage takes a snapshot, and pins it only if the first page is not all that the reader wants.
func (r *Router) firstPage(ctx context.Context, q cell.Query) (page cell.Page, err error) {
	var enough bool
	m, err := r.atOneMoment(ctx, q, false, func(m *moment) msg.ReaderStep {
		page = merge(m.answers, &q)
		enough = page.Next == "" || q.Last && len(page.Items) == q.Limit
		if enough = enough && !slices.ContainsFunc(page.Items, isWithheld); enough {
			return msg.Confirm
		}
		return msg.Pin
	})
	if err != nil {
		return cell.Page{}, err
	}
	if enough {
		page.Next = ""
		return page, nil
	}
	if q.Snapshot, q.Quorum = m.query.Snapshot, false; m.isAlone() {
		page, err = r.pinnedPage(ctx, q) // With no hold, the nest may have changed before the pin.
	} else {
		err = r.readWithheld(ctx, &page, q)
	}
	if err != nil {
		m.letGo()
		return cell.Page{}, err
	}
	page.Snapshot = q.Snapshot
	return page, nil
}

func (r *Router) pinnedPage(ctx context.Context, q cell.Query) (cell.Page, error) {
	q.Quorum = false // No keeper can give a pinned page that is out of date.
	step := msg.ReadPage
	if q.Step == cell.ScanPinned {
		step = msg.ReadPinned
	}
	answers, err := r.AskAll(ctx, r.pageRequests(q, step))
	if err != nil {
		return cell.Page{}, err
	}
	page := merge(answers, &q)
	return page, r.readWithheld(ctx, &page, q)
}

// readWithheld reads the large values of a page from the pins. It ends the page early if they do
// not all fit.
func (r *Router) readWithheld(ctx context.Context, page *cell.Page, q cell.Query) error {
	var requests []msg.Request
	var at []int
	room := int64(readBytes)
	for i, item := range page.Items {
		if !isWithheld(item) {
			continue
		}
		if room -= item.Number; room < 0 && len(at) > 0 {
			page.Truncate(&q, i)
			break
		}
		one := cell.Query{Range: cell.Range{Start: item.Key, End: cell.After(item.Key)}, Limit: 1}
		reader := msg.Reader{ID: q.Snapshot.ID, Step: msg.ReadPinned}
		requests = append(requests, msg.Request{Verb: msg.Snapshot, Nest: item.Nest, Reader: reader, Query: one, Budget: cell.MaxValue})
		at = append(at, i)
	}
	answers, err := r.AskAll(ctx, requests)
	for j, a := range answers {
		if len(a.Page.Items) != 1 {
			return fmt.Errorf("%w: nest %d has lost key %q", fault.ErrCorrupt, requests[j].Nest, requests[j].Query.Start)
		}
		page.Items[at[j]] = a.Page.Items[0]
	}
	return err
}

// count takes a snapshot, and has each keeper count its keys in it.
func (r *Router) count(ctx context.Context, q cell.Query) (n int, err error) {
	q.KeysOnly = true
	var enough bool
	m, err := r.atOneMoment(ctx, q, false, func(m *moment) msg.ReaderStep {
		n = sumCounts(m.answers)
		if enough = !slices.ContainsFunc(m.answers, func(a Answer) bool { return a.Page.Next != "" }); enough {
			return msg.Confirm
		}
		return msg.Pin
	})
	switch {
	case err != nil:
		return 0, err
	case enough:
		return n, nil
	}
	defer front.KeepSnapshot(ctx, r, m.query.Snapshot)()
	return r.CountPinned(ctx, m.query)
}

// CountPinned counts the keys of q in its snapshot. For the range of all keys, each keeper
// compares what it finds with its nest's own counts, and gives way to another replica if they differ.
func (r *Router) CountPinned(ctx context.Context, q cell.Query) (int, error) {
	q.Step, q.Limit, q.KeysOnly = cell.ScanCount, 1, true
	answers, err := r.AskAll(ctx, r.pageRequests(q, msg.ReadPinned))
	return sumCounts(answers), err
}

func sumCounts(answers []Answer) (n int) {
	for i := range answers {
		n += answers[i].Page.Count
	}
	return n
}
