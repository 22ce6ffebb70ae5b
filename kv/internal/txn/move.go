package txn

import (
	"sync"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// moveIn moves here those cells of an ant that this node accepts: each to its
// home if we keep that, and the others together to one of our nests.
func (c *Coordinator) moveIn(ant *msg.Ant) {
	r := c.router
	self, homes := r.Cluster.Self(), r.Hints.Homes()
	if r.Ants.Off && !ant.Homeward {
		return
	}
	destination, hasDestination := c.destination(ant.From)
	groups := map[ident.Nest][]msg.MovingCell{}
	var awayFromHome []string
	for _, m := range ant.Cells {
		to := homes.Home(m.Key)
		switch {
		case r.Cluster.Keeper(to) == self:
			if !ant.Homeward {
				r.Ants.Offer(m.Key, m.Gain, true)
			}
		case !r.Cluster.ReachesKeeper(to): // The trail could not be changed, and the other cells would fail with it.
			continue
		case !ant.Homeward && hasDestination && r.Ants.Offer(m.Key, m.Gain, false):
			to, awayFromHome = destination, append(awayFromHome, m.Key)
		default:
			continue
		}
		if to != ant.From {
			groups[to] = append(groups[to], m)
		}
	}
	// A keeper needs no copy of its own cells, and each cell takes over its copy's slot.
	r.Holder.Evict(awayFromHome...)

	var moves sync.WaitGroup
	for to, cells := range groups {
		moves.Go(func() { c.move(ant.From, to, homes, cells) })
	}
	moves.Wait()
	for _, key := range awayFromHome {
		r.Ants.Withdraw(key)
	}
}

// destination picks one of our nests for cells that leave the nest from and do not go
// home. Different sources get different ones, so that such cells spread over all.
func (c *Coordinator) destination(from ident.Nest) (ident.Nest, bool) {
	var ours []ident.Nest
	for _, i := range c.router.Cluster.Nests().Open {
		if n := c.nest(i); n != nil && i != from && n.CanTakeCells(msg.Redundancy{}) {
			ours = append(ours, i)
		}
	}
	if len(ours) == 0 {
		return 0, false
	}
	return ours[int(from)%len(ours)], true
}

// move carries cells from one nest to another, which is the anchor. The source
// locks them and hands them back, and each cell's home points its trail at the
// destination. A nest with two of these roles plays both in one entry. homes
// may be stale, so each part says whether it takes its nest to be home.
func (c *Coordinator) move(from, to ident.Nest, homes ident.HomeIndex, cells []msg.MovingCell) {
	t := c.begin(to)
	if t == nil {
		return
	}
	leave := msg.Part{Nest: from}
	for _, m := range cells {
		leave.Ops = append(leave.Ops, cell.Op{Action: cell.Leave, If: role(from, homes.Home(m.Key)), Key: m.Key, To: to})
	}
	if !t.anchor.CanTakeCells(msg.Redundancy{}) {
		t.end()
		return
	}
	source := c.router.Cluster.Keeper(from)
	left, ok := t.prepare(leave)
	if !c.point("move/left") {
		return
	}
	var plan movePlan
	if ok = ok && t.mayTakeFrom(&left[0].Reply); ok {
		plan = planMove(from, to, homes, cells, left[0].Results)
		_, ok = t.prepare(plan.redirects...)
	}
	if !c.point("move/prepared") {
		return
	}
	if ok && t.commit(plan.arrivals).Outcome == msg.Served {
		t.anchor.ImportDemand(plan.moving)
		for _, m := range plan.moving {
			c.router.Hints.Learn(m.Key, to)
		}
		c.router.Ants.Note(ants.MovedIn, plan.moving[0].Key, len(plan.moving), source)
	}
	if c.point("move/decided") {
		t.end()
	}
}

// needed returns the redundancy that a destination must have, for cells from a nest that has
// source. So the destination meets the survival goal, or comes as near to it as the source does.
func (c *Coordinator) needed(source msg.Redundancy) msg.Redundancy {
	if c.router.Cluster.SurviveZone() {
		source.PastRegion = 0
	}
	return source
}

// role returns the condition on a nest's part in the move of a cell that has this home.
func role(nest, home ident.Nest) cell.Condition {
	if nest == home {
		return cell.IfHome
	}
	return cell.IfAway
}

// A movePlan is the rest of a move, once the source has said which cells go.
type movePlan struct {
	moving    []msg.MovingCell
	redirects []msg.Part
	arrivals  []cell.Op
}

func planMove(from, to ident.Nest, homes ident.HomeIndex, cells []msg.MovingCell, left []cell.Result) (plan movePlan) {
	redirects := map[ident.Nest][]cell.Op{}
	for i, m := range cells {
		home := homes.Home(m.Key)
		op := cell.Op{Action: cell.Arrive, If: role(to, home), Key: m.Key, Cell: left[i].Cell, From: from}
		switch left[i].Status {
		case cell.OK:
		case cell.Absent:
			op.Action = cell.ArriveTombstone
		default:
			continue
		}
		plan.moving, plan.arrivals = append(plan.moving, m), append(plan.arrivals, op)
		if home != from && home != to {
			redirects[home] = append(redirects[home], cell.Op{Action: cell.Redirect, If: cell.IfHome, Key: m.Key, From: from, To: to})
		}
	}
	for home, ops := range redirects {
		plan.redirects = append(plan.redirects, msg.Part{Nest: home, Ops: ops})
	}
	return plan
}
