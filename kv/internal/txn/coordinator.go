// Package txn coordinates transactions and moves across nests, by two-phase
// commit in which every step is an entry in a nest's log:
//
//  1. Every nest but one prepares: it checks its ops, locks their keys and stores them.
//  2. The last, the anchor, checks and applies its own and records the commit.
//  3. The others resolve, and the anchor forgets.
//
// The anchor's keeper coordinates. If it dies, its successor resolves what has a
// record, and tells those who ask that anything else was aborted.
package txn

import (
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/workers"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// stepTimeout is the deadline for a transaction's prepares, and for one try at
	// resolving it. It spans the wait for a dead holder's lease.
	stepTimeout = 5 * time.Second
	// maxTransactions bounds the transactions that a node coordinates or resolves at once.
	maxTransactions = 2048
	// fetchBytes bounds the values that one transaction hands back.
	fetchBytes = 4 << 20
)

// A Coordinator runs the transactions and moves whose anchor this node keeps.
//
// Writers never wait for a lock, and are refused instead. Readers do wait, or a
// large one would never get through; but they lock nests one at a time, in
// order, so there is no deadlock.
type Coordinator struct {
	router *route.Router
	nest   func(ident.Nest) *nest.Nest
	point  func(name string) bool
	pool   *workers.Pool
	memory *budget.Pool // Has the large transactions under way.

	mu        sync.Mutex
	resolving map[resolution]bool
}

// New returns a coordinator. nests finds this node's replica of a nest, or nil.
// point is a test hook: it is told the name of each step, and says whether to go on.
func New(r *route.Router, nests func(ident.Nest) *nest.Nest, point func(name string) bool) *Coordinator {
	return &Coordinator{
		router: r, nest: nests, point: point, pool: workers.New(maxTransactions), resolving: map[resolution]bool{},
		memory: budget.NewPool(r.Cluster.Memory().Limit.Calls()),
	}
}

// Busy reports whether any transaction is under way.
func (c *Coordinator) Busy() bool { return c.pool.Busy() > 0 }

// Close waits for the transactions under way, which end with the router's life.
func (c *Coordinator) Close() { c.pool.Close() }

// transactIfRoom turns a large transaction away if too many are under way.
func (c *Coordinator) transactIfRoom(q *msg.Request, reply func(msg.Reply)) {
	bytes := 0
	for _, part := range q.Parts {
		for i := range part.Ops {
			bytes += part.Ops[i].Size()
		}
	}
	if bytes > budget.Large {
		if !c.memory.TryTake(bytes) {
			reply(msg.Reply{Outcome: msg.Busy})
			return
		}
		defer c.memory.Give(bytes)
	}
	c.transact(q, reply)
}

// Serve answers a Transact or an Offer, on a worker.
func (c *Coordinator) Serve(q *msg.Request, reply func(msg.Reply)) {
	started := c.pool.Go(func() {
		if q.Verb == msg.Offer {
			c.moveIn(q.Ant)
			reply(msg.Reply{})
		} else {
			c.transactIfRoom(q, reply)
		}
	})
	if !started {
		reply(msg.Reply{Outcome: msg.Busy})
	}
}
