package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

const (
	// noticeSpread is how much later than this node another may notice that a
	// member has died.
	noticeSpread = 2 * time.Second
	// maxPairs bounds the pairs that a problem names.
	maxPairs = 6
)

// findPartitions reports the nodes that run but cannot reach each other. It
// returns v with every running member up, so that nobody is advised to replace one.
func findPartitions(v cluster.View, reports map[ident.Node]Report) (cluster.View, []string) {
	v.Members = slices.Clone(v.Members)
	reaches := func(from, to ident.Node) bool { return slices.Contains(reports[from].Reaches, to) }
	var pairs []string
	addPair := func(a, b ident.Node) {
		pairs = append(pairs, strings.Join(v.Names([]ident.Node{a, b}), " and "))
	}
	for i, m := range v.Members {
		if _, answered := reports[m.ID]; answered {
			for _, other := range v.Members[:i] {
				if _, answered := reports[other.ID]; answered && !reaches(m.ID, other.ID) && !reaches(other.ID, m.ID) {
					addPair(m.ID, other.ID)
				}
			}
			continue
		}
		witnessed := slices.ContainsFunc(v.Members, func(other cluster.MemberView) bool { return reaches(other.ID, m.ID) })
		if !witnessed || m.Silent < noticeSpread {
			continue
		}
		v.Members[i].Up = true
		addPair(m.ID, v.Self)
		for id := range reports {
			if id != v.Self && !reaches(id, m.ID) {
				addPair(m.ID, id)
			}
		}
	}
	if len(pairs) == 0 {
		return v, nil
	}
	slices.Sort(pairs)
	text := pairs[0] + " cannot reach each other"
	for _, pair := range pairs[1:min(len(pairs), maxPairs)] {
		text += ", nor can " + pair
	}
	if len(pairs) > maxPairs {
		text += fmt.Sprintf(", among %d such pairs", len(pairs))
	}
	return v, []string{text + ". They are running, so check the network between them, and the addresses that they advertise."}
}
