// Package health says, in an operator's words, what is wrong with a cluster, what
// to do about it, and which failures it would survive. It does no I/O.
package health

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

// A Report is what only a member itself knows.
type Report struct {
	Damaged      []ident.Nest // Its replicas that are waiting to be rebuilt.
	DamagedAlone []ident.Nest // Its damaged replicas that have no sound one to be rebuilt from.
	Reaches      []ident.Node // The members to which it has a connection.
}

// Problems lists what is wrong, the gravest first. It is never nil. reports has
// an entry for each member that answered. All advice works in the present state.
func Problems(v cluster.View, reports map[ident.Node]Report) []string {
	v, partitions := findPartitions(v, reports)
	problems := append([]string{}, quorumProblems(v)...)
	problems = append(problems, partitions...)
	for _, m := range v.Members {
		problems = append(problems, memberProblems(v, m, reports[m.ID])...)
	}
	problems = append(problems, floorProblems(v)...)
	problems = append(problems, zoneProblems(v)...)
	return append(problems, regionProblems(v)...)
}

// Below returns the nests that have fewer than floor voters up.
func Below(v cluster.View, floor int) (nests []ident.Nest) {
	for _, n := range v.Nests {
		if votersUp(v, n) < floor {
			nests = append(nests, n.Nest)
		}
	}
	return nests
}

// Unavailable counts the nests that have no quorum, or no keeper that is up.
func Unavailable(v cluster.View) (count int) {
	for _, n := range v.Nests {
		if keeper, _ := v.Member(n.Keeper); !keeper.Up || lacksQuorum(v, n) {
			count++
		}
	}
	return count
}

// Staying counts the members that are not leaving, and those of them that are up.
func Staying(v cluster.View) (all, up int) {
	for _, m := range v.Members {
		if !m.Leaving {
			all++
			if m.Up {
				up++
			}
		}
	}
	return all, up
}

// countVoters counts the voters of a group that match.
func countVoters(v cluster.View, n cluster.NestView, matches func(cluster.MemberView) bool) (count int) {
	for _, id := range n.Voters {
		if m, _ := v.Member(id); matches(m) {
			count++
		}
	}
	return count
}

func votersUp(v cluster.View, n cluster.NestView) int {
	return countVoters(v, n, func(m cluster.MemberView) bool { return m.Up })
}

func majority(n cluster.NestView) int { return len(n.Voters)/2 + 1 }

func lacksQuorum(v cluster.View, n cluster.NestView) bool {
	return len(n.Voters) > 0 && votersUp(v, n) < majority(n)
}

// canRepair reports whether every group has the quorum that a change of members needs.
func canRepair(v cluster.View) bool {
	return !lacksQuorum(v, v.Registry) && !slices.ContainsFunc(v.Nests, func(n cluster.NestView) bool { return lacksQuorum(v, n) })
}

// Nests names a few nests, and counts more.
func Nests(nests []ident.Nest) string {
	const few = 8
	if len(nests) > few {
		return fmt.Sprintf("%d nests", len(nests))
	}
	var names []string
	for _, n := range nests {
		if n == ident.Registry {
			names = append(names, "registry")
		} else {
			names = append(names, strconv.Itoa(int(n)))
		}
	}
	if len(names) == 1 {
		return "nest " + names[0]
	}
	return "nests " + strings.Join(names, ", ")
}
