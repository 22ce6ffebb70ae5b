package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/admin/cut"
	"github.com/pogokv/pogokv/kv/internal/admin/health"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// The orders that a check gives to members.
const (
	VerbVerify     = "check-pages"      // Runs Store.VerifyShared.
	VerbPart       = "check-part"       // Its work is WritePart.
	VerbUnfinished = "check-unfinished" // Answers with Unfinished.
)

const (
	// patience bounds the tries at a cut. It spans an election.
	patience = 8 * time.Second
	// oldAge is when a lock or a commit record should long have been settled.
	oldAge = 10 * time.Second
)

const rejoin = "Stop it, move its directory aside and start it again, to rejoin as a new member; if it is the only one, restore a backup."

type check struct {
	Report
	node     *node.Node
	findings []finding
}

// Cluster checks a running cluster. What it cannot check is a problem too.
func Cluster(ctx context.Context, n *node.Node, desk *cut.Desk) (Report, error) {
	c := &check{node: n, Report: Report{Problems: []string{}}}
	members := c.verify(ctx)
	request, age := cut.Request{Verb: VerbPart, Patience: patience}, oldAge+n.Cluster.Settings().Lease
	if deadline, ok := ctx.Deadline(); ok {
		request.Patience, age = min(patience, time.Until(deadline)/3), min(age, time.Until(deadline)*2/3)
	}
	unfinished, due := c.unfinished(ctx, members), time.Now().Add(age)
	for _, m := range members {
		request.Whole = append(request.Whole, m.ID)
	}
	open := n.Cluster.Nests().Open
	if taken, err := desk.Take(ctx, n, request); err == nil {
		open = taken.View.Table.Open
		c.read(taken)
	} else {
		c.problem("Replicas were not compared, nor trails followed, because the nests could not be paused: %v", err)
		for _, m := range members {
			if taken, err := cut.Glance(ctx, n, VerbPart, m); err == nil {
				c.read(taken)
			} else {
				c.problem("%s was not checked: %v", m.Name, err)
			}
		}
	}
	c.judge(c.findings, open)
	c.awaitUnfinished(ctx, members, unfinished, due)
	view := n.Cluster.View()
	staying, _ := health.Staying(view)
	if below := health.Below(view, min(view.Floor, staying)); len(below) > 0 {
		c.problem(`The floor of %d is not met in %s; "kv status" says why.`, view.Floor, health.Nests(below))
	}
	if ctx.Err() != nil {
		return Report{}, fault.Unavailable(ctx.Err())
	}
	return c.Report, nil
}

func votes(view cluster.View, id ident.Node, nest ident.Nest) bool {
	return slices.Contains(view.Nest(nest).Voters, id)
}

// verify returns the members whose files are safe to read through.
func (c *check) verify(ctx context.Context) (sound []cluster.MemberView) {
	view := c.node.Cluster.View()
	errs := make([]error, len(view.Members))
	var orders sync.WaitGroup
	for i, m := range view.Members {
		orders.Go(func() { errs[i] = cut.Member(c.node, m.ID)(ctx, front.AdminRequest{Verb: VerbVerify}, io.Discard) })
	}
	orders.Wait()
	for i, m := range view.Members {
		switch err := errs[i]; {
		case err == nil:
			sound = append(sound, m)
		case errors.Is(err, fault.ErrCorrupt):
			c.problem("%s: %v. %s", m.Name, err, rejoin)
		case slices.ContainsFunc(view.Nests, func(n cluster.NestView) bool { return votes(view, m.ID, n.Nest) }):
			c.problem("%s was not checked: %v", m.Name, err)
		}
	}
	return sound
}

func (c *check) read(taken *cut.Cut) {
	defer taken.Close()
	now := c.node.Cluster.View()
	for _, part := range taken.Parts {
		var surveys []survey
		if err := json.Unmarshal(part.Result, &surveys); err != nil {
			c.problem("%s was not checked: %v", part.Member.Name, err)
		}
		var behind []ident.Nest
		for _, s := range surveys {
			c.findings = append(c.findings, finding{s, part.Member.Name})
			if !s.InCut && !s.Damaged && votes(taken.View, part.Member.ID, s.Nest) && votes(now, part.Member.ID, s.Nest) {
				behind = append(behind, s.Nest)
			}
		}
		if len(behind) > 0 {
			c.problem("%s is too far behind in %s to be compared with the others. Check again once it has caught up.", part.Member.Name, health.Nests(behind))
		}
	}
}

// WritePart is a cut.Work that surveys all of a member's replicas, and has those
// that are damaged rebuilt.
func WritePart(ctx context.Context, share cut.Share, out io.Writer) error {
	var surveys []survey
	for _, sight := range share.Sights {
		if share.Whole {
			s, err := inspect(ctx, sight.View, sight.Group.Nest(), share.Node.Cluster.Settings().Nests)
			if err != nil {
				return err
			}
			if s.Damaged && sight.Damaged(errors.New(s.Faults[0])) {
				s.Faults = append(s.Faults, "this replica is now being rebuilt from another; check the disk")
			} else if s.Damaged {
				s.Faults = append(s.Faults, "there is no other replica; overwrite or delete the damaged keys, or restore a backup")
			}
			s.InCut = sight.InCut
			surveys = append(surveys, s)
		}
		sight.View.Close()
	}
	return json.NewEncoder(out).Encode(surveys)
}

// Unfinished describes the locks and commit records in the nests that n keeps.
func Unfinished(n *node.Node) (all []string) {
	const most = 1000
	for _, g := range n.Cluster.Host().Groups() {
		if g.Nest() == ident.Registry || n.Cluster.Keeper(g.Nest()) != n.Cluster.Self() || len(all) > most {
			continue
		}
		s, err := state.Load(g.Table(), n.Cluster.Settings().Nests)
		if err != nil {
			continue // The survey tells of damage.
		}
		name := func(a state.TxnID) string {
			return fmt.Sprintf("attempt %d of term %d in nest %d", a.Number, a.Term, a.Anchor)
		}
		for a, ops := range s.Prepared() {
			what := "a range of keys"
			if len(ops) > 0 {
				what = fmt.Sprintf("key %.120q", ops[0].Key)
			}
			all = append(all, fmt.Sprintf("Nest %d has an old lock on %s, for %s", g.Nest(), what, name(a)))
		}
		for a := range s.Committed() {
			all = append(all, "There is an old commit record of "+name(a))
		}
	}
	return all
}

// awaitUnfinished reports those of old that are still there when they are due.
func (c *check) awaitUnfinished(ctx context.Context, members []cluster.MemberView, old []string, due time.Time) {
	for len(old) > 0 && ctx.Err() == nil {
		last := time.Now().After(due)
		still := c.unfinished(ctx, members)
		old = slices.DeleteFunc(old, func(s string) bool {
			_, found := slices.BinarySearch(still, s)
			return !found
		})
		if last || len(old) == 0 {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	for _, s := range old[:min(len(old), maxFaults)] {
		c.problem("%s. It is settled once all its nests have a quorum.", s)
	}
}

// unfinished returns the sorted answers of the members that give one.
func (c *check) unfinished(ctx context.Context, members []cluster.MemberView) (all []string) {
	for _, m := range members {
		var out bytes.Buffer
		var own []string
		if cut.Member(c.node, m.ID)(ctx, front.AdminRequest{Verb: VerbUnfinished}, &out) == nil && json.Unmarshal(out.Bytes(), &own) == nil {
			all = append(all, own...)
		}
	}
	slices.Sort(all)
	return all
}
