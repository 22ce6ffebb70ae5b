package cluster

import (
	"context"
	"log/slog"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// A cleaner drops the replicas that their groups have removed. On the registry's
// keeper it also retires the members that have been drained.
type cleaner struct {
	self    ident.Node
	roster  func() *registry.Roster
	peers   *peerSet
	groups  *groupTable
	host    *replica.Host
	propose func(context.Context, registry.Command) (*registry.Roster, error)
	log     *slog.Logger
}

func (c *cleaner) run(ctx context.Context, changes *broadcast) {
	for {
		changed := changes.next()
		for _, r := range c.groups.snapshot() {
			c.host.Removed(r.Nest, r.Config)
		}
		for _, id := range c.drained() {
			c.retire(ctx, id)
		}
		if !sleep(ctx, time.Second, changed) {
			return
		}
	}
}

func (c *cleaner) retire(ctx context.Context, id ident.Node) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if _, err := c.propose(ctx, registry.Command{Op: registry.OpRetire, Member: registry.Member{ID: id}}); err == nil {
		c.log.Info("a member has left", "node", id)
	}
}

// drained lists the leaving members that no group has. Every keeper must have
// reported since it saw the present roster, or it might have made one of them a
// voter meanwhile.
func (c *cleaner) drained() (ids []ident.Node) {
	roster := c.roster()
	if c.groups.keeper(ident.Registry) != c.self || roster.Staying() == len(roster.Members) {
		return nil
	}
	c.groups.mergeLocal(c.self, c.host)
	peers := c.peers.snapshot() // Before the reports, which are then at least as new as the peers' states.
	holders := map[ident.Node]bool{}
	for _, r := range c.groups.inService() {
		if p := peers[r.keeper()]; r.keeper() != c.self && (!p.up() || p.state.Roster < roster.Version) {
			return nil
		}
		for _, id := range replicasOf(r.Config) {
			holders[id.Node()] = true
		}
	}
	for _, m := range roster.Members {
		// A removed replica is kept for as long as an election might need its vote.
		p := peers[m.ID]
		if m.Leaving && !holders[m.ID] && (!p.up() || p.state.NoReplicas) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}
