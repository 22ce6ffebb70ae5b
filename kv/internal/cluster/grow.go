package cluster

import (
	"context"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

const (
	// growPause is the least time between two plans that find nothing to do.
	growPause = 20 * time.Millisecond
	// growBackstop is how soon a step that failed is tried again, if nothing changes.
	growBackstop = time.Second
)

// A grower makes the nests follow the members. A nest is made in these steps, each of
// which may be repeated after a crash:
//
//  1. The registry gives it a number, and names the member that is its founder.
//  2. The founder begins the Raft group, as its only voter.
//  3. The floor enforcer adds voters, as to any nest below the floor.
//  4. The registry opens it, or abandons it. Members drop an abandoned nest.
//
// The registry's keeper also pins nests to regions, and asks for handovers, which the nests' keepers carry out.
type grower struct {
	*observer
	opts    Options
	host    *replica.Host
	propose func(context.Context, registry.Command) (*registry.Roster, error)
	life    *lifetime
}

func (g *grower) run(ctx context.Context, changes *broadcast) {
	for {
		changed := changes.next()
		g.followRegistry()
		if g.groups.keeper(ident.Registry) == g.self.id && g.step(ctx) {
			continue
		}
		if !sleep(ctx, growPause, nil) || !sleep(ctx, growBackstop, changed) {
			return
		}
	}
}

// followRegistry begins the nests of which this node is the founder, and drops abandoned ones.
func (g *grower) followRegistry() {
	for i, nest := range g.members.roster().Nests.List {
		switch id := ident.Nest(i); {
		case nest.State == registry.Abandoned:
			g.host.Abandon(id)
		case nest.State == registry.Making && nest.Founder == g.self.id:
			made, err := g.host.Begin(id, func(table *store.Staging) error { return g.opts.StageNest(table, time.Now()) })
			if made {
				_ = g.life.crashPoint("grow/begun")
			} else if err != nil && g.life.err() == nil {
				g.opts.Logger.Warn("cannot begin a nest", "nest", id, "cause", err)
			}
		}
	}
}

// step has the registry record the next step, and reports whether that changed anything.
func (g *grower) step(ctx context.Context) bool {
	roster := g.members.roster()
	cmd, ok := g.floorViewOf(roster).Grow(roster, g.opts.ReplaceAfter)
	if !ok {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	after, err := g.propose(ctx, cmd)
	if err != nil || after.Version <= roster.Version {
		return false
	}
	switch log, h := g.opts.Logger, cmd.Handover; cmd.Op {
	case registry.OpOpenNest:
		log.Info("opened a nest", "nest", cmd.Nest)
	case registry.OpAbandonNest:
		log.Info("abandoned a nest that could not reach the floor", "nest", cmd.Nest)
	case registry.OpPinNest:
		log.Info("pinned a nest to a region", "nest", cmd.Nest, "region", cmd.Region)
	case registry.OpBeginHandover:
		log.Info("asked for a handover", "from", h.From, "to", h.To, "hashes", h.Hashes)
	}
	return g.life.crashPoint("grow/"+string(cmd.Op)) == nil
}

// ShareToHandOver returns about what share of all keys, from 0 to 1, is yet to change its home.
func (c *Cluster) ShareToHandOver() float64 {
	roster := c.members.roster()
	return float64(c.observer.floorViewOf(roster).HashesToHandOver(&roster.Nests)) / ident.Hashes
}
