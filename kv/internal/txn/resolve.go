package txn

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A chase is the work of settling an attempt on behalf of one nest.
type chase struct {
	attempt state.Attempt
	in      ident.Nest
}

func (c *Coordinator) claim(ch chase) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chasing[ch] {
		return false
	}
	c.chasing[ch] = true
	return true
}

func (c *Coordinator) unclaim(ch chase) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.chasing, ch)
}

// start runs job in the background, unless the same chase is under way or there
// is no room. The keeper asks again for as long as there is need.
func (c *Coordinator) start(ch chase, job func()) {
	if !c.claim(ch) {
		return
	}
	started := c.pool.Go(func() {
		defer c.unclaim(ch)
		job()
	})
	if !started {
		c.unclaim(ch)
	}
}

func proposal(nest ident.Nest, step state.Step, a state.Attempt) msg.Request {
	return msg.Request{Verb: msg.Propose, Nest: nest, Command: state.Command{Step: step, Attempt: a}}
}

// ask has requests served that are harmless to repeat, and reports whether all were.
func (c *Coordinator) ask(requests ...msg.Request) ([]route.Answer, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTime)
	defer cancel()
	answers, err := c.router.AskAll(ctx, requests)
	return answers, err == nil
}

// resolve has an attempt applied in some nests and released in others. The anchor
// forgets its commit only when all have applied it.
func (c *Coordinator) resolve(a state.Attempt, apply, release []ident.Nest) {
	var requests []msg.Request
	for _, nest := range apply {
		requests = append(requests, proposal(nest, state.Resolve, a))
	}
	for _, nest := range release {
		requests = append(requests, proposal(nest, state.Abort, a))
	}
	if _, ok := c.ask(requests...); ok && len(apply) > 0 && c.point("commit/resolved") {
		c.ask(proposal(a.Anchor, state.Forget, a))
	}
}

// Finish resolves a committed attempt whose record has stood for a while.
func (c *Coordinator) Finish(a state.Attempt, others []ident.Nest) {
	c.start(chase{a, a.Anchor}, func() { c.resolve(a, others, nil) })
}

// Inquire asks the anchor about an attempt that has held locks in a nest for a
// while, and resolves them if it has ended.
func (c *Coordinator) Inquire(in ident.Nest, a state.Attempt) {
	c.start(chase{a, in}, func() {
		answers, ok := c.ask(msg.Request{Verb: msg.Inquire, Nest: a.Anchor, Command: state.Command{Attempt: a}})
		switch {
		case !ok:
		case answers[0].TxnStatus == msg.Committed:
			c.ask(proposal(in, state.Resolve, a))
		case answers[0].TxnStatus == msg.Aborted:
			c.ask(proposal(in, state.Abort, a))
		}
	})
}
