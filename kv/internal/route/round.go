package route

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A request is one message to a keeper, and then its answer.
type request struct {
	msg.Request
	answer  Answer
	indexes []int // Which of the call's keys it carries.
	keeper  ident.Node

	round *round
	// Whoever sets answered writes answer: the keeper's reply, or the caller when it
	// stops waiting.
	answered atomic.Bool
	// abandoned says that the caller stopped waiting. The keeper may still use the
	// request, so it is never used again.
	abandoned bool
	onAnswer  func(Answer) // Calls setAnswer. It is made once, since that allocates.
}

// setAnswer reports whether a is the request's first answer. Later ones are dropped.
func (q *request) setAnswer(a Answer) bool {
	first := q.answered.CompareAndSwap(false, true)
	if first {
		q.answer = a
		q.round.countDown()
	}
	return first
}

// A round is the requests that a call sends together, one to each nest.
type round struct {
	requests []*request
	spare    []*request // From earlier rounds, for add.

	unanswered atomic.Int32
	// The last answer calls onAnswered if that is set, and otherwise signals answered.
	onAnswered func()
	answered   chan struct{}
}

// add returns an empty request for a nest, as part of the round.
func (rd *round) add(nest ident.Nest) *request {
	var q *request
	if last := len(rd.spare) - 1; last >= 0 {
		q, rd.spare = rd.spare[last], rd.spare[:last]
	} else {
		q = rd.newRequest()
	}
	q.Nest = nest
	rd.requests = append(rd.requests, q)
	return q
}

func (rd *round) newRequest() *request {
	q := &request{round: rd}
	q.onAnswer = func(a Answer) { q.setAnswer(a) }
	return q
}

// split adds a request for each nest that a pending key is to be sent to, and returns those
// requests. The keys are indexes into results, whose Nest says where.
func (rd *round) split(pending []int, results []cell.Result) []*request {
	first := len(rd.requests)
	var byNest [64]*request // Nests with higher numbers are searched for.
	for _, i := range pending {
		nest := results[i].Nest
		var q *request
		if int(nest) < len(byNest) {
			q = byNest[nest]
		} else if at := slices.IndexFunc(rd.requests[first:], func(q *request) bool { return q.Nest == nest }); at >= 0 {
			q = rd.requests[first+at]
		}
		if q == nil {
			q = rd.add(nest)
			if int(nest) < len(byNest) {
				byNest[nest] = q
			}
		}
		q.indexes = append(q.indexes, i)
	}
	return rd.requests[first:]
}

// reset empties a round that has been answered, and keeps its memory for the next.
func (rd *round) reset() {
	for _, q := range rd.requests {
		if q.abandoned {
			continue
		}
		clear(q.Wants)
		clear(q.Command.Ops)
		wants, ops := q.Wants[:0], q.Command.Ops[:0]
		*q = request{round: rd, onAnswer: q.onAnswer, indexes: q.indexes[:0]}
		q.Wants, q.Command.Ops = wants, ops
		rd.spare = append(rd.spare, q)
	}
	clear(rd.requests)
	rd.requests, rd.onAnswered = rd.requests[:0], nil
}

func (rd *round) countDown() {
	switch {
	case rd.unanswered.Add(-1) > 0:
	case rd.onAnswered != nil:
		rd.onAnswered()
	default:
		rd.answered <- struct{}{}
	}
}

// send sends each request once, and does not wait.
func (rd *round) send(r *Router) {
	// The sender counts as one more, so that the round cannot end during the loop.
	rd.unanswered.Store(int32(len(rd.requests)) + 1)
	for _, q := range rd.requests {
		q.keeper = r.Cluster.Keeper(q.Nest)
		r.Send(q.keeper, &q.Request, q.onAnswer)
	}
	rd.countDown()
}

// exchange sends each request once, and waits for the answers. When ctx or the node
// ends, those that are missing are InDoubt. With leaveDeposed, so is the answer of a
// keeper that has been replaced.
func (rd *round) exchange(ctx context.Context, r *Router, leaveDeposed bool) {
	var changed <-chan struct{}
	if leaveDeposed {
		changed = r.Cluster.Changed()
	}
	if rd.answered == nil {
		rd.answered = make(chan struct{}, 1)
	}
	rd.send(r)
	for rd.unanswered.Load() > 0 {
		select {
		case <-rd.answered:
			return
		case <-changed:
			changed = r.Cluster.Changed()
			rd.abandon(nil, func(q *request) bool { return r.Cluster.Keeper(q.Nest) != q.keeper })
			continue
		case <-ctx.Done():
			rd.abandon(ctx.Err(), everyRequest)
		case <-r.Life.Done():
			rd.abandon(context.Cause(r.Life), everyRequest)
		}
		break
	}
	<-rd.answered
}

func everyRequest(*request) bool { return true }

func (rd *round) abandon(cause error, which func(*request) bool) {
	for _, q := range rd.requests {
		if which(q) && q.setAnswer(Answer{Reply: msg.Reply{Outcome: msg.InDoubt, Err: cause}}) {
			q.abandoned = true
		}
	}
}

// Exchange sends each request once, all in parallel, and returns their answers. With
// leaveDeposed, it stops waiting for a keeper that has been replaced.
func (r *Router) Exchange(ctx context.Context, requests []msg.Request, leaveDeposed bool) []Answer {
	rd := new(round)
	for i := range requests {
		rd.add(requests[i].Nest).Request = requests[i]
	}
	rd.exchange(ctx, r, leaveDeposed)
	answers := make([]Answer, len(requests))
	for i, q := range rd.requests {
		answers[i] = q.answer
	}
	return answers
}

// maxReusedKeys is the largest call whose memory is kept for another.
const maxReusedKeys = 256

// appendIndexes appends 0 to n-1.
func appendIndexes(to []int, n int) []int {
	for i := range n {
		to = append(to, i)
	}
	return to
}
