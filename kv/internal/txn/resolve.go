package txn

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A resolution is the work of finishing a transaction on behalf of one nest.
type resolution struct {
	id state.TxnID
	in ident.Nest
}

// startResolving reports false if res is under way already.
func (c *Coordinator) startResolving(res resolution) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resolving[res] {
		return false
	}
	c.resolving[res] = true
	return true
}

func (c *Coordinator) stopResolving(res resolution) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.resolving, res)
}

// start runs resolve on a worker, unless the same resolution is under way or there
// is no room. The keeper asks again for as long as there is need.
func (c *Coordinator) start(res resolution, resolve func()) {
	if !c.startResolving(res) {
		return
	}
	started := c.pool.Go(func() {
		defer c.stopResolving(res)
		resolve()
	})
	if !started {
		c.stopResolving(res)
	}
}

func proposal(nest ident.Nest, step state.Step, id state.TxnID) msg.Request {
	return msg.Request{Verb: msg.Propose, Nest: nest, Command: state.Command{Step: step, Txn: id}}
}

func resolveAt(version uint64, nest ident.Nest, id state.TxnID) msg.Request {
	q := proposal(nest, state.Resolve, id)
	q.Command.Version = version
	return q
}

// ask has requests served that are harmless to repeat, and reports whether all were.
func (c *Coordinator) ask(requests ...msg.Request) ([]route.Answer, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), stepTimeout)
	defer cancel()
	answers, err := c.router.AskAll(ctx, requests)
	return answers, err == nil
}

// resolve has a transaction applied in some nests and released in others. The anchor
// forgets its commit only when all have applied it.
func (c *Coordinator) resolve(id state.TxnID, version uint64, apply, release []ident.Nest) {
	var requests []msg.Request
	for _, nest := range apply {
		requests = append(requests, resolveAt(version, nest, id))
	}
	for _, nest := range release {
		requests = append(requests, proposal(nest, state.Abort, id))
	}
	if _, ok := c.ask(requests...); ok && len(apply) > 0 && c.point("commit/resolved") {
		c.ask(proposal(id.Anchor, state.Forget, id))
	}
}

// Finish resolves a committed transaction whose record has stood for a while.
func (c *Coordinator) Finish(id state.TxnID, version uint64, others []ident.Nest) {
	c.start(resolution{id, id.Anchor}, func() { c.resolve(id, version, others, nil) })
}

// Inquire asks the anchor about a transaction that has held locks in a nest for a
// while, and resolves them if it has ended.
func (c *Coordinator) Inquire(in ident.Nest, id state.TxnID) {
	c.start(resolution{id, in}, func() {
		answers, ok := c.ask(msg.Request{Verb: msg.Inquire, Nest: id.Anchor, Command: state.Command{Txn: id}})
		switch {
		case !ok:
		case answers[0].TxnStatus == msg.Committed:
			c.ask(resolveAt(answers[0].Version, in, id))
		case answers[0].TxnStatus == msg.Aborted:
			c.ask(proposal(in, state.Abort, id))
		}
	})
}
