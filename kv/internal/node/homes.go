package node

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

// homeControl is the hooks.HomeControl of a node.
type homeControl struct{ cluster *cluster.Cluster }

func (c homeControl) Homes() (ident.Homes, []ident.Nest) {
	nests := c.cluster.Nests()
	return nests.Homes, nests.Open
}

func (c homeControl) Handovers() []ident.Handover { return c.cluster.Nests().Handovers }

func (c homeControl) HandOver(ctx context.Context, h ident.Handover) error {
	h.Number = c.cluster.Nests().LastHandover + 1
	return c.cluster.BeginHandover(ctx, h)
}
