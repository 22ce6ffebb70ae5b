package nest

import (
	"sync"

	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// An incoming is a request that has reached the keeper, with who asked, and how to answer. It is answered exactly once,
// under the nest's lock.
type incoming struct {
	*msg.Request
	from msg.Peer
	send func(msg.Reply)
	nest *Nest
}

// reply answers the request once the nest's lock is released.
func (c incoming) reply(r msg.Reply) { c.nest.replies.add(c.send, c.addNestInfo(r)) }

// replyInOrder answers the request at once, so that the reply keeps its place among the
// keeper's notices and signals to the same node. Leases and subscriptions need that.
func (c incoming) replyInOrder(r msg.Reply) { c.send(c.addNestInfo(r)) }

// addNestInfo adds what every reply says of the nest.
func (c incoming) addNestInfo(r msg.Reply) msg.Reply {
	if s := c.nest.state; s != nil {
		r.Counter, r.Openings, r.Catalog = s.Meta().Counter, s.Openings(), s.Catalog().Generation
	}
	return r
}

// replyWithOutcome answers with only an outcome, which says why the request was not served.
func (c incoming) replyWithOutcome(why msg.Outcome) { c.reply(msg.Reply{Outcome: why}) }

// A replyQueue holds the replies that were decided while a nest's lock is held.
type replyQueue struct {
	batch *replyBatch // Nil if there are none.
	spare sync.Pool
}

type replyBatch struct {
	replies []queuedReply
	spare   *sync.Pool // Takes the batch back.
}

type queuedReply struct {
	send  func(msg.Reply)
	reply msg.Reply
}

func (q *replyQueue) add(send func(msg.Reply), r msg.Reply) {
	if q.batch == nil {
		var ok bool
		if q.batch, ok = q.spare.Get().(*replyBatch); !ok {
			q.batch = &replyBatch{spare: &q.spare}
		}
	}
	q.batch.replies = append(q.batch.replies, queuedReply{send, r})
}

func (q *replyQueue) take() (b *replyBatch) {
	b, q.batch = q.batch, nil
	return b
}

// send does nothing if b is nil.
func (b *replyBatch) send() {
	if b == nil {
		return
	}
	for i := range b.replies {
		b.replies[i].send(b.replies[i].reply)
	}
	clear(b.replies)
	b.replies = b.replies[:0]
	b.spare.Put(b)
}
