package cluster

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

// SetSurvival returns when the new survival goal is recorded. The replicas follow by themselves.
func (c *Cluster) SetSurvival(ctx context.Context, surviveZone bool) error {
	return c.registrar.submit(ctx, registry.Command{Op: registry.OpSurvive, SurviveZone: surviveZone})
}

// SurviveZone reports whether the survival goal is a zone, and not a region. It takes no lock.
func (c *Cluster) SurviveZone() bool { return c.members.roster().SurviveZone }

// Misplaced counts the groups whose replicas or keeper have yet to move to suit the survival goal.
func (c *Cluster) Misplaced() int {
	roster := c.members.roster()
	return c.observer.floorViewOf(roster).Misplaced(roster.SurviveZone)
}

// ReachesKeeper reports whether this node keeps n, or has a connection to its keeper. It takes no lock.
func (c *Cluster) ReachesKeeper(n ident.Nest) bool { return c.peers.reaches(c.groups.keeper(n)) }

// ReachesMajority reports whether this node reaches enough of n's voters to elect a keeper.
func (c *Cluster) ReachesMajority(n ident.Nest) bool {
	c.groups.mu.Lock()
	voters := c.groups.reportLocked(n).Config.Voters
	c.groups.mu.Unlock()
	return c.peers.reachesMajority(voters)
}

func (ps *peerSet) reachesMajority(voters []replica.ID) bool {
	reached := 0
	for _, id := range voters {
		if ps.reaches(id.Node()) {
			reached++
		}
	}
	return 2*reached > len(voters)
}

// Sites groups the members by the round trips that this member has measured.
func (c *Cluster) Sites() placement.Sites {
	var zone string
	var others []placement.Distance
	for _, m := range c.members.roster().Members {
		if m.ID == c.self.id {
			zone = m.Zone
		} else if conn := c.peers.conn(m.ID); conn != nil {
			others = append(others, placement.Distance{Node: placement.Node(m.ID), Zone: m.Zone, RTT: conn.RTT()})
		}
	}
	return placement.NewSites(placement.Node(c.self.id), zone, others)
}
