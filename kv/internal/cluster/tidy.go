package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// tidyLoop drops the replicas that their nests have removed, and on the
// registry's keeper retires the members that have been drained.
func (c *Cluster) tidyLoop() {
	for {
		changed := c.Changed()
		c.dropRemoved()
		for _, id := range c.drained() {
			ctx, cancel := context.WithTimeout(c.ctx, commandTimeout)
			if _, err := c.decide(ctx, registry.Command{Op: registry.OpRetire, Member: registry.Member{ID: id}}); err == nil {
				c.log.Info("a member has left", "node", id)
			}
			cancel()
		}
		if !pause(c.ctx, time.Second, changed) {
			return
		}
	}
}

func (c *Cluster) latestReports() []report {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.reports)
}

func (c *Cluster) dropRemoved() {
	for _, r := range c.latestReports() {
		c.Host().Removed(r.Nest, r.Config)
	}
}

// drained lists the leaving members that no group has. Every keeper must have
// reported since it saw the present roster, or it might have made one of them a
// voter meanwhile.
func (c *Cluster) drained() (ids []ident.Node) {
	roster := c.roster.Load()
	if c.Keeper(ident.Registry) != c.self || roster.Staying() == len(roster.Members) {
		return nil
	}
	c.observe()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.reports {
		p := c.peers[r.keeper()]
		if r.keeper() != c.self && (p == nil || p.conn == nil || p.said.Roster < roster.Version) {
			return nil
		}
	}
	for _, m := range roster.Members {
		// A removed replica lingers for as long as an election might need its vote.
		if p := c.peers[m.ID]; p != nil && p.conn != nil && !p.said.Bare {
			continue
		}
		if m.Leaving && !slices.ContainsFunc(c.reports, func(r report) bool { return holds(r.Config, m.ID) }) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}
