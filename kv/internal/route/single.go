package route

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A shot is the first try of a write of one small op. Most writes are that, and
// need no second, so it is spared the lists and waves of [Router.Write].
type shot struct {
	router  *Router
	request msg.Request
	op      [1]cell.Op
	start   time.Duration
	remote  bool

	// The result goes to done, or else to the channel, which has room for it.
	done   func(cell.Result)
	result chan cell.Result
	// Both lead to land, and are kept so that they are made once.
	onAnswer func(Answer)
	onReply  func(msg.Reply)
}

func (r *Router) newShot() *shot {
	s, _ := r.shots.Get().(*shot)
	if s == nil {
		s = &shot{router: r, result: make(chan cell.Result, 1)}
		s.onAnswer = func(a Answer) { s.land(&a) }
		s.onReply = func(reply msg.Reply) { s.land(&Answer{Reply: reply}) }
	}
	return s
}

func (s *shot) recycle() {
	s.op[0], s.request.Yielded, s.done = cell.Op{}, nil, nil
	s.router.shots.Put(s)
}

func (s *shot) fire(op *cell.Op) {
	r, q := s.router, &s.request
	s.op[0], s.start = *op, r.Clock.Mono()
	q.Verb, q.Nest, q.Writer, q.Member = msg.Propose, r.Hints.Nest(op.Key), r.Cluster.Self(), r.Cluster.Nearest()
	q.Command.Step, q.Command.Ops = state.Write, s.op[:]
	keeper := r.Cluster.Keeper(q.Nest)
	if s.remote = keeper != q.Writer; s.remote {
		r.Send(keeper, q, s.onAnswer)
	} else {
		r.Local(q, s.onReply)
	}
}

func (s *shot) land(a *Answer) {
	r, res := s.router, cell.Result{Status: cell.Again}
	switch a.Outcome {
	case msg.Served:
		res = a.Results[0]
	case msg.InDoubt:
		res.Status = cell.Unknown
	}
	switch res.Status {
	case cell.Elsewhere:
		r.Hints.Learn(s.op[0].Key, res.Nest)
		res = cell.Result{Status: cell.Again}
	case cell.Unknown:
		a.Outcome, a.Err = msg.InDoubt, cmp.Or(a.Err, context.Cause(r.Life))
		res.Err = r.unknown(a.why(s.request.Nest))
	}
	done := s.done
	if done == nil {
		s.result <- res
		return
	}
	s.count(res.Status)
	s.recycle()
	done(res)
}

// count counts the write, unless that is left to its next try.
func (s *shot) count(status cell.Status) {
	r := s.router
	switch {
	case status == cell.Again:
		return
	case status == cell.Unknown:
		r.Counters.Errors.Add(1)
	case s.remote:
		r.Counters.RemoteWrites.Add(1)
	}
	r.Counters.Writes.Add(1)
	r.Counters.WriteTime.Add(int64(r.Clock.Mono() - s.start))
}

// TryWrite sends op once, and calls done once, as [Router.Send] does. A result of
// Again means that it was not applied, and that [Router.Write] should take over.
func (r *Router) TryWrite(op *cell.Op, done func(cell.Result)) {
	if op.Size() >= largeWrite || r.Life.Err() != nil {
		done(cell.Result{Status: cell.Again})
		return
	}
	s := r.newShot()
	s.done = done
	s.fire(op)
}

// WriteOne is [Router.Write] for one op.
func (r *Router) WriteOne(ctx context.Context, op cell.Op) cell.Result {
	if op.Size() < largeWrite && retry.Ended(ctx, r.Life) == nil {
		s := r.newShot()
		s.fire(&op)
		res, landed := s.await(ctx)
		if s.count(res.Status); landed {
			s.recycle()
		}
		if res.Status != cell.Again {
			return res
		}
	}
	return r.Write(ctx, []cell.Op{op})[0]
}

// await reports false if it gave up on the answer, which may yet come.
func (s *shot) await(ctx context.Context) (res cell.Result, landed bool) {
	var cause error
	select {
	case res = <-s.result:
		return res, true
	case <-ctx.Done():
		cause = ctx.Err()
	case <-s.router.Life.Done():
		cause = context.Cause(s.router.Life)
	}
	select {
	case res = <-s.result:
		return res, true
	default:
		return cell.Result{Status: cell.Unknown, Err: s.router.unknown(fmt.Errorf("nest %d: %w", s.request.Nest, cause))}, false
	}
}
