// Package route takes a call to the keepers of its keys, and follows trails,
// elections and back-pressure until it has an answer. It sends a write again only
// after a reply that proves that it was not applied.
//
// It may import ants, cell, clock, cluster, codec, fault, holder, hot, ident,
// msg, retry, state and wire.
package route

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/lease/holder"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// A Router is safe for concurrent use once its fields are set.
type Router struct {
	Life    context.Context // Calls end with it.
	Cluster *cluster.Cluster
	Clock   *clock.Clock
	Ants    *ants.Ants
	Holder  *holder.Holder
	Kept    *hot.Table
	Hints   *Hints
	Buffers *msg.Buffers
	// Local serves a request for a nest that this node keeps.
	Local func(q *msg.Request, reply func(msg.Reply))

	Counters Counters

	resends pacer
	spare   sync.Pool // Of *Errand.
	shots   sync.Pool // Of *shot.
}

// An Answer is a reply, and the connection that brought it, if any did. A
// request that could not be sent has the verdict NotKeeper, and one whose reply
// did not come has InDoubt; Err then says why.
type Answer struct {
	msg.Reply
	Conn *wire.Conn
}

var (
	errNoKeeper = errors.New("has no keeper that can be reached; are most of its members up?")
	errBusy     = errors.New("has more writes than it can take")
	errLocked   = errors.New("has the key locked for a transaction or a move")
	errDeposed  = errors.New("lost its keeper")
)

// why explains an answer that leaves its request undone.
func (a *Answer) why(nest ident.Nest) error {
	cause := errLocked
	switch {
	case a.Err != nil:
		return fmt.Errorf("nest %d: %w", nest, a.Err)
	case a.Outcome == msg.NotKeeper:
		cause = errNoKeeper
	case a.Outcome == msg.Busy:
		cause = errBusy
	case a.Outcome == msg.InDoubt:
		cause = errDeposed
	}
	return fmt.Errorf("nest %d %w", nest, cause)
}

// Send sends q once, to keeper, and calls done once, maybe under a nest's lock
// or on a connection's reader. Grants that ride on the reply are installed by
// that reader, whether or not anyone still waits.
func (r *Router) Send(keeper ident.Node, q *msg.Request, done func(Answer)) {
	if keeper == r.Cluster.Self() {
		r.Local(q, func(reply msg.Reply) { done(Answer{Reply: reply}) })
		return
	}
	conn := r.Cluster.Conn(keeper)
	if conn == nil {
		done(Answer{Reply: msg.Reply{Outcome: msg.NotKeeper}})
		return
	}
	if q.Verb == msg.Propose && q.Command.Step == state.Write && conn.Congested() && q.Command.Size() >= largeWrite {
		// It waits with its caller, where it takes no memory and is in no doubt.
		done(Answer{Reply: msg.Reply{Outcome: msg.Busy}})
		return
	}
	var asked clock.Instant
	switch {
	case q.Verb == msg.Read || q.Verb == msg.Renew:
		asked = r.Clock.Now()
	case q.Verb == msg.Propose && q.Writer == r.Cluster.Self():
		q.Yielded = r.Holder.Yield(q.Nest, q.Command.Ops)
		r.Ants.Events(len(q.Command.Ops))
	}
	w := r.Buffers.Get()
	q.Write(w)
	err := conn.Go(msg.KindRequest, w.B, func(body []byte, err error) {
		a := Answer{Conn: conn}
		if err == nil {
			reader := codec.Reader{B: body}
			if a.Read(&reader); !a.Fits(q) {
				reader.Fail()
			}
			if err = reader.Done(); err != nil {
				_ = conn.Close() // It may have held a grant.
			}
		}
		if err != nil {
			a.Reply = msg.Reply{Outcome: msg.InDoubt, Err: err}
		} else if q.Verb == msg.Read || q.Verb == msg.Renew {
			r.Holder.Receive(msg.Remote{Conn: conn, Buffers: r.Buffers}, asked, q, &a.Reply)
		}
		done(a)
	})
	r.Buffers.Put(w)
	if err != nil {
		done(Answer{Reply: msg.Reply{Outcome: msg.NotKeeper, Err: err}})
	}
}

// AskAll has every request served, trying each as often as it takes. They must
// be harmless to repeat.
func (r *Router) AskAll(ctx context.Context, requests []msg.Request) ([]Answer, error) {
	answers := make([]Answer, len(requests))
	pending := count(len(requests))
	for t := r.begin(ctx); len(pending) > 0; {
		if err := t.next(); err != nil {
			return nil, err
		}
		errands := make([]*Errand, len(pending))
		for j, i := range pending {
			errands[j] = &Errand{Request: requests[i], at: pending[j : j+1]}
		}
		r.Exchange(ctx, errands, true)
		pending = nil
		for _, e := range errands {
			switch e.Answer.Outcome {
			case msg.Served:
				answers[e.at[0]] = e.Answer
			case msg.Rejected:
				return nil, e.Answer.Err
			default:
				pending = append(pending, e.at[0])
				t.stall(e)
			}
		}
	}
	return answers, nil
}

func count(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// tries paces the waves of one call.
type tries struct {
	router  *Router
	ctx     context.Context
	backoff retry.Backoff
	waves   int
	stalled bool    // The last wave met something that takes time to pass.
	last    *Errand // The latest errand that did.
	bounced int     // Bytes of the last wave that busy keepers sent back.
}

// freeHops is how many waves follow trails with no wait between them.
const freeHops = 6

func (r *Router) begin(ctx context.Context) tries { return tries{router: r, ctx: ctx} }

func (t *tries) stall(e *Errand) {
	t.stalled, t.last = true, e
	if e.Answer.Outcome == msg.Busy && e.Answer.Conn != nil {
		t.bounced += e.Command.Size()
	}
}

// next returns when the next wave may go, or says why the call is unavailable.
func (t *tries) next() error {
	life := t.router.Life
	err := retry.Ended(t.ctx, life)
	if t.waves++; err == nil && (t.stalled || t.waves > freeHops) {
		t.router.resends.wait(t.ctx, life, t.bounced)
		t.stalled, t.bounced = false, 0
		err = t.backoff.Wait(t.ctx, life, t.router.Cluster.Changed())
	}
	switch {
	case err == nil:
		return nil
	case life.Err() != nil:
		return context.Cause(life)
	case t.last != nil && !errors.Is(t.last.Answer.Err, err):
		err = fmt.Errorf("%w (%w)", t.last.Answer.why(t.last.Nest), err)
	}
	return fault.Unavailable(err)
}
