package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

var (
	errNewNest = errors.New("a nest has opened that this node has yet to hear of")
	errNotHeld = errors.New("could not hold the range still, because writes or other scans were in the way")
)

// A moment is one attempt to see a range in all nests at once. Each keeper holds the range and
// answers with its first page. When all have answered, all hold: that is the moment.
type moment struct {
	*retrier
	query    cell.Query // Its Snapshot has the attempt's id, and its nests.
	openings uint64     // Counts those nests.

	keepers []ident.Node  // Those that were asked to hold, by the position of their nests.
	answers []Answer      // To the holds, and then to a pin.
	until   clock.Instant // The holds last until then at least.
	failure error         // Ends the call, and not just the attempt.
}

// atOneMoment holds the range of q in every nest, and has conclude say from their first pages how
// the holds end: by msg.Confirm, msg.Pin or msg.Checksum. With lift, a pin raises the counters.
func (r *Router) atOneMoment(ctx context.Context, q cell.Query, lift bool, conclude func(*moment) msg.ReaderStep) (*moment, error) {
	t := &retrier{router: r}
	for attempt := 0; t.next(ctx); attempt++ {
		nests := r.Cluster.Nests()
		m := &moment{retrier: t, query: q, openings: nests.Openings}
		m.query.Snapshot = cell.Snapshot{ID: ident.Random(), Nests: nests.Open}
		if attempt > 0 && !m.awaitTurn(ctx) {
			if m.failure != nil {
				return nil, m.failure
			}
			continue
		}
		// Taking the nests in order gets past other readers, and taking them together is
		// quicker than a lease on a slow network. So the later attempts alternate.
		if m.hold(ctx, attempt > 0 && attempt%2 == 0) && m.end(ctx, conclude(m), lift) {
			return m, nil
		}
		if m.letGo(); m.failure != nil {
			return nil, m.failure
		}
	}
	return nil, t.Err()
}

// isAlone reports whether there is one nest, which needs no hold to be read at one moment.
func (m *moment) isAlone() bool { return len(m.query.Snapshot.Nests) == 1 }

// readerRequests returns a request to each nest of the snapshot of q.
func readerRequests(q cell.Query, step msg.ReaderStep) []msg.Request {
	snapshot := q.Snapshot
	q.Snapshot = cell.Snapshot{}
	requests := make([]msg.Request, len(snapshot.Nests))
	for i, nest := range snapshot.Nests {
		requests[i] = msg.Request{Verb: msg.Snapshot, Nest: nest, Query: q, Quorum: q.Quorum, Reader: msg.Reader{ID: snapshot.ID, Step: step}}
	}
	return requests
}

// pageRequests is readerRequests for a step that gives a page.
func (r *Router) pageRequests(q cell.Query, step msg.ReaderStep) []msg.Request {
	limit, budget := r.pageShare(q.Limit, len(q.Snapshot.Nests))
	q.Limit = limit
	requests := readerRequests(q, step)
	for i := range requests {
		requests[i].Budget = budget
	}
	return requests
}

// served reports whether all requests were served, by nests that know of no newer one.
func (m *moment) served(requests []msg.Request, answers []Answer) bool {
	for i := range answers {
		switch a := &answers[i]; {
		case a.Outcome == msg.Busy:
			m.BackOff(fmt.Errorf("nest %d %w", requests[i].Nest, errNotHeld))
		case a.Outcome != msg.Served:
			m.failure = m.unserved(&requests[i], a)
		case a.Openings > m.openings:
			m.BackOff(errNewNest)
		default:
			continue
		}
		return false
	}
	return true
}

// awaitTurn reports whether every keeper answers. Until they do, holding the others would only
// stall their writers.
func (m *moment) awaitTurn(ctx context.Context) bool {
	if m.isAlone() {
		return true
	}
	requests := readerRequests(m.query, msg.AwaitTurn)
	return m.served(requests, m.router.Exchange(ctx, requests, true))
}

// hold has all nests hold the range, and reports whether they do.
func (m *moment) hold(ctx context.Context, inOrder bool) bool {
	r, step, stride := m.router, msg.Hold, len(m.query.Snapshot.Nests)
	if m.isAlone() {
		requests := r.pageRequests(m.query, msg.ReadAlone)
		m.answers = r.Exchange(ctx, requests, true)
		return m.served(requests, m.answers)
	}
	for _, nest := range m.query.Snapshot.Nests {
		if keeper := r.Cluster.Keeper(nest); keeper != r.Cluster.Self() && r.Cluster.Conn(keeper) == nil {
			return m.served([]msg.Request{{Nest: nest}}, []Answer{{Reply: msg.Reply{Outcome: msg.NotKeeper}}})
		}
	}
	if inOrder {
		step, stride = msg.HoldInTurn, 1
	}
	m.until = r.Clock.Now().Add(time.Hour)
	for requests := r.pageRequests(m.query, step); len(requests) > 0; requests = requests[stride:] {
		if !m.holdSome(ctx, requests[:stride]) {
			return false
		}
	}
	return true
}

func (m *moment) holdSome(ctx context.Context, requests []msg.Request) bool {
	var rd round
	for i := range requests {
		rd.add(requests[i].Nest).Request = requests[i]
	}
	asked, first := m.router.Clock.Now(), len(m.answers)
	rd.exchange(ctx, m.router, true)
	for _, q := range rd.requests {
		m.keepers, m.answers = append(m.keepers, q.keeper), append(m.answers, q.answer)
		if held := q.answer.Held; held != nil {
			end := asked.Add(held.For)
			m.until = clock.Instant{Mono: min(m.until.Mono, end.Mono), Wall: min(m.until.Wall, end.Wall)}
		}
	}
	return m.served(requests, m.answers[first:])
}

// end ends the holds, and reports whether they all overlapped. The reader's clock may show that.
// Otherwise each keeper must say that it still holds, after all have answered.
func (m *moment) end(ctx context.Context, step msg.ReaderStep, lift bool) bool {
	if step == msg.Confirm && (m.isAlone() || !m.query.Quorum && m.router.Clock.Now().Until(m.until) > 0) {
		m.letGo()
		return true
	}
	var highest uint64
	for i := range m.answers {
		if held := m.answers[i].Held; lift && held != nil {
			highest = max(highest, held.Meta.Counter)
		}
	}
	requests := readerRequests(m.query, step)
	for i := range requests {
		requests[i].Reader.Alone, requests[i].Reader.Lift = m.isAlone(), highest
	}
	if m.isAlone() {
		m.keepers = []ident.Node{m.router.Cluster.Keeper(requests[0].Nest)}
	}
	m.answers = m.router.Exchange(ctx, requests, true)
	return m.served(requests, m.answers)
}

// letGo ends the holds and any pins, and does not wait. If a keeper misses that, they lapse.
func (m *moment) letGo() {
	if len(m.keepers) == 0 {
		return
	}
	r, requests := m.router, readerRequests(m.query, msg.ReleaseSnapshot)
	for i, keeper := range m.keepers {
		r.releasingHolds.Add(1)
		r.Send(keeper, &requests[i], func(Answer) { r.releasingHolds.Add(-1) })
	}
}

// LettingGo reports whether a keeper has yet to hear that a hold of this node's is over.
func (r *Router) LettingGo() bool { return r.releasingHolds.Load() > 0 }
