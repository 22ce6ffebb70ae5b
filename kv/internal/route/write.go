package route

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A write is one call that applies ops, each on its own: a Put, a Delete, an Add or a
// part of a Batch. Each round fills requests with the pending ops, sends them, and
// collects the answers.
//
// The ops of one key stay in order because they always travel in one request, and so
// meet the same trail, lock or fence.
type write struct {
	retrier
	round   round
	try     once.Try    // Of the latest round.
	ticket  once.Ticket // Numbers a call that is this node's own. Zero for a thin client's.
	ops     []cell.Op
	results []cell.Result // While an op is pending, Nest says where to send it.
	pending []int         // Indexes of the ops that have certainly not been applied yet.
	inDoubt []int         // Those of the ops whose try has had no answer, and is to be settled.

	start  time.Duration
	remote int // Ops that a keeper on another node has answered.

	// For StartWrite. onFirstRound calls notify, and is made once, since that allocates.
	notify       func(front.PendingWrite)
	onFirstRound func()
}

// Write applies each op on its own, and returns a result for each.
func (r *Router) Write(ctx context.Context, ops []cell.Op) []cell.Result {
	results := r.WriteCall(ctx, once.Call{}, ops)
	if front.HasStale(results) {
		front.ResendStale(ctx, r.Life, ops, results, func(ops []cell.Op) []cell.Result { return r.WriteCall(ctx, once.Call{}, ops) })
	}
	return results
}

// WriteCall implements front.Node. The zero call stands for a new one of this node's own.
func (r *Router) WriteCall(ctx context.Context, call once.Call, ops []cell.Op) []cell.Result {
	results := make([]cell.Result, len(ops))
	r.newWrite(call, ops, results).Finish(ctx)
	return results
}

// StartWrite implements front.Node. It is WriteCall for a caller that must not wait: the
// goroutine that brings the first round's last answer calls notify.
func (r *Router) StartWrite(call once.Call, ops []cell.Op, results []cell.Result, timeout time.Duration, notify func(front.PendingWrite)) {
	w := r.newWrite(call, ops, results)
	if r.Life.Err() != nil {
		notify(w)
		return
	}
	w.notify, w.round.onAnswered = notify, w.onFirstRound
	w.fill()
	w.round.setTimeout(timeout)
	w.round.send(r)
}

func (r *Router) newWrite(call once.Call, ops []cell.Op, results []cell.Result) *write {
	w, _ := r.writes.Get().(*write)
	if w == nil {
		w = new(write)
		w.onFirstRound = func() {
			w.collect()
			w.notify(w)
		}
	}
	w.retrier, w.ops, w.results = retrier{router: r}, ops, results
	w.pending = appendIndexes(w.pending[:0], len(ops))
	w.inDoubt = w.inDoubt[:0]
	now := r.Clock.Now()
	w.start, w.remote = now.Mono, 0
	if w.ticket.Call = (once.Call{}); call.IsZero() {
		r.begin(&w.ticket, now.Wall)
		call = w.ticket.Call
	}
	w.try = once.Try{Call: call}
	r.findNests(ops, results)
	return w
}

// findNests sets each result's Nest to where its op is sent first. Hints may change at
// any moment, and the ops of one key must go together, so each key is looked up once.
func (r *Router) findNests(ops []cell.Op, results []cell.Result) {
	switch {
	case len(ops) == 1:
		results[0].Nest = r.Hints.Nest(ops[0].Key)
	case r.Hints.Empty():
		homes := r.Hints.Homes()
		for i := range ops {
			results[i].Nest = homes.Home(ops[i].Key)
		}
	default:
		seen := make(map[string]ident.Nest, len(ops))
		for i := range ops {
			nest, ok := seen[ops[i].Key]
			if !ok {
				nest = r.Hints.Nest(ops[i].Key)
				seen[ops[i].Key] = nest
			}
			results[i].Nest = nest
		}
	}
}

// Done implements front.PendingWrite.
func (w *write) Done() bool { return len(w.pending) == 0 && !w.InDoubt() }

// InDoubt implements front.PendingWrite.
func (w *write) InDoubt() bool { return len(w.inDoubt) > 0 }

