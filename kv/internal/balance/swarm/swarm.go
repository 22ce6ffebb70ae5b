// Package swarm is the background work of placement. Each round it feeds the
// ants, drops superfluous copies, offers cells to the nodes that want them, and
// weighs whether this member is the patron. It also keeps the leases of this
// node's copies alive.
package swarm

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
)

const (
	// DefaultRound is the time between rounds.
	DefaultRound = 250 * time.Millisecond
	// maxAnt bounds the cells in one move. The source bounds their bytes.
	maxAnt = 1024
	// maxOffers bounds a node's unanswered offers. Cells that find no room are
	// offered again when they are next written, or named again as hungry.
	maxOffers = 256
)

// A Swarm runs the rounds of one node.
type Swarm struct {
	Router *route.Router
	// Nest finds this node's replica of a nest, or nil.
	Nest func(ident.Nest) *nest.Nest
	// Direct counts the calls of direct clients.
	Direct func() uint64
	Round  time.Duration

	offers    atomic.Int64
	patronage placement.Patronage
	tallied   tally // At the last round.
}

// Run runs rounds until ctx ends.
func (s *Swarm) Run(ctx context.Context) {
	ticker := time.NewTicker(s.Round)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		s.round(now.Sub(last))
		last = now
	}
}

func (s *Swarm) round(elapsed time.Duration) {
	r := s.Router
	s.weigh(elapsed)
	s.countLocalReads()
	plan := r.Ants.Learn(elapsed)
	r.Holder.Evict(plan.Superfluous...)
	sites := r.Cluster.Sites()
	for _, i := range r.Cluster.Nests().Open {
		n := s.Nest(i)
		if n == nil || r.Cluster.Keeper(i) != r.Cluster.Self() {
			continue
		}
		for to, passengers := range n.SuggestMoves(sites) {
			s.offer(to, msg.Ant{From: i}, passengers)
		}
		s.sendHome(i, slices.Concat(n.Cells(plan.Homeward[i], false), n.Cells(plan.Tombstones[i], true)))
	}
}

// countLocalReads counts the reads that were answered from memory since the last round.
func (s *Swarm) countLocalReads() {
	r := s.Router
	r.Holder.Table.CollectRead(func(entries []*hot.Entry) {
		for _, e := range entries {
			r.Ants.Use(e.Key, e.TakeReads())
		}
	})
	byNest := map[ident.Nest][]*hot.Entry{}
	r.KeeperCache.CollectRead(func(entries []*hot.Entry) {
		for _, e := range entries {
			byNest[e.Lease.Nest] = append(byNest[e.Lease.Nest], e)
		}
	})
	for id, entries := range byNest {
		if n := s.Nest(id); n != nil {
			for chunk := range slices.Chunk(entries, 256) {
				n.CountReads(chunk)
			}
		}
	}
}

func (s *Swarm) sendHome(from ident.Nest, passengers []msg.MovingCell) {
	c := s.Router.Cluster
	byKeeper := map[ident.Node][]msg.MovingCell{}
	seen := map[string]bool{}
	for _, p := range passengers {
		if !seen[p.Key] {
			seen[p.Key] = true
			keeper := c.Keeper(s.Router.Hints.Home(p.Key))
			byKeeper[keeper] = append(byKeeper[keeper], p)
		}
	}
	for keeper, group := range byKeeper {
		s.offer(keeper, msg.Ant{From: from, Homeward: true}, group)
	}
}

func (s *Swarm) offer(to ident.Node, ant msg.Ant, passengers []msg.MovingCell) {
	for chunk := range slices.Chunk(passengers, maxAnt) {
		if s.offers.Load() >= maxOffers {
			return
		}
		s.offers.Add(1)
		ant := msg.Ant{From: ant.From, Homeward: ant.Homeward, Cells: chunk}
		s.Router.Send(to, &msg.Request{Verb: msg.Offer, Ant: &ant}, func(route.Answer) { s.offers.Add(-1) })
	}
}
