package kv

import (
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/node"
)

// Growth is how far the nests have come in following the members. A cluster makes a nest for
// each member. With more members than the floor, it also hands homes over until the nests have
// about equal shares of the keys. Calls are served meanwhile.
type Growth struct {
	NewNests int `json:"new_nests"` // Those that are being made, and hold no cells yet.
	// ToHandOver is about what share of all keys, from 0 to 1, is yet to change its home.
	// It includes the whole of each handover that is under way.
	ToHandOver float64    `json:"to_hand_over"`
	Handovers  []Handover `json:"handovers"` // Those under way, oldest first.
}

// A Handover makes the nest To the home of some keys, in place of the nest From.
type Handover struct {
	From  int     `json:"from"`
	To    int     `json:"to"`
	Share float64 `json:"share"` // Of all keys, from 0 to 1.
	// Reached is the key at which it goes on, since it works in key order. It is empty
	// before the first batch.
	Reached string `json:"reached"`
}

// handoverCursors says which key each handover has reached, by the handover's number.
type handoverCursors map[uint64]string

// ownCursors returns the cursors in this node's replicas.
func ownCursors(n *node.Node) handoverCursors {
	cursors := handoverCursors{}
	for _, h := range n.Cluster.Nests().Handovers {
		if nest := n.Nest(h.To); nest != nil {
			for _, c := range nest.Home().Home.Cursors {
				cursors[c.Number] = c.Key
			}
		}
	}
	return cursors
}

func growthOf(n *node.Node, view cluster.View, reports map[ident.Node]*selfReport) Growth {
	g := Growth{NewNests: len(view.Making), ToHandOver: n.Cluster.ShareToHandOver(), Handovers: []Handover{}}
	for _, h := range view.Table.Handovers {
		handover := Handover{From: int(h.From), To: int(h.To), Share: float64(h.Hashes.Size()) / ident.Hashes}
		for _, r := range reports {
			if r != nil {
				handover.Reached = max(handover.Reached, r.Cursors[h.Number])
			}
		}
		g.Handovers = append(g.Handovers, handover)
	}
	return g
}
