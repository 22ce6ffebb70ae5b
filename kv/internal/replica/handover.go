package replica

import (
	"context"
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A handover ends a leadership. Once begun it runs its course, whether or not
// anyone still waits, because a machine that has surrendered never serves again
// in that term.
type handover struct {
	to          ident.Node // Or 0 for the best voter.
	surrendered bool
	target      *peer // Not nil once Raft is transferring.
	deadline    int
}

// HandOver has the machine surrender, and passes leadership to a voter on the
// node to, or to the best voter if that is 0. If the transfer fails, this node
// steps down. A sole voter only surrenders. It must not be called with the lock.
func (g *Group) HandOver(ctx context.Context, to ident.Node) error {
	var term uint64 // That is being ended.
	deadline := 0   // For hearing of the successor.
	return g.await(ctx, func() (bool, error) {
		if term == 0 {
			if g.leadTerm == 0 {
				return true, ErrNotLeader
			}
			if to == g.id.Node() {
				return true, nil
			}
			term = g.leadTerm
			if err := g.beginHandover(to); err != nil {
				return true, err
			}
		}
		if g.peersTerm == term {
			deadline = g.ticks + electionTicks
			return g.handover.surrendered && g.config.soleVoter(g.id), nil
		}
		if g.leader != 0 && g.leader != g.id && (to == 0 || g.leader.Node() == to) {
			return true, nil
		}
		if g.leader == 0 && g.term > term && g.ticks < deadline {
			return false, nil
		}
		return true, fmt.Errorf("%w: nest %d stepped down, but the chosen voter did not take over", fault.ErrUnavailable, g.nest)
	})
}

func (g *Group) beginHandover(to ident.Node) error {
	if g.handover != nil {
		return nil
	}
	if g.successor(to) == nil && (to != 0 || !g.config.soleVoter(g.id)) {
		return fmt.Errorf("%w: nest %d has no such voter that is up to take over", fault.ErrUnavailable, g.nest)
	}
	o := &handover{to: to}
	g.handover = o
	g.machine.Surrender(func() {
		o.surrendered = true
		g.h.schedule(g)
	})
	return nil
}

// successor returns the voter that is up and has most of the log, among those
// on the node to if that is not 0. Equals take turns, by nest and term.
func (g *Group) successor(to ident.Node) (best *peer) {
	for i := range g.peers {
		p := g.peers[(uint64(i)+uint64(g.nest)+g.term)%uint64(len(g.peers))]
		eligible := slices.Contains(g.config.Voters, p.id) && g.isUp(p) && (to == 0 || p.id.Node() == to)
		if eligible && (best == nil || p.match > best.match) {
			best = p
		}
	}
	return best
}

func (g *Group) tendHandover() {
	if g.leadTerm == 0 && (g.handover == nil || !g.handover.surrendered) {
		// The machine is not fit. It has stopped serving without a surrender, so
		// the next leader will wait out its leases.
		g.handover = &handover{surrendered: true, deadline: g.ticks + electionTicks}
	}
	o := g.handover
	if o == nil || !o.surrendered || g.leadTerm != 0 && g.config.soleVoter(g.id) {
		return
	}
	if o.deadline == 0 {
		o.deadline = g.ticks + electionTicks
	}
	if g.ticks >= o.deadline {
		g.stepDown()
		return
	}
	if o.target != nil && !o.target.gone {
		return
	}
	if o.target = g.successor(o.to); o.target == nil {
		g.stepDown()
	} else {
		g.raft.TransferLeader(uint64(o.target.id))
	}
}
