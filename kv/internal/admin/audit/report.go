package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// A Report is what package kv documents as CheckReport.
type Report struct {
	Cells, Trails, Locks, Replicas int
	Problems                       []string
}

func (r *Report) problem(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

// A finding is a survey, and whose replica it is of.
type finding struct {
	survey
	member string
}

func groupName(nest ident.Nest) string {
	if nest == ident.Registry {
		return "the registry"
	}
	return fmt.Sprintf("nest %d", nest)
}

// judge adds what the findings show, each alone and together. open lists the nests that may have cells.
func (r *Report) judge(findings []finding, open []ident.Nest) {
	byNest := map[ident.Nest][]finding{}
	for _, f := range findings {
		for _, fault := range f.Faults {
			r.problem("%s, %s: %s", f.member, groupName(f.Nest), fault)
		}
		if f.Nest != ident.Registry {
			byNest[f.Nest] = append(byNest[f.Nest], f)
			r.Replicas++
		}
	}
	sound := map[ident.Nest]survey{}
	for _, nest := range slices.Sorted(maps.Keys(byNest)) {
		best := r.compare(byNest[nest])
		r.Cells, r.Trails, r.Locks = r.Cells+best.Cells, r.Trails+best.Trails, r.Locks+best.Locks
		if best.comparable() {
			sound[nest] = best
		}
	}
	if !slices.ContainsFunc(open, func(nest ident.Nest) bool { return !sound[nest].InCut }) {
		r.follow(sound)
	}
}

func (s survey) comparable() bool { return s.InCut && !s.Damaged }

// compare returns the replica of a nest that most others agree with.
func (r *Report) compare(replicas []finding) survey {
	var camps [][]finding
	for _, f := range replicas {
		if !f.comparable() {
			continue
		}
		if i := slices.IndexFunc(camps, func(c []finding) bool { return bytes.Equal(c[0].Digest, f.Digest) }); i >= 0 {
			camps[i] = append(camps[i], f)
		} else {
			camps = append(camps, []finding{f})
		}
	}
	if len(camps) == 0 {
		return slices.MaxFunc(replicas, func(a, b finding) int { return cmp.Compare(a.Cells, b.Cells) }).survey
	}
	slices.SortStableFunc(camps, func(a, b []finding) int { return len(b) - len(a) })
	if len(camps) > 1 {
		var sides []string
		for _, camp := range camps {
			var names []string
			for _, f := range camp {
				names = append(names, f.member)
			}
			sides = append(sides, strings.Join(names, " and "))
		}
		r.problem("The replicas of nest %d differ: %s. Take a backup, and replace the member that differs from most.", replicas[0].Nest, strings.Join(sides, " against "))
	}
	return camps[0][0].survey
}

// follow checks that each key has one home, and matches trails with guests. A home has a cell
// or a trail for a key and never both, so if they match, every cell lives in exactly one nest.
func (r *Report) follow(all map[ident.Nest]survey) {
	var homes []state.Home
	hosts := map[ident.Nest]*tally{}
	for nest, s := range all {
		homes = append(homes, s.Home)
		at(hosts, nest).merge(s.Guests)
		for host, t := range s.TrailsTo {
			at(hosts, host).merge(*t)
		}
	}
	if !state.CoverOnce(homes, "", "") {
		r.problem("The shares of the nests do not give each key exactly one home. Take a backup, and restore it.")
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		if t := hosts[host]; !t.balanced() {
			r.problem("The trails to nest %d do not match the cells there%s.", host, t.culprit(0))
		}
	}
}
