package node

import (
	"context"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/wire"
)

// CommitRanges implements front.Service.
func (n *Node) CommitRanges(ctx context.Context, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error) {
	n.logDeletion(rights.Caller(ctx), ranges)
	return n.Router.CommitRanges(ctx, ops, ranges, turn)
}

// CommitRangesCall implements front.Node.
func (n *Node) CommitRangesCall(ctx context.Context, call once.Call, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error) {
	n.logDeletion(rights.Caller(ctx), ranges)
	return n.Router.CommitRangesCall(ctx, call, ops, ranges, turn)
}

// logDeletion records who is about to delete ranges. It ignores a transaction that only checks them.
func (n *Node) logDeletion(token string, ranges *cell.Ranges) {
	if ranges != nil && ranges.Deletes {
		n.Options.Cluster.Logger.Info("audit", "action", "delete ranges", "token", token, "ranges", fmt.Sprintf("%.500s", fmt.Sprintf("%q", ranges.Keys)))
	}
}

// logVisitorsDeletion is logDeletion on the member that a visitor asks, since a visitor may keep no log.
func (n *Node) logVisitorsDeletion(c *wire.Conn, ranges *cell.Ranges) {
	if ranges != nil && c.Peer().Role == wire.RoleVisitor {
		n.logDeletion(rights.OfTrusted(c).Name, ranges)
	}
}
