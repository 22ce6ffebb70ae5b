// Package health says, in an operator's words, what is wrong with a cluster and
// what to do about it. It does no I/O, and may import cluster and ident.
package health

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

func votersUp(v cluster.View, n cluster.NestView) (up int) {
	for _, id := range n.Voters {
		if m, _ := v.Member(id); m.Up {
			up++
		}
	}
	return up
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

// Problems lists what is wrong, the gravest first. It is never nil. damaged has
// the replicas that each member is waiting to have rebuilt.
func Problems(v cluster.View, damaged map[ident.Node][]ident.Nest) []string {
	problems := append([]string{}, quorum(v)...)
	for _, m := range v.Members {
		problems = append(problems, member(m, damaged[m.ID])...)
	}
	return append(problems, floor(v)...)
}

func quorum(v cluster.View) (problems []string) {
	lacks := func(n cluster.NestView) bool { return len(n.Voters) > 0 && 2*votersUp(v, n) <= len(n.Voters) }
	var stopped, electing []ident.Nest
	for _, n := range v.Nests {
		if lacks(n) {
			stopped = append(stopped, n.Nest)
		} else if keeper, _ := v.Member(n.Keeper); !keeper.Up {
			electing = append(electing, n.Nest)
		}
	}
	const remedy = `Bring back the members that are down, and service resumes by itself. If they are lost for good, stop the others and run "kv recover" on their directories.`
	if len(stopped) > 0 {
		problems = append(problems, fmt.Sprintf("There is no quorum in %s, whose keys cannot be read or written. %s", Nests(stopped), remedy))
	} else if lacks(v.Registry) {
		problems = append(problems, "There is no quorum in the registry, so the members and the floor cannot change. "+remedy)
	}
	if len(electing) > 0 {
		problems = append(problems, fmt.Sprintf("There is no keeper in %s. An election takes a few seconds; if this lasts, check the network between the members.", Nests(electing)))
	}
	return problems
}

func member(m cluster.MemberView, damaged []ident.Nest) (problems []string) {
	down := m.Name + " is down"
	if m.Silent >= time.Second {
		down += fmt.Sprintf(" (silent for %v)", m.Silent.Round(time.Second))
	}
	switch {
	case !m.Up && m.Leaving:
		problems = append(problems, down+", and is being removed. It is forgotten once the others have rebuilt its replicas.")
	case !m.Up:
		problems = append(problems, fmt.Sprintf(`%s. Start it again, or if it is lost for good, run "kv node remove %s".`, down, m.Name))
	case m.Leaving:
		problems = append(problems, m.Name+" is leaving. Keep it running until it is no longer listed.")
	}
	if m.Up && m.LowOnSpace {
		problems = append(problems, m.Name+"'s disk is full, or nearly. Free space on it, or delete keys.")
	}
	if len(damaged) > 0 {
		problems = append(problems, fmt.Sprintf(`%s has damaged data in %s, which is being rebuilt from the other replicas. Check its disk, and run "kv check".`, m.Name, Nests(damaged)))
	}
	return problems
}

func floor(v cluster.View) []string {
	all, up := Staying(v)
	below, registry := Below(v, v.Floor), votersUp(v, v.Registry)
	switch {
	case len(v.Members) == 1:
		return nil // A lone node is an ordinary way to run, whatever its floor.
	case all < v.Floor:
		return []string{fmt.Sprintf(`There are fewer members (%d) than the floor (%d), so every nest is below it. Add members with "kv serve --join", or run "kv floor %d".`, all, v.Floor, max(all, 1))}
	case len(below) == 0 && len(v.Registry.Voters) > 0 && registry < v.Floor:
		return []string{fmt.Sprintf("The floor of %d is not met in the registry, which lists the members. With a quorum and a spare member it is restored by itself; stop no other member until then.", v.Floor)}
	case len(below) == 0:
		return nil
	case up < v.Floor:
		return []string{fmt.Sprintf("The floor of %d is not met in %s, and no spare member is up to restore it. Bring back those that are down, or add one.", v.Floor, Nests(below))}
	}
	return []string{fmt.Sprintf(`The floor of %d is not met in %s. With a quorum it is restored by itself; a member that is down is first given the time of --replace-after.`, v.Floor, Nests(below))}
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
