// Package txn coordinates transactions and moves across nests, by two-phase
// commit in which every step is an entry in a nest's log:
//
//  1. Every nest but one prepares: it checks its ops, locks their keys and stores them.
//  2. The last, the anchor, checks and applies its own and records the commit.
//  3. The others resolve, and the anchor forgets.
//
// The anchor's keeper coordinates. If it dies, its successor resolves what has a
// record, and tells those who ask that anything else was aborted.
//
// It may import ants, cell, pool, ident, msg, nest, route and state.
package txn

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/workers"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// attemptTime is the deadline for an attempt's prepares, and for one try at
	// resolving it. It spans the wait for a dead holder's lease.
	attemptTime = 5 * time.Second
	// maxAttempts bounds the attempts that a node coordinates or chases at once.
	maxAttempts = 2048
	// fetchBytes bounds the values that one transaction hands back.
	fetchBytes = 4 << 20
)

// A Coordinator runs the attempts that are anchored in this node's nests.
//
// Writers never wait for a lock, and are refused instead. Readers do wait, or a
// large one would never get through; but they lock nests one at a time, in
// order, so nobody waits in a circle.
type Coordinator struct {
	router *route.Router
	nest   func(ident.Nest) *nest.Nest
	point  func(name string) bool
	pool   *workers.Pool

	mu      sync.Mutex
	chasing map[chase]bool
}

// New returns a coordinator. nests finds this node's replica of a nest, or nil.
// point names each step as it is reached, and says whether to go on.
func New(r *route.Router, nests func(ident.Nest) *nest.Nest, point func(name string) bool) *Coordinator {
	return &Coordinator{router: r, nest: nests, point: point, pool: workers.New(maxAttempts), chasing: map[chase]bool{}}
}

// Busy reports whether any attempt is under way.
func (c *Coordinator) Busy() bool { return c.pool.Busy() > 0 }

// Close waits for the attempts under way, which end with the router's life.
func (c *Coordinator) Close() { c.pool.Close() }

// Serve answers a Transact or an Offer, later.
func (c *Coordinator) Serve(q *msg.Request, reply func(msg.Reply)) {
	started := c.pool.Go(func() {
		if q.Verb == msg.Offer {
			c.takeIn(q.Ant)
			reply(msg.Reply{})
		} else {
			c.transact(q, reply)
		}
	})
	if !started {
		reply(msg.Reply{Outcome: msg.Busy})
	}
}

// An attempt is one try at a commit. Each of its prepares is sent at most once,
// and its commit is proposed at most once.
type attempt struct {
	*Coordinator
	id     state.Attempt
	anchor *nest.Nest
	ctx    context.Context
	cancel func()

	writer, member ident.Node
	// Nests that may hold its locks: those with changes to apply, and those that
	// only have to let go.
	writers, readers []ident.Nest
	locked           []ident.Nest // Those of them that are known to.
	fate             msg.TxnStatus
}

// begin opens an attempt, or returns nil if this node does not serve the anchor.
func (c *Coordinator) begin(anchor ident.Nest) *attempt {
	a := &attempt{Coordinator: c, anchor: c.nest(anchor), fate: msg.Aborted}
	if a.anchor == nil {
		return nil
	}
	var ok bool
	if a.id, ok = a.anchor.Begin(); !ok {
		return nil
	}
	a.ctx, a.cancel = context.WithTimeout(context.Background(), attemptTime+c.router.Cluster.Settings().Lease)
	return a
}

func (a *attempt) request(step state.Step, part msg.Part) msg.Request {
	return msg.Request{
		Verb: msg.Propose, Nest: part.Nest, Writer: a.writer, Member: a.member,
		Command: state.Command{Step: step, Ops: part.Ops, Attempt: a.id},
	}
}

// prepare prepares the parts in parallel, and reports whether all were.
func (a *attempt) prepare(parts ...msg.Part) (answers []route.Answer, ok bool) {
	requests := make([]msg.Request, len(parts))
	for i, part := range parts {
		requests[i] = a.request(state.Prepare, part)
	}
	answers, ok = a.router.Exchange(a.ctx, requests, false), true
	for i, part := range parts {
		outcome := answers[i].Outcome
		if outcome == msg.Served {
			a.locked = append(a.locked, part.Nest)
		} else {
			ok = false
		}
		switch {
		case outcome != msg.Served && outcome != msg.InDoubt:
		case slices.ContainsFunc(part.Ops, func(op cell.Op) bool { return op.Action.Changes() }):
			a.writers = append(a.writers, part.Nest)
		default:
			a.readers = append(a.readers, part.Nest)
		}
	}
	return answers, ok
}

