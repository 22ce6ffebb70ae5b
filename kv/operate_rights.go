package kv

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// checkOrder refuses an order that its giver's rights do not allow. A verb that has no
// rule here takes the secret.
func checkOrder(order front.AdminRequest) error {
	switch r := order.Rights; order.Verb {
	case verbStatus:
		return r.Need(rights.Read)
	case verbFeeds, verbChanges: // The feed's range is checked once it is known.
		return r.Need(rights.Read)
	case verbCreateFeed, verbDeleteFeed:
		return r.Need(rights.Write)
	case verbWhere:
		return r.NeedKey(rights.Read, string(order.Args))
	case verbCheck, verbBackup:
		return r.NeedRange(rights.Read, cell.Range{})
	default:
		return r.Need(rights.Manage)
	}
}

// forwardOrder has the nearest member carry out the order of a visitor that joined with a token,
// and so may not give the members orders of its own.
func forwardOrder(ctx context.Context, n *node.Node, order front.AdminRequest, out io.Writer) error {
	conn := n.Cluster.Conn(n.Cluster.Nearest())
	switch {
	case conn != nil:
		return front.Administer(ctx, conn, order, out)
	case n.Cluster.Denied():
		return rights.ErrRevoked
	default:
		return fault.Unavailable(errors.New("this visitor reaches no member"))
	}
}

// logOrder records who gave an order, and what came of it. It returns err.
func logOrder(n *node.Node, order front.AdminRequest, err error, action string, details ...any) error {
	attrs := append([]any{"action", action, "token", order.Rights.Name}, details...)
	if err != nil {
		attrs = append(attrs, "err", err)
	}
	n.Options.Cluster.Logger.Info("audit", attrs...)
	return err
}

// seenBy removes from the status every key that r may not read.
func (s Status) seenBy(r rights.Rights) Status {
	for i := range s.Nodes {
		s.Nodes[i].Recent = slices.DeleteFunc(s.Nodes[i].Recent, func(a Activity) bool { return !r.Sees(a.Key) })
	}
	for i := range s.Growth.Handovers {
		if h := &s.Growth.Handovers[i]; !r.Sees(h.Reached) {
			h.Reached = ""
		}
	}
	return s
}
