package route

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// An Errand is one request on its way, and then its answer.
type Errand struct {
	msg.Request
	Answer Answer

	at     []int // The places in the call of the keys that it carries.
	keeper ident.Node
	wave   *wave
	// Whoever sets settled writes Answer: the sender's callback, or the caller
	// when it stops waiting.
	settled   atomic.Bool
	abandoned bool
	onAnswer  func(Answer) // settle, kept so that it is made once.
	room      [4]int       // For at.
}

// A wave is errands that are sent together. Their caller wakes once, for the last.
type wave struct {
	left atomic.Int32
	done chan struct{}
}

func (e *Errand) settle(a Answer) {
	if e.settled.CompareAndSwap(false, true) {
		e.Answer = a
		if w := e.wave; w.left.Add(-1) == 0 {
			close(w.done)
		}
	}
}

// Exchange sends each errand once, all in parallel, and waits for their answers.
// If they are harmless to repeat, it stops waiting for a keeper that has been
// replaced. An errand cannot be used again.
func (r *Router) Exchange(ctx context.Context, errands []*Errand, repeatable bool) {
	var changed <-chan struct{}
	if repeatable {
		changed = r.Cluster.Changed()
	}
	w := &wave{done: make(chan struct{})}
	w.left.Store(int32(len(errands)))
	for _, e := range errands {
		if e.onAnswer == nil {
			e.onAnswer = e.settle
		}
		e.keeper, e.wave = r.Cluster.Keeper(e.Nest), w
		r.Send(e.keeper, &e.Request, e.onAnswer)
	}
	abandon := func(err error, all bool) {
		for _, e := range errands {
			if all || r.Cluster.Keeper(e.Nest) != e.keeper {
				e.abandoned = true
				e.settle(Answer{Reply: msg.Reply{Outcome: msg.InDoubt, Err: err}})
			}
		}
		if all {
			<-w.done
		}
	}
	for w.left.Load() > 0 {
		select {
		case <-w.done:
		case <-changed:
			changed = r.Cluster.Changed()
			abandon(nil, false)
		case <-ctx.Done():
			abandon(ctx.Err(), true)
		case <-r.Life.Done():
			abandon(context.Cause(r.Life), true)
		}
	}
}

// split sorts the pending places of a call into one errand for each nest, and
// appends them to errands.
func (r *Router) split(errands []*Errand, pending []int, nestOf func(i int) ident.Nest) []*Errand {
	// The first nests are found by number, and any beyond them by search.
	var first [64]*Errand
	for _, i := range pending {
		nest := nestOf(i)
		var e *Errand
		if int(nest) < len(first) {
			e = first[nest]
		} else if at := slices.IndexFunc(errands, func(e *Errand) bool { return e.Nest == nest }); at >= 0 {
			e = errands[at]
		}
		if e == nil {
			if e, _ = r.spare.Get().(*Errand); e == nil {
				e = new(Errand)
			}
			e.Nest, e.at = nest, e.room[:0]
			if errands = append(errands, e); int(nest) < len(first) {
				first[nest] = e
			}
		}
		e.at = append(e.at, i)
	}
	return errands
}

// recycle keeps for another call the errands that nothing refers to any more. A
// keeper has done with a request once it has answered.
func (t *tries) recycle(errands []*Errand) {
	for _, e := range errands {
		if !e.abandoned && e != t.last {
			*e = Errand{onAnswer: e.onAnswer}
			t.router.spare.Put(e)
		}
	}
}
