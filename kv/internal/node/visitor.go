package node

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// A visitor talks to keepers directly. One with a token keeps to its rights by a front.Guard
// of its own, but a member trusts nothing of that, and checks each request here.

var errNodesOnly = fmt.Errorf("%w: only a node with the cluster's secret may send that request", fault.ErrDenied)

// serveToken is serve for a visitor that has joined with a token.
func (n *Node) serveToken(c *wire.Conn, from msg.Peer, q *msg.Request, reply func(msg.Reply)) {
	pass := n.Cluster.Pass(c.Key())
	err := cmp.Or(pass.Err(), checkRequest(pass.Rights, from.Node(), q))
	if err == nil && !n.Numbering().NumberIsInRange(q.Command.Try.Call, time.Now().UnixNano()) {
		err = fmt.Errorf("%w: the visitor's clock is more than a century ahead of the member's", fault.ErrInvalid)
	}
	if err != nil {
		reply(msg.Reply{Outcome: msg.Errored, Err: err})
		return
	}
	if seen := max(q.Command.Try.Seen, q.Reader.Lift); !n.SeenIsInRange(seen) {
		n.checkSeenSoon(seen)
		reply(msg.Reply{Outcome: msg.Busy})
		return
	}
	n.logDeletion(pass.Name, q.Ranges)
	keys := q.Query.Range
	n.serve(from, q, func(p msg.Reply) {
		if p.Home != nil {
			p.Home = homeWithin(*p.Home, keys)
		}
		if p.Held != nil { // The counts are of the whole nest.
			p.Held.Meta = state.Meta{Counter: p.Held.Meta.Counter}
		}
		reply(p)
	})
}

// checkSeenSoon asks the nests for their counters, so that a true claim to have seen a high
// version is believed at the next try. A false one would use up the versions.
func (n *Node) checkSeenSoon(seen uint64) {
	if n.checkingSeen.CompareAndSwap(false, true) {
		n.loops.Go(func() {
			defer n.checkingSeen.Store(false)
			_ = n.CheckSeen(n.Life, seen)
		})
	}
}

// checkRequest refuses what r does not allow, and any verb that has no rule here.
func checkRequest(r rights.Rights, sender ident.Node, q *msg.Request) (err error) {
	switch q.Verb {
	case msg.Reserve, msg.AwaitLock, msg.RenewLock: // These hold up writers.
		for _, want := range q.Wants {
			err = cmp.Or(err, r.NeedKey(rights.Write, want.Key))
		}
		return err
	case msg.Read, msg.Describe:
		for _, want := range q.Wants {
			err = cmp.Or(err, r.NeedKey(rights.Read, want.Key))
		}
		return err
	case msg.Scan:
		return r.NeedRange(rights.Read, q.Query.Range)
	case msg.Snapshot:
		switch q.Reader.Step {
		case msg.Checksum:
			return errNodesOnly
		case msg.RenewPin, msg.ReleaseSnapshot: // Only its reader knows a snapshot's id.
			return r.Need(rights.Read)
		}
		for _, keys := range q.Query.Keys().Parts() {
			err = cmp.Or(err, r.NeedRange(rights.Read, keys))
		}
		return cmp.Or(err, r.Need(rights.Read))
	case msg.Subscribe:
		for _, keys := range q.Subscription.Add {
			err = cmp.Or(err, r.NeedRange(rights.Read, keys))
		}
		return cmp.Or(err, r.Need(rights.Read))
	case msg.Renew, msg.Probe, msg.Release:
		return r.Need(rights.Read)
	case msg.Propose, msg.Transact:
		if q.Writer != 0 && q.Writer != sender {
			return errNodesOnly
		}
		if q.Verb == msg.Propose {
			return checkCommand(r, &q.Command)
		}
		for _, part := range q.Parts {
			if err = cmp.Or(err, checkOps(r, part.Ops)); q.Ranges != nil {
				err = cmp.Or(err, q.Ranges.Validate(part.Ops))
			}
		}
		if q.Ranges != nil {
			err = cmp.Or(err, r.NeedRanges(q.Ranges))
		}
		return err
	case msg.AwaitCleared:
		return r.Need(rights.Write)
	default:
		return errNodesOnly
	}
}

// checkCommand allows only the steps that a user's call sends to a nest.
func checkCommand(r rights.Rights, c *state.Command) error {
	switch {
	case c.Txn != state.TxnID{} || len(c.Others) > 0 || len(c.Spans) > 0 || c.Batch != nil || c.Openings > 0 || c.Version > 0:
		return errNodesOnly
	case c.Step == state.Write || c.Step == state.Commit || c.Step == state.Settle:
		return checkOps(r, c.Ops)
	default:
		return errNodesOnly
	}
}

func checkOps(r rights.Rights, ops []cell.Op) error {
	err := cmp.Or(r.Need(rights.Read), r.NeedOps(ops))
	for i := range ops {
		err = cmp.Or(err, ops[i].Validate())
	}
	return err
}

// homeWithin returns a Home that is the same within keys, and names no key outside them.
func homeWithin(h state.Home, keys cell.Range) *state.Home {
	h.Cursors = slices.Clone(h.Cursors)
	for i := range h.Cursors {
		c := &h.Cursors[i]
		if c.Key = max(c.Key, keys.Start); keys.End != "" {
			c.Key = min(c.Key, keys.End)
		}
	}
	return &h
}
