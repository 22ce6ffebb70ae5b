package chaos

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/pogokv/pogokv/bench/chaos/internal/fleet"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func processFaults() []fault {
	return []fault{
		{"kill", (*nemesis).kill},
		{"kill", (*nemesis).kill},
		{"kill-all", (*nemesis).killAll},
		{"freeze", (*nemesis).freeze},
		{"freeze", (*nemesis).freeze},
		{"restart", (*nemesis).stop},
		{"wipe", (*nemesis).wipe},
		{"join", (*nemesis).join},
		{"loss", (*nemesis).lose},
		{"drain", (*nemesis).drain},
	}
}

func (n *nemesis) kill(ctx context.Context) error {
	victim, down := workload.Pick(n.Dice, n.members()), n.Between(0, 3*time.Second).Round(time.Millisecond)
	n.journal.Tell("killing %s for %v", victim.Name, down)
	victim.Kill()
	workload.Sleep(ctx, down)
	return n.restart(victim)
}

func (n *nemesis) killAll(context.Context) error {
	n.journal.Tell("killing every node")
	members := n.members()
	for _, m := range members {
		m.Dismiss()
		_ = m.Process().Kill() // All at once; Kill below waits.
	}
	for _, m := range members {
		m.Kill()
	}
	return n.restart(members...)
}

func (n *nemesis) freeze(ctx context.Context) error {
	victim, frozen := workload.Pick(n.Dice, n.members()), n.pastLease()
	n.journal.Tell("freezing %s for %v", victim.Name, frozen)
	if err := victim.Freeze(true); err != nil {
		return workload.Blame("node exited", err)
	}
	workload.Sleep(ctx, frozen)
	return victim.Freeze(false)
}

func (n *nemesis) stop(ctx context.Context) error {
	victim := workload.Pick(n.Dice, n.members())
	ctx, cancel := context.WithTimeout(ctx, workload.Patience)
	defer cancel()
	// A process that has only just begun has yet to catch signals.
	if err := victim.Ready(ctx); err != nil {
		return workload.Blame("restart", err)
	}
	n.journal.Tell("stopping and starting %s", victim.Name)
	if err := victim.Stop(ctx); err != nil {
		return workload.Blame("restart", err)
	}
	return n.restart(victim)
}

// destroy kills a member and empties its directory, once that cannot cost any
// nest its majority.
func (n *nemesis) destroy(ctx context.Context, verb string) (*fleet.Node, error) {
	n.fair.Lock()
	defer n.fair.Unlock()
	if err := n.awaitWhole(ctx); err != nil {
		return nil, err
	}
	victim := workload.Pick(n.Dice, n.members())
	n.journal.Tell("%s %s", verb, victim.Name)
	victim.Kill()
	return victim, os.RemoveAll(victim.Dir)
}

func (n *nemesis) wipe(ctx context.Context) error {
	victim, err := n.destroy(ctx, "wiping")
	if err != nil {
		return err
	}
	return n.restart(victim)
}

func (n *nemesis) join(ctx context.Context) error {
	node, err := n.fleet.Add()
	if err != nil {
		return err
	}
	n.journal.Tell("adding %s", node.Name)
	if err := n.admit(ctx, []*fleet.Node{node}, n.members()); err != nil || len(n.members()) <= n.nodes+1 {
		return err
	}
	return n.drain(ctx)
}

// makeSpare sees to it that a member can go, and the floor still be met.
func (n *nemesis) makeSpare(ctx context.Context) error {
	if len(n.members()) > max(minNodes, n.nodes-1) {
		return nil
	}
	return n.join(ctx)
}

func (n *nemesis) lose(ctx context.Context) error {
	if err := n.makeSpare(ctx); err != nil {
		return err
	}
	victim, err := n.destroy(ctx, "losing")
	if err != nil {
		return err
	}
	n.forget(victim)
	// The floor must return unattended, before anyone says that the node is lost.
	err = workload.Eventually(ctx, "floor", func(ctx context.Context) error {
		status, err := n.memberEndpoints()[0].db.Status(ctx)
		if err == nil && status.BelowFloor > 0 {
			return errors.New("it has not returned since " + victim.Name + " was lost")
		}
		return err
	})
	if err != nil {
		return err
	}
	return n.remove(ctx, victim)
}

func (n *nemesis) drain(ctx context.Context) error {
	if err := n.makeSpare(ctx); err != nil {
		return err
	}
	victim := workload.Pick(n.Dice, n.members())
	ctx, cancel := context.WithTimeout(ctx, 2*workload.Patience)
	defer cancel()
	// Until a wiped node is ready, its name is that of its former self.
	if err := victim.Ready(ctx); err != nil {
		return workload.Blame("drain", err)
	}
	n.journal.Tell("draining %s", victim.Name)
	victim.Dismiss()
	if err := n.remove(ctx, victim); err != nil {
		return err
	}
	if err := victim.Wait(ctx); err != nil {
		return workload.Blame("drain", err)
	}
	n.forget(victim)
	return os.RemoveAll(victim.Dir)
}

// remove has a node taken off the cluster's list, and waits for that.
func (n *nemesis) remove(ctx context.Context, victim *fleet.Node) error {
	other := slices.DeleteFunc(n.memberEndpoints(), func(d *endpoint) bool { return d.node == victim })[0]
	known := false // A member that is cut off may not have heard of a new one yet.
	return workload.Eventually(ctx, "drain", func(ctx context.Context) error {
		status, err := other.db.Status(ctx)
		for _, listed := range status.Nodes {
			if listed.Name == victim.Name {
				known = true
				return errors.Join(errors.New(victim.Name+" is still listed"), other.db.RemoveNode(ctx, victim.Name))
			}
		}
		if err == nil && !known {
			return errors.New(other.node.Name + " has never listed " + victim.Name)
		}
		return err
	})
}
