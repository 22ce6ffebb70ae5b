package node

import (
	"context"
	"errors"
	"io"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// An AdminFunc carries out admin requests.
type AdminFunc func(context.Context, front.AdminRequest, io.Writer) error

// Member returns the operator that is the member id, as n reaches it.
func (n *Node) Member(id ident.Node) AdminFunc {
	return func(ctx context.Context, req front.AdminRequest, out io.Writer) error {
		req.Rights, req.Repeatable = rights.Local, true
		if id == n.Cluster.Self() {
			return n.Administer(ctx, req, out)
		}
		conn := n.Cluster.Conn(id)
		if conn == nil {
			return fault.Unavailable(errors.New("it is down"))
		}
		return front.Administer(ctx, conn, req, out)
	}
}
