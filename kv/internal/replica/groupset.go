package replica

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A groupSet is an immutable set of groups.
type groupSet struct {
	list   []*Group // In the order of their nests.
	byNest map[ident.Nest]*Group
}

func (s *groupSet) find(nest ident.Nest) *Group { return s.byNest[nest] }

// with returns a set in which g is the replica of nest, or if g is nil, nest has none.
func (s *groupSet) with(nest ident.Nest, g *Group) *groupSet {
	byNest := map[ident.Nest]*Group{}
	maps.Copy(byNest, s.byNest)
	if byNest[nest] = g; g == nil {
		delete(byNest, nest)
	}
	list := slices.SortedFunc(maps.Values(byNest), func(a, b *Group) int { return cmp.Compare(a.nest, b.nest) })
	return &groupSet{list, byNest}
}
