package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	// Catching up and serving are polled, eagerly at first.
	firstReadyPause, lastReadyPause = 200 * time.Microsecond, 20 * time.Millisecond
	// patience is how long after its start a node waits for what it can serve
	// without: members that do not answer, and a registry without a keeper.
	patience = 3 * time.Second
)

// WaitReady returns when every nest has a keeper that this node reaches, its
// replicas have caught up, and no nest that lacks voters still needs it. From
// then on another node may be stopped.
func (c *Cluster) WaitReady(ctx context.Context) error {
	reminded := time.Now()
	for wait := firstReadyPause; ; wait = min(wait+wait/4, lastReadyPause) {
		changed := c.Changed()
		awaited := c.awaited()
		if err := c.Err(); err != nil || awaited == "" {
			return err
		}
		if time.Since(reminded) > remindEvery {
			reminded = time.Now()
			c.log.Warn("not ready yet", "for", awaited)
		}
		if !pause(ctx, wait, changed) {
			return fault.Unavailable(fmt.Errorf("waiting for %s: %w", awaited, context.Cause(ctx)))
		}
	}
}

// awaited says what keeps this node from being ready, if anything.
func (c *Cluster) awaited() string {
	patient := time.Since(c.started) < patience
	if name := c.unmet(); name != "" && patient {
		return "word from " + name
	}
	for _, r := range c.latestReports() {
		name := fmt.Sprintf("nest %d", r.Nest)
		if r.Nest == ident.Registry {
			name = "the registry"
		}
		if !c.reaches(r.keeper()) {
			if r.Nest == ident.Registry && !patient {
				continue
			}
			return name + " to have a keeper, which takes a majority of its members" + c.absent()
		}
		if c.opts.Visitor {
			continue
		}
		if c.needed(r) {
			return "this node to receive its copy of " + name
		}
		if g := c.Host().Group(r.Nest); g != nil {
			s := g.Status()
			if r.Config.Has(s.Self) && (!s.CaughtUp || s.Leader == c.self && !c.serving(g)) {
				return name + " to catch up"
			}
		} else if slices.Contains(nodesOf(r.Config.Voters), c.self) {
			return "this node to receive its copy of " + name
		}
	}
	if patient && c.renaming.Load() {
		return "this node's name and address to be recorded"
	}
	return ""
}

// unmet names a member that has neither briefed this node nor failed a dial.
func (c *Cluster) unmet() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.roster.Load().Members {
		if m.ID == c.self {
			continue
		}
		if p := c.peerLocked(m.ID); !p.tried || p.conn != nil && p.saidOn != p.conn {
			return m.Name
		}
	}
	return ""
}

// absent lists the members that are down, for an error message.
func (c *Cluster) absent() (list string) {
	for _, m := range c.View().Members {
		if !m.Up {
			list += fmt.Sprintf("; %s (%s) is down", m.Name, m.Addr)
		}
	}
	return list
}

// needed reports whether a group lacks voters and this node could be one, or is
// just becoming one.
func (c *Cluster) needed(r report) bool {
	voters := nodesOf(r.Config.Voters)
	if slices.Contains(voters, c.self) {
		return r.Config.Joint()
	}
	roster := c.roster.Load()
	if self, _ := roster.Member(c.self); self.Leaving || c.store.LowOnSpace() {
		return false
	}
	return len(slices.DeleteFunc(voters, roster.IsRetired)) < roster.Floor
}
