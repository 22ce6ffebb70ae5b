package swarm

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxRenewals bounds the unanswered renewals for one nest. On a slow link
// several are under way at once.
const maxRenewals = 8

// Renew keeps the leases of this node's copies alive until ctx ends. After a new
// epoch has begun, it asks for the copies of the old one again, by version.
func (s *Swarm) Renew(ctx context.Context) {
	settings := s.Router.Cluster.Settings()
	unanswered := make([]atomic.Int32, ident.MaxNests)
	ticker := time.NewTicker(settings.Lease / 5)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, nest := range s.Router.Holder.Nests() {
			s.renew(nest, &unanswered[nest])
		}
	}
}

func (s *Swarm) renew(nest ident.Nest, unanswered *atomic.Int32) {
	r := s.Router
	keeper := r.Cluster.Keeper(nest)
	if keeper == r.Cluster.Self() {
		r.Holder.Abandon(nest)
		return
	}
	if unanswered.Load() >= maxRenewals {
		return
	}
	send := func(q *msg.Request) {
		unanswered.Add(1)
		r.Send(keeper, q, func(route.Answer) { unanswered.Add(-1) })
	}
	send(&msg.Request{Verb: msg.Renew, Nest: nest})
	if wants := r.Holder.CopiesToRegrant(nest, cell.MaxPage/2); len(wants) > 0 {
		send(&msg.Request{Verb: msg.Read, Nest: nest, Purpose: msg.ForRegrant, Wants: wants, Budget: 1 << 20})
	}
}
