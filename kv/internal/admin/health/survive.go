package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/placement"
)

// A Loss is a size of failure.
type Loss string

// The losses, the largest first.
const (
	Region  Loss = "region"
	Zone    Loss = "zone"
	Node    Loss = "node"
	Nothing Loss = "nothing"
)

// Survives returns the largest further loss that would leave every key available,
// wherever it struck, and a sentence that says more. A damaged replica counts as lost.
func Survives(v cluster.View, reports map[ident.Node]Report) (Loss, string) {
	v.Nests = withOutgoing(v.Nests)
	works := func(m cluster.MemberView, nest ident.Nest) bool {
		return m.Up && !slices.Contains(reports[m.ID].Damaged, nest) && !slices.Contains(reports[m.ID].DamagedAlone, nest)
	}
	spare := len(v.Members)
	for _, n := range v.Nests {
		working := countVoters(v, n, func(m cluster.MemberView) bool { return works(m, n.Nest) })
		spare = min(spare, working-majority(n))
	}
	switch {
	case spare < 0:
		return Nothing, "Some or all keys are unavailable now."
	case spare == 0 && len(v.Members) == 1:
		return Nothing, "The cluster does not survive the loss of its only member."
	case spare == 0:
		return Nothing, "The loss of one more member can make keys unavailable."
	}
	text := "The cluster survives the loss of any one member"
	if spare > 1 {
		text = fmt.Sprintf("The cluster survives the loss of any %d members at once", spare)
	}
	vitalZones, vitalRegions := zones.vital(v, works), regions.vital(v, works)
	switch {
	case !zones.areNamed(v):
		return Node, text + "."
	case len(vitalZones) > 0:
		return Node, text + ", but not of " + strings.Join(vitalZones, " or ") + "."
	case !regions.areNamed(v):
		return Zone, text + ", or of any one zone."
	case len(vitalRegions) > 0:
		return Zone, text + ", or of any one zone. Losing " + strings.Join(vitalRegions, " or ") + " would take keys away until it returns."
	}
	return Region, text + ", or of any one zone or region."
}

// withOutgoing adds an entry for the former voters of each nest that is changing them, since
// such a nest needs both majorities.
func withOutgoing(nests []cluster.NestView) []cluster.NestView {
	all := slices.Clone(nests)
	for _, n := range nests {
		if n.Joint {
			all = append(all, cluster.NestView{Nest: n.Nest, Voters: n.Outgoing})
		}
	}
	return all
}

// zoneProblems names each zone on which a quorum depends even with every member up.
func zoneProblems(v cluster.View) []string {
	return zones.problems(v, "")
}

// regionProblems does the same for regions, if the cluster is meant to survive the loss of one.
func regionProblems(v cluster.View) []string {
	if v.SurviveZone {
		return nil
	}
	return regions.problems(v, ` If surviving the loss of a zone is enough, run "kv survive zone".`)
}

// A replicaTest reports whether a member's replica of a nest works.
type replicaTest func(cluster.MemberView, ident.Nest) bool

// A division divides the members into parts that each fail together.
type division struct {
	word Loss
	of   func(zone string) string // The part that has a zone.
}

var (
	zones   = division{Zone, func(zone string) string { return zone }}
	regions = division{Region, placement.RegionOf}
)

// parts returns the members' parts, sorted. Members that name none share the part "".
func (d division) parts(v cluster.View) (all []string) {
	for _, m := range v.Members {
		all = append(all, d.of(m.Zone))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (d division) areNamed(v cluster.View) bool { return !slices.Equal(d.parts(v), []string{""}) }

func (d division) name(part string) string {
	if part == "" {
		return "the members that have no " + string(d.word)
	}
	return string(d.word) + " " + part
}

// vital names the parts whose loss would now stop a nest.
func (d division) vital(v cluster.View, works replicaTest) (names []string) {
	for _, part := range d.parts(v) {
		if len(d.stoppedWithout(v, part, works)) > 0 {
			names = append(names, d.name(part))
		}
	}
	return names
}

// problems has one for each part on which a quorum depends even with every member up. A cluster
// in one part, or with a floor that spares no voter, has no such aim.
func (d division) problems(v cluster.View, otherRemedy string) (problems []string) {
	all := d.parts(v)
	if staying, _ := Staying(v); len(all) < 2 || min(v.Floor, staying) < 3 {
		return nil
	}
	v.Nests = withOutgoing(v.Nests)
	remedy := fmt.Sprintf("Replicas move to the other %ss by themselves, while members there are up and have room.", d.word)
	if len(all) < v.Floor {
		remedy = fmt.Sprintf("Add members in other %ss: a floor of %d is safest over %[2]d %[1]ss, and there are %[3]d.%[4]s", d.word, v.Floor, len(all), otherRemedy)
	}
	for _, part := range all {
		if stopped := d.stoppedWithout(v, part, func(cluster.MemberView, ident.Nest) bool { return true }); len(stopped) > 0 {
			problems = append(problems, fmt.Sprintf("Losing %s would stop %s, with too few voters elsewhere for a quorum. %s", d.name(part), Nests(stopped), remedy))
		}
	}
	return problems
}

// stoppedWithout returns the nests whose working voters outside part are no majority.
func (d division) stoppedWithout(v cluster.View, part string, works replicaTest) (nests []ident.Nest) {
	for _, n := range v.Nests {
		left := countVoters(v, n, func(m cluster.MemberView) bool { return d.of(m.Zone) != part && works(m, n.Nest) })
		if len(n.Voters) > 0 && left < majority(n) {
			nests = append(nests, n.Nest)
		}
	}
	slices.Sort(nests)
	return slices.Compact(nests) // A nest that is changing its voters is listed twice.
}
