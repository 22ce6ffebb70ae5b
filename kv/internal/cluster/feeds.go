package cluster

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// Catalog returns the latest feeds that this node has heard of. It takes no lock. Do not change it.
func (c *Cluster) Catalog() *change.Catalog { return &c.members.roster().Catalog }

// AwaitCatalog returns a catalog of at least this generation.
func (c *Cluster) AwaitCatalog(ctx context.Context, generation uint64) (*change.Catalog, error) {
	return await(ctx, c, c.Catalog, func(catalog *change.Catalog) bool { return catalog.Generation >= generation })
}

// ChangeFeed has the registry create, start or delete a feed. Catalog then shows the result.
func (c *Cluster) ChangeFeed(ctx context.Context, op registry.Op, f change.Feed) error {
	return c.registrar.submit(ctx, registry.Command{Op: op, Feed: f})
}
