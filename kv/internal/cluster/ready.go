package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

const (
	// maxReadyPause is about the longest time between two looks at readiness.
	// Nothing signals that a replica has caught up, so that is polled.
	maxReadyPause = 10 * time.Millisecond
	// optionalWait is how long after its start a node waits for what it can serve
	// without: members that do not answer, a registry without a keeper, and a lost region.
	optionalWait = 3 * time.Second
)

// WaitReady returns when every nest has a keeper that this node reaches, its
// replicas have caught up, and no nest that lacks voters still needs it. From
// then on another node may be stopped.
func (c *Cluster) WaitReady(ctx context.Context) error {
	reminded := time.Now()
	loop := retry.Loop{Endless: true, MaxSpan: maxReadyPause}
	for changed := c.Changed(); loop.Next(ctx, c.life.ctx, changed); {
		changed = c.Changed()
		awaited := c.readiness.awaited()
		if awaited == "" {
			return c.Err()
		}
		if time.Since(reminded) > remindEvery {
			reminded = time.Now()
			c.opts.Logger.Warn("not ready yet", "for", awaited)
		}
		loop.BackOff(errors.New("waiting for " + awaited))
	}
	return cmp.Or(c.Err(), loop.Err())
}

// A readiness judges whether a node that has started can serve.
type readiness struct {
	*observer
	host         *replica.Host // Nil for a visitor.
	serving      func(*replica.Group) bool
	ownEntryDone func() bool
}

// awaited says what keeps this node from being ready, if anything.
func (r *readiness) awaited() string {
	early := time.Since(r.started) < optionalWait
	if name := r.unheardFrom(); name != "" && early {
		return "word from " + name
	}
	for _, report := range r.groups.inService() {
		name := fmt.Sprintf("nest %d", report.Nest)
		if report.Nest == ident.Registry {
			name = "the registry"
		}
		switch {
		case !r.peers.reaches(report.keeper()):
			if early || report.Nest != ident.Registry && !r.isInLostRegion(report) {
				return name + " to have a keeper, which takes a majority of its members" + r.listDown()
			}
		case r.self.visitor:
		case r.lacksReplica(report):
			return "this node to receive its copy of " + name
		case r.isBehind(report):
			return name + " to catch up"
		}
	}
	if early && !r.self.visitor && !r.ownEntryDone() {
		return "this node's name and address to be recorded"
	}
	return ""
}

// isInLostRegion reports whether a nest belongs to another region, and has no majority that this
// node reaches. The other regions go on without it.
func (r *readiness) isInLostRegion(report groupReport) bool {
	roster := r.members.roster()
	nest := roster.Nests.List[report.Nest]
	self, isMember := roster.Member(r.self.id)
	return nest.Pinned && (!isMember || placement.RegionOf(self.Zone) != nest.Region) && !r.peers.reachesMajority(report.Config.Voters)
}

// unheardFrom names a member that has neither sent gossip nor failed a dial.
func (r *readiness) unheardFrom() string {
	roster, peers := r.members.roster(), r.peers.snapshot()
	for _, m := range roster.Members {
		if p := peers[m.ID]; m.ID != r.self.id && (!p.dialled || p.up() && p.stateConn != p.conn) {
			return m.Name
		}
	}
	return ""
}

// listDown lists the members that are down, for an error message.
func (r *readiness) listDown() (list string) {
	for _, m := range r.view().Members {
		if !m.Up {
			list += fmt.Sprintf("; %s (%s) is down", m.Name, m.Addr)
		}
	}
	return list
}

// lacksReplica reports whether this node is still becoming a voter of a group,
// or could be one of a group that is below the floor.
func (r *readiness) lacksReplica(report groupReport) bool {
	voters := nodesOf(report.Config.Voters)
	if slices.Contains(voters, r.self.id) {
		return report.Config.Joint() || r.host.Group(report.Nest) == nil
	}
	roster := r.members.roster()
	if self, _ := roster.Member(r.self.id); self.Leaving || r.lowOnSpace() {
		return false
	}
	return len(slices.DeleteFunc(voters, roster.IsRetired)) < roster.Floor
}

// isBehind reports whether this node's replica of a group has yet to catch up,
// or leads the group and does not serve yet.
func (r *readiness) isBehind(report groupReport) bool {
	g := r.host.Group(report.Nest)
	if g == nil {
		return false
	}
	s := g.Status()
	return report.Config.Has(s.Self) && (!s.CaughtUp || s.Leader == r.self.id && !r.serving(g))
}
