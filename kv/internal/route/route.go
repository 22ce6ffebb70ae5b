// Package route takes a call to the keepers of its keys, and follows trails,
// elections and back-pressure until it has an answer.
//
// A call is made of rounds. A round sends one request to each nest that has some of
// the call's keys, and waits for all the answers (round.go). What is left undone goes
// into the next round. A write is sent again only after an answer that proves that it
// was not applied; if no answer comes, its nest is asked for one (settle.go).
package route

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/lease/holder"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// A Router is safe for concurrent use once its fields are set.
type Router struct {
	Life        context.Context // Calls end with it.
	Cluster     *cluster.Cluster
	Clock       *clock.Clock
	Ants        *ants.Ants
	Holder      *holder.Holder
	KeeperCache *hot.Table // Cells of the nests that this node keeps.
	Hints       *Hints
	Buffers     *msg.Buffers
	Timings     *Timings
	// Sending has the large writes that are on their way to keepers.
	Sending *budget.Pool
	// Local serves a request for a nest that this node keeps.
	Local func(q *msg.Request, reply func(msg.Reply))

	// PageRows, unless it is zero, replaces cell.MaxPage in scans.
	PageRows int

	Counters Counters

	numbering      once.Numbering
	releasingHolds atomic.Int64 // Counts the requests under way that end a snapshot's hold of a range.
	waits          sync.Map     // From the cell.TurnID of each call that waits for a turn, to its context.CancelFunc.
	// Finished calls are used again, so that a call of one key allocates little.
	writes, lookups sync.Pool
}

// An Answer is a reply, and the connection that brought it, if any did. A
// request that could not be sent has the outcome NotKeeper, and one whose reply
// did not come has InDoubt; Err then says why.
type Answer struct {
	msg.Reply
	Conn *wire.Conn
}

// Send sends q once, to keeper, and calls done once, maybe under a nest's lock
// or on a connection's reader. Grants that ride on the reply are installed by
// that reader, whether or not anyone still waits.
func (r *Router) Send(keeper ident.Node, q *msg.Request, done func(Answer)) {
	if keeper == r.Cluster.Self() {
		r.Local(q, func(reply msg.Reply) {
			r.numbering.Saw(reply.Counter)
			done(Answer{Reply: reply})
		})
		return
	}
	conn := r.Cluster.Conn(keeper)
	if conn == nil {
		done(Answer{Reply: msg.Reply{Outcome: msg.NotKeeper}})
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
				_ = conn.Close() // The reply may have held a grant, and grants must have no gap.
			}
		}
		switch {
		case errors.Is(err, wire.ErrNoRoom):
			a.Reply = msg.Reply{Outcome: msg.Busy}
		case err != nil:
			a.Reply = msg.Reply{Outcome: msg.InDoubt, Err: err}
		case q.Verb == msg.Read || q.Verb == msg.Renew:
			r.Holder.Receive(msg.Remote{Conn: conn, Buffers: r.Buffers}, asked, q, &a.Reply)
		}
		r.numbering.Saw(a.Counter)
		done(a)
	})
	r.Buffers.Put(w)
	if err != nil {
		done(Answer{Reply: msg.Reply{Outcome: msg.NotKeeper, Err: err}})
	}
}
