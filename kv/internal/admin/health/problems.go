package health

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

func quorumProblems(v cluster.View) (problems []string) {
	var stopped, electing []ident.Nest
	for _, n := range v.Nests {
		if lacksQuorum(v, n) {
			stopped = append(stopped, n.Nest)
		} else if keeper, _ := v.Member(n.Keeper); !keeper.Up {
			electing = append(electing, n.Nest)
		}
	}
	const remedy = `Bring back the members that are down, and service resumes by itself. If they are lost for good, stop the others and run "kv recover --force" on their directories.`
	if len(stopped) > 0 {
		problems = append(problems, fmt.Sprintf("There is no quorum in %s, whose keys cannot be read or written. %s", Nests(stopped), remedy))
	} else if lacksQuorum(v, v.Registry) {
		problems = append(problems, "There is no quorum in the registry, so the members and the floor cannot change. "+remedy)
	}
	if len(electing) > 0 {
		problems = append(problems, fmt.Sprintf("There is no keeper in %s. An election takes a few seconds; if this lasts, check the network between the members.", Nests(electing)))
	}
	return problems
}

func memberProblems(v cluster.View, m cluster.MemberView, report Report) (problems []string) {
	switch {
	case !m.Up:
		problems = append(problems, downProblem(v, m))
	case m.Leaving:
		problems = append(problems, m.Name+" is leaving. Keep it running until it is no longer listed.")
	}
	if !m.Up && m.OtherCluster {
		problems = append(problems, fmt.Sprintf("%s's address, %s, leads to another cluster. Check the directory of the node there. If that cluster replaces this one, open visitors again, and join members to it on empty directories.", m.Name, m.Addr))
	}
	if m.Up && m.LowOnSpace {
		problems = append(problems, m.Name+"'s disk is full, or nearly. Free space on it, or delete keys.")
	}
	if len(report.Damaged) > 0 {
		problems = append(problems, fmt.Sprintf(`%s has damaged data in %s, which is being rebuilt from the other replicas. Check its disk, and run "kv check".`, m.Name, Nests(report.Damaged)))
	}
	if len(report.DamagedAlone) > 0 {
		problems = append(problems, fmt.Sprintf(`%s has damaged data in %s, and no sound replica to rebuild it from. Check its disk, and run "kv check" to see what is lost.`, m.Name, Nests(report.DamagedAlone)))
	}
	return problems
}

// downProblem advises removing a member only if that would be accepted and would finish.
func downProblem(v cluster.View, m cluster.MemberView) string {
	down := m.Name + " is down"
	if m.Silent >= time.Second {
		down += fmt.Sprintf(" (silent for %v)", m.Silent.Round(time.Second))
	}
	_, up := Staying(v)
	switch {
	case !canRepair(v):
		return down + ". Start it again; without a quorum it cannot be replaced."
	case m.Leaving:
		return down + ", and is being removed. It is forgotten once the others have rebuilt its replicas."
	case up < v.Floor:
		return fmt.Sprintf(`%s. Start it again, or if it is lost for good, start a node on an empty directory with "--name %s --join %s" and its other flags, and that node takes its place.`,
			down, shellWord(m.Name), shellWord(liveAddr(v)))
	}
	return fmt.Sprintf(`%s. Start it again, or if it is lost for good, run "kv node remove %s".`, down, shellWord(m.Name))
}

func liveAddr(v cluster.View) string {
	for _, m := range v.Members {
		if m.Up && !m.Leaving {
			return m.Addr
		}
	}
	return "ADDRESS"
}

var plainWord = regexp.MustCompile(`^[\w.:/@-]+$`)

// shellWord quotes text for a command that the operator may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func floorProblems(v cluster.View) []string {
	all, up := Staying(v)
	below, registry := Below(v, v.Floor), votersUp(v, v.Registry)
	switch {
	case len(v.Members) == 1:
		return nil // A lone node is an ordinary way to run, whatever its floor.
	case !canRepair(v):
		return nil // Nothing can be done about the floor until the quorum is back.
	case all < v.Floor:
		return []string{fmt.Sprintf(`There are fewer members (%d) than the floor (%d), so every nest is below it. Add members with "kv serve --join", or run "kv floor %d".`, all, v.Floor, max(all, 1))}
	case len(below) == 0 && len(v.Registry.Voters) > 0 && registry < v.Floor:
		return []string{fmt.Sprintf("The floor of %d is not met in the registry, which lists the members. With a spare member it is restored by itself; stop no other member until then.", v.Floor)}
	case len(below) == 0:
		return nil
	case up < v.Floor:
		return []string{fmt.Sprintf("The floor of %d is not met in %s, and no spare member is up to restore it. Bring back those that are down, or add one.", v.Floor, Nests(below))}
	}
	return []string{fmt.Sprintf(`The floor of %d is not met in %s. It is restored by itself; a member that is down is first given the time of --replace-after.`, v.Floor, Nests(below))}
}