// Finish implements front.PendingWrite. It runs rounds until every op has its result.
func (w *write) Finish(ctx context.Context) {
	for !w.Done() && w.next(ctx) {
		w.redirect(ctx, w.pending, w.results, func(i int) string { return w.ops[i].Key })
		w.fill()
		if err := w.round.exchangeWrites(ctx, w.router, sizeOf(w.ops, w.pending)); err != nil {
			w.round.reset()
			w.fail(w.pending, err)
			w.pending = w.pending[:0]
			continue
		}
		w.collect()
	}
	r := w.router
	if !w.Done() {
		w.fail(w.pending, w.Err())
		w.fail(w.inDoubt, r.unknownOutcome(w.Err()))
	}
	if !w.ticket.IsZero() {
		r.numbering.End(&w.ticket)
	}
	took := r.Clock.Mono() - w.start
	r.Counters.countWrites(w.ops, w.results, w.remote, took)
	if len(w.ops) > 0 {
		r.Timings.observe(WriteCall, took, w.ops[0].Key, len(w.ops))
	}
	if len(w.ops) <= maxReusedKeys {
		w.ops, w.results, w.notify = nil, nil, nil
		r.writes.Put(w)
	}
}

// fill makes the next round: a request to settle the ops in doubt, and one to write the pending
// ops, for each nest that has any. Placement counts the writes as this node's demand.
func (w *write) fill() {
	if w.InDoubt() {
		for _, q := range w.round.split(w.inDoubt, w.results) {
			q.Request = settleRequest(q.Nest, w.try, len(w.ops))
		}
	}
	w.pending = slices.DeleteFunc(w.pending, func(i int) bool {
		barred := !w.router.mayTry(&w.try.Call, w.results[i].Nest)
		if barred {
			w.results[i] = cell.Result{Status: cell.StaleCall}
		}
		return barred
	})
	w.try.Round++
	self, nearest := w.router.Cluster.Self(), w.router.Cluster.Nearest()
	for _, q := range w.round.split(w.pending, w.results) {
		q.Verb, q.Command.Step, q.Command.Try, q.Writer, q.NearestMember = msg.Propose, state.Write, w.try, self, nearest
		for j, i := range q.indexes {
			q.Command.Ops = append(q.Command.Ops, w.ops[i])
			q.Command.Ops[j].Place = uint16(i)
		}
	}
}

// collect takes the round's answers. Each op gets its result, or is pending or in doubt.
func (w *write) collect() {
	w.pending, w.inDoubt = w.pending[:0], w.inDoubt[:0]
	homes := w.router.Hints.Homes() // Read once for the round, so that all ops of one key are redirected to the same nest.
	for _, q := range w.round.requests {
		switch settles := q.Command.Step == state.Settle; {
		case q.answer.Outcome != msg.Served:
			w.retryOrFail(q, &q.answer, q.indexes, settles || q.answer.Outcome == msg.InDoubt)
		case settles:
			w.collectSettled(q)
		default:
			w.collectWritten(q, homes)
		}
	}
	w.round.reset()
}

func (w *write) collectWritten(q *request, homes ident.HomeIndex) {
	for j, i := range q.indexes {
		switch res := &q.answer.Results[j]; res.Status {
		case cell.Elsewhere:
			if res.Nest == ident.UnknownNest {
				res.Nest = homes.Home(w.ops[i].Key)
			}
			w.results[i].Nest = w.router.Hints.Learn(w.ops[i].Key, res.Nest)
			w.pending = append(w.pending, i)
		case cell.Retryable: // The key stayed locked.
			w.retryOrFail(q, &q.answer, q.indexes[j:j+1], false)
		case cell.InDoubt: // The op waited for a lock, and then the keeper was deposed.
			w.retryOrFail(q, &Answer{Reply: msg.Reply{Outcome: msg.InDoubt}}, q.indexes[j:j+1], true)
		case cell.StaleCall:
			w.router.numbering.RaiseHorizon(uint64(res.Number))
			w.results[i] = *res
		default:
			w.results[i] = *res
			if q.answer.Conn != nil {
				w.remote++
			}
		}
	}
}

func (w *write) collectSettled(q *request) {
	for j, i := range q.indexes {
		switch res := &q.answer.Results[i]; res.Status {
		case cell.Retryable:
			w.pending = append(w.pending, i)
		case cell.InDoubt:
			w.fail(q.indexes[j:j+1], w.router.unknownOutcome(errForgotten))
		default:
			w.results[i] = *res
		}
	}
}

// retryOrFail decides about ops that an answer has left without a result.
func (w *write) retryOrFail(q *request, a *Answer, indexes []int, inDoubt bool) {
	switch err := w.unserved(&q.Request, a); {
	case err == nil && inDoubt:
		w.inDoubt = append(w.inDoubt, indexes...)
	case err == nil:
		w.pending = append(w.pending, indexes...)
	case inDoubt:
		w.fail(indexes, w.router.unknownOutcome(err))
	default:
		w.fail(indexes, err)
	}
}

func (w *write) fail(indexes []int, err error) {
	failure := cell.Result{Status: cell.Retryable, Err: err}
	if errors.Is(err, fault.ErrUnknownOutcome) {
		failure.Status = cell.InDoubt
	}
	for _, i := range indexes {
		w.results[i] = failure
	}
}
