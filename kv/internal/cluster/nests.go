package cluster

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// A NestTable is what the registry said of the nests at one moment. It never changes.
type NestTable struct {
	registry.Nests
	// Open lists the nests that may hold cells, by number. It has every nest whose
	// opening is among those that Openings counts.
	Open []ident.Nest
	// Index finds a key's home according to Homes.
	Index ident.HomeIndex
}

func newNestTable(n registry.Nests) *NestTable {
	return &NestTable{Nests: n, Open: n.In(registry.Open), Index: n.Homes.Index()}
}

// Nests returns the latest table that this node has heard of. Changed signals a
// newer one. It takes no lock.
func (c *Cluster) Nests() *NestTable { return c.members.nests.Load() }

// AwaitOpenings returns a table that counts at least so many openings.
func (c *Cluster) AwaitOpenings(ctx context.Context, count uint64) (*NestTable, error) {
	return await(ctx, c, c.Nests, func(t *NestTable) bool { return t.Openings >= count })
}

// await returns what get gives, once a change of the cluster has made that recent enough.
func await[T any](ctx context.Context, c *Cluster, get func() *T, recent func(*T) bool) (*T, error) {
	for {
		changed := c.Changed()
		if v := get(); recent(v) {
			return v, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fault.Unavailable(context.Cause(ctx))
		case <-c.Done():
			return nil, c.Err()
		}
	}
}

// BeginHandover asks for h, whose number must be the one after LastHandover. It returns
// once h is recorded, and fault.ErrInvalid if h does not fit the registry's table.
func (c *Cluster) BeginHandover(ctx context.Context, h ident.Handover) error {
	return c.registrar.submit(ctx, registry.Command{Op: registry.OpBeginHandover, Handover: h})
}

// EndHandover records that both nests have applied the last batch of h. It may be repeated.
func (c *Cluster) EndHandover(ctx context.Context, h ident.Handover) error {
	return c.registrar.submit(ctx, registry.Command{Op: registry.OpEndHandover, Handover: h})
}
