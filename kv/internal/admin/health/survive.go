package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

// Survives says which further failures would leave every key available.
func Survives(v cluster.View) string {
	spare := len(v.Members)
	for _, n := range v.Nests {
		spare = min(spare, votersUp(v, n)-majority(n))
	}
	switch {
	case spare < 0:
		return "Some or all keys are unavailable now."
	case spare == 0 && len(v.Members) == 1:
		return "The cluster does not survive the loss of its only member."
	case spare == 0:
		return "The loss of one more member can make keys unavailable."
	}
	text := "The cluster survives the loss of any one member"
	if spare > 1 {
		text = fmt.Sprintf("The cluster survives the loss of any %d members at once", spare)
	}
	all := zones(v)
	vital := slices.DeleteFunc(slices.Clone(all), func(zone string) bool {
		return len(stoppedWithout(v, zone, func(m cluster.MemberView) bool { return m.Up })) == 0
	})
	switch {
	case len(all) == 1 && all[0] == "":
		return text + "."
	case len(vital) == 0:
		return text + ", or of any one zone."
	}
	for i, zone := range vital {
		vital[i] = zoneName(zone)
	}
	return text + ", but not of " + strings.Join(vital, " or ") + "."
}

// zoneProblems names each zone on which a quorum depends even with every member
// up. A cluster in one zone, or with a floor that spares no voter, has no such aim.
func zoneProblems(v cluster.View) (problems []string) {
	all := zones(v)
	if staying, _ := Staying(v); len(all) < 2 || min(v.Floor, staying) < 3 {
		return nil
	}
	remedy := "Replicas move to the other zones by themselves, while members there are up and have room."
	if len(all) < v.Floor {
		remedy = fmt.Sprintf("Add members in other zones: a floor of %d is safest over %d zones, and there are %d.", v.Floor, v.Floor, len(all))
	}
	for _, zone := range all {
		if stopped := stoppedWithout(v, zone, func(cluster.MemberView) bool { return true }); len(stopped) > 0 {
			problems = append(problems, fmt.Sprintf("Losing %s would stop %s, with too few voters elsewhere for a quorum. %s", zoneName(zone), Nests(stopped), remedy))
		}
	}
	return problems
}

// stoppedWithout returns the nests whose working voters outside zone are no majority.
func stoppedWithout(v cluster.View, zone string, works func(cluster.MemberView) bool) (nests []ident.Nest) {
	for _, n := range v.Nests {
		left := countVoters(v, n, func(m cluster.MemberView) bool { return m.Zone != zone && works(m) })
		if len(n.Voters) > 0 && left < majority(n) {
			nests = append(nests, n.Nest)
		}
	}
	return nests
}

// zones returns the members' zones, sorted. Members with none share the zone "".
func zones(v cluster.View) (all []string) {
	for _, m := range v.Members {
		all = append(all, m.Zone)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func zoneName(zone string) string {
	if zone == "" {
		return "the members that have no zone"
	}
	return "zone " + zone
}