// commit proposes the anchor's entry, and waits to learn what became of it.
func (a *attempt) commit(ops []cell.Op) msg.Reply {
	// Not ctx.Err: after a pause, its timer may have yet to fire.
	if deadline, _ := a.ctx.Deadline(); !time.Now().Before(deadline) {
		return msg.Reply{Outcome: msg.Busy}
	}
	q := a.request(state.Commit, msg.Part{Nest: a.id.Anchor, Ops: ops})
	q.Command.Others = a.writers
	answered := make(chan msg.Reply, 1)
	a.router.Local(&q, func(reply msg.Reply) { answered <- reply })
	reply := msg.Reply{Outcome: msg.InDoubt}
	select {
	case reply = <-answered:
	case <-a.router.Life.Done():
	}
	switch reply.Outcome {
	case msg.Served:
		a.fate = msg.Committed
	case msg.InDoubt:
		a.fate = msg.Undecided // The next keeper will know, and the others will ask it.
	}
	return reply
}

// unlock frees the locks that an aborted attempt is known to hold. Otherwise the next
// attempt would be refused by them, and leave locks of its own for the one after. A nest
// that did not answer may have no keeper for a while, and is left to end.
func (a *attempt) unlock() {
	a.resolve(a.id, nil, a.locked)
	freed := func(n ident.Nest) bool { return slices.Contains(a.locked, n) }
	a.writers, a.readers = slices.DeleteFunc(a.writers, freed), slices.DeleteFunc(a.readers, freed)
}

// end closes the attempt, and tells the other nests its fate.
func (a *attempt) end() {
	a.cancel()
	a.anchor.End(a.id)
	switch a.fate {
	case msg.Aborted:
		a.resolve(a.id, nil, slices.Concat(a.writers, a.readers))
	case msg.Committed:
		if mine := (chase{a.id, a.id.Anchor}); a.claim(mine) {
			defer a.unclaim(mine)
		}
		a.resolve(a.id, a.writers, a.readers)
	}
}

func (c *Coordinator) transact(q *msg.Request, reply func(msg.Reply)) {
	last := len(q.Parts) - 1
	a := c.begin(q.Parts[last].Nest)
	if a == nil {
		reply(msg.Reply{Outcome: msg.NotKeeper})
		return
	}
	a.writer, a.member = q.Writer, q.Member
	stride := max(last, 1)
	if q.Parts[last].Ops[0].Action == cell.Fetch {
		stride = 1
	}
	var answers []msg.Reply
	ok := true
	for i := 0; i < last && ok; i += stride {
		var prepared []route.Answer
		prepared, ok = a.prepare(q.Parts[i : i+stride]...)
		for _, answer := range prepared {
			if answer.Outcome == msg.InDoubt {
				answer.Outcome = msg.Busy // Only the prepare is in doubt: the transaction is aborted.
			}
			answers = append(answers, answer.Reply)
		}
	}
	if !c.point("transaction/prepared") {
		return
	}
	if ok {
		answers = append(answers, a.commit(q.Parts[last].Ops))
	}
	if !c.point("transaction/decided") {
		return
	}
	if a.fate == msg.Aborted {
		a.unlock()
	}
	reply(combine(q.Parts, answers))
	a.end()
}

// combine makes one reply of those of the first parts. The worst decides.
func combine(parts []msg.Part, answers []msg.Reply) (reply msg.Reply) {
	handed := 0
	for i, part := range parts {
		results := make([]cell.Result, len(part.Ops))
		if i < len(answers) {
			copy(results, answers[i].Results)
			if answers[i].Outcome > reply.Outcome {
				reply.Outcome, reply.Err = answers[i].Outcome, answers[i].Err
			}
		}
		for j := range results {
			if handed += len(results[j].Value); handed > fetchBytes && len(results[j].Value) > 0 {
				results[j] = cell.Result{Status: cell.Withheld}
			}
		}
		reply.Results = append(reply.Results, results...)
	}
	return reply
}
