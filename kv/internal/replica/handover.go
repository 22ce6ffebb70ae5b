package replica

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A handover ends a leadership. Once begun it runs its course, whether or not anyone
// still waits, because a machine that has surrendered never serves again in that term.
type handover struct {
	to          ident.Node  // Or 0 for the best voter.
	surrendered atomic.Bool // Set by the machine, from any goroutine.
	target      *peer       // Not nil once Raft is transferring leadership.
	deadline    int         // The tick at which the leader gives up on that, and steps down.
}

// HandOver has the machine surrender, and passes leadership to a voter on the node to, or
// to the best voter if that is 0. If the transfer fails, this node steps down. A sole
// voter only surrenders.
func (g *Group) HandOver(ctx context.Context, to ident.Node) error {
	var ending *leadership
	deadline := 0 // For hearing of the successor.
	return g.await(ctx, func(r *replica) (bool, error) {
		if ending == nil {
			if !r.machineLeads() {
				return true, ErrNotLeader
			}
			if to == r.id.Node() {
				return true, nil
			}
			ending = r.lead
			if err := r.beginHandover(to); err != nil {
				return true, err
			}
		}
		if r.lead == ending {
			deadline = r.ticks + electionTicks
			return ending.handover.surrendered.Load() && r.config.soleVoter(r.id), nil
		}
		if r.leader != 0 && r.leader != r.id && (to == 0 || r.leader.Node() == to) {
			return true, nil
		}
		if r.leader == 0 && r.log.term > ending.term && r.ticks < deadline {
			return false, nil
		}
		return true, fmt.Errorf("%w: nest %d stepped down, but the chosen voter did not take over", fault.ErrUnavailable, g.nest)
	})
}

func (r *replica) beginHandover(to ident.Node) error {
	g := r.group
	if r.lead.handover != nil {
		return nil
	}
	if r.successor(to) == nil && (to != 0 || !r.config.soleVoter(r.id)) {
		return fmt.Errorf("%w: nest %d has no such voter that is up to take over", fault.ErrUnavailable, g.nest)
	}
	o := &handover{to: to}
	r.lead.handover = o
	g.machine.Surrender(func() {
		o.surrendered.Store(true)
		g.host.queue.schedule(g)
	})
	return nil
}

// successor returns the voter that is up and has most of the log, among those on the node
// to if that is not 0. Equals take turns, by nest and term.
func (r *replica) successor(to ident.Node) (best *peer) {
	peers := r.lead.peers
	for i := range peers {
		p := peers[(uint64(i)+uint64(r.group.nest)+r.log.term)%uint64(len(peers))]
		eligible := slices.Contains(r.config.Voters, p.id) && p.isUp(r.ticks) && (to == 0 || p.id.Node() == to)
		if eligible && (best == nil || p.match > best.match) {
			best = p
		}
	}
	return best
}

func (r *replica) advanceHandover() {
	l := r.lead
	if !l.machineLeads && (l.handover == nil || !l.handover.surrendered.Load()) {
		// The machine has had to stop serving without a surrender, so the next leader will
		// wait out its leases.
		l.handover = &handover{}
		l.handover.surrendered.Store(true)
	}
	o := l.handover
	if o == nil || !o.surrendered.Load() || l.machineLeads && r.config.soleVoter(r.id) {
		return
	}
	if o.deadline == 0 {
		o.deadline = r.ticks + electionTicks
	}
	if r.ticks >= o.deadline {
		r.stepDown()
		return
	}
	if o.target != nil && !o.target.gone {
		return
	}
	if o.target = r.successor(o.to); o.target == nil {
		r.stepDown()
	} else {
		r.raft.TransferLeader(uint64(o.target.id))
	}
}
