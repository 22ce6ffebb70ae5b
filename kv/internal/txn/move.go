package txn

import (
	"sync"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// takeIn moves here those cells of an ant that this node accepts: each to its
// home if we keep that, and the others together to one of our nests.
func (c *Coordinator) takeIn(ant *msg.Ant) {
	r := c.router
	self, nests := r.Cluster.Self(), r.Cluster.Settings().Nests
	if r.Ants.Off && !ant.Homeward {
		return
	}
	shelter, sheltered := c.shelter(ant.From)
	groups := map[ident.Nest][]msg.MovingCell{}
	var guests []string
	for _, p := range ant.Cells {
		to := ident.Home(p.Key, nests)
		switch {
		case r.Cluster.Keeper(to) == self:
			if !ant.Homeward {
				r.Ants.Offer(p.Key, p.Gain, true)
			}
		case !ant.Homeward && sheltered && r.Ants.Offer(p.Key, p.Gain, false):
			to, guests = shelter, append(guests, p.Key)
		default:
			continue
		}
		if to != ant.From {
			groups[to] = append(groups[to], p)
		}
	}
	// A copy's slot has become the cell's, and a keeper needs no copy.
	r.Holder.Evict(guests...)

	var moves sync.WaitGroup
	for to, passengers := range groups {
		moves.Go(func() { c.move(ant.From, to, passengers) })
	}
	moves.Wait()
	for _, key := range guests {
		r.Ants.Withdraw(key)
	}
}

// shelter picks one of our nests for the guests from another. Different sources
// get different ones, so that guests spread over all.
func (c *Coordinator) shelter(from ident.Nest) (ident.Nest, bool) {
	var ours []ident.Nest
	for i := range ident.Nest(c.router.Cluster.Settings().Nests) {
		if n := c.nest(i); n != nil && i != from && n.Shelters(msg.Redundancy{}) {
			ours = append(ours, i)
		}
	}
	if len(ours) == 0 {
		return 0, false
	}
	return ours[int(from)%len(ours)], true
}

// move carries cells from one nest to another, which is the anchor. The source
// locks them and hands them back, and each cell's home turns its trail. A nest
// with two of these roles plays both in one entry.
func (c *Coordinator) move(from, to ident.Nest, passengers []msg.MovingCell) {
	a := c.begin(to)
	if a == nil {
		return
	}
	leave := msg.Part{Nest: from}
	for _, p := range passengers {
		leave.Ops = append(leave.Ops, cell.Op{Action: cell.Leave, Key: p.Key, To: to})
	}
	if !a.anchor.Shelters(msg.Redundancy{}) {
		a.end()
		return
	}
	source := c.router.Cluster.Keeper(from)
	left, ok := a.prepare(leave)
	if !c.point("move/left") {
		return
	}
	var plan movePlan
	if ok = ok && a.anchor.Shelters(left[0].Redundancy); ok {
		plan = planMove(from, to, c.router.Cluster.Settings().Nests, passengers, left[0].Results)
		_, ok = a.prepare(plan.redirects...)
	}
	if !c.point("move/prepared") {
		return
	}
	if ok && a.commit(plan.arrivals).Outcome == msg.Served {
		a.anchor.Welcome(plan.aboard)
		for _, p := range plan.aboard {
			c.router.Hints.Learn(p.Key, to)
		}
		c.router.Ants.Note(ants.MovedIn, plan.aboard[0].Key, len(plan.aboard), source)
	}
	if c.point("move/decided") {
		a.end()
	}
}

// A movePlan is the rest of a move, once the source has said which cells go.
type movePlan struct {
	aboard    []msg.MovingCell
	redirects []msg.Part
	arrivals  []cell.Op
}

func planMove(from, to ident.Nest, nests int, passengers []msg.MovingCell, left []cell.Result) (plan movePlan) {
	homes := map[ident.Nest][]cell.Op{}
	for i, p := range passengers {
		op := cell.Op{Action: cell.Arrive, Key: p.Key, Cell: left[i].Cell, From: from}
		switch left[i].Status {
		case cell.OK:
		case cell.Absent:
			op.Action = cell.Bury
		default:
			continue
		}
		plan.aboard, plan.arrivals = append(plan.aboard, p), append(plan.arrivals, op)
		if home := ident.Home(p.Key, nests); home != from && home != to {
			homes[home] = append(homes[home], cell.Op{Action: cell.Redirect, Key: p.Key, From: from, To: to})
		}
	}
	for home, ops := range homes {
		plan.redirects = append(plan.redirects, msg.Part{Nest: home, Ops: ops})
	}
	return plan
}
