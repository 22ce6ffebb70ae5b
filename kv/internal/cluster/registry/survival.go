package registry

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// setGoal changes the survival goal. No nest is pinned while that is a region.
func (r *Roster) setGoal(surviveZone bool) {
	if r.SurviveZone = surviveZone; surviveZone {
		return
	}
	r.Nests.List = slices.Clone(r.Nests.List)
	for i := range r.Nests.List {
		r.Nests.List[i].Pinned, r.Nests.List[i].Region = false, ""
	}
}

// pin records a nest's region. A command that was planned before the goal changed does nothing.
func (r *Roster) pin(id ident.Nest, region string) {
	if state := r.Nests.State(id); r.SurviveZone && (state == Open || state == Making) {
		nest := r.Nests.List[id]
		nest.Pinned, nest.Region = true, region
		r.Nests.set(id, nest)
	}
}
