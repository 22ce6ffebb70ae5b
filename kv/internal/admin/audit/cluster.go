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

	"github.com/pogokv/pogokv/kv/internal/admin/health"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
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
	VerbSurvey     = "check-survey"     // Runs WriteSurveys.
	VerbUnfinished = "check-unfinished" // Answers with Unfinished.
)

const (
	// patience bounds the tries at holding all nests. It spans an election.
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
func Cluster(ctx context.Context, n *node.Node) (Report, error) {
	c := &check{node: n, Report: Report{Problems: []string{}}}
	members := c.verify(ctx)
	holdTime, age := patience+2*n.Cluster.Settings().Lease, oldAge+n.Cluster.Settings().Lease
	if deadline, ok := ctx.Deadline(); ok {
		holdTime, age = min(holdTime, time.Until(deadline)/3), min(age, time.Until(deadline)*2/3)
	}
	unfinished, due := c.unfinished(ctx, members), time.Now().Add(age)
	holding, cancel := context.WithTimeout(ctx, holdTime)
	moment, err := n.Checksum(holding)
	if cancel(); err != nil {
		c.problem("Replicas were not compared, nor trails followed, because the nests could not be paused: %v", err)
		moment.Nests = n.Cluster.Nests().Open
	}
	c.survey(ctx, members, moment)
	c.judge(c.findings, moment.Nests)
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
		orders.Go(func() { errs[i] = c.node.Member(m.ID)(ctx, front.AdminRequest{Verb: VerbVerify}, io.Discard) })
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

// survey has the members survey their replicas, as of the moment if that has an id.
func (c *check) survey(ctx context.Context, members []cluster.MemberView, moment cell.Snapshot) {
	then := c.node.Cluster.View()
	surveys, errs := make([][]survey, len(members)), make([]error, len(members))
	var orders sync.WaitGroup
	for i, m := range members {
		order := surveyOrder{Checksum: moment.ID}
		for _, nest := range moment.Nests {
			if moment.ID != 0 && votes(then, m.ID, nest) {
				order.Awaited = append(order.Awaited, nest)
			}
		}
		orders.Go(func() { surveys[i], errs[i] = order.give(ctx, c.node.Member(m.ID)) })
	}
	orders.Wait()
	now := c.node.Cluster.View()
	for i, m := range members {
		if errs[i] != nil {
			c.problem("%s was not checked: %v", m.Name, errs[i])
		}
		var behind []ident.Nest
		for _, s := range surveys[i] {
			c.findings = append(c.findings, finding{s, m.Name})
			expected := moment.ID != 0 && slices.Contains(moment.Nests, s.Nest) && votes(then, m.ID, s.Nest) && votes(now, m.ID, s.Nest)
			if expected && !s.InCut && !s.Damaged {
				behind = append(behind, s.Nest)
			}
		}
		if len(behind) > 0 {
			c.problem("%s is too far behind in %s to be compared with the others. Check again once it has caught up.", m.Name, health.Nests(behind))
		}
	}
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
			return fmt.Sprintf("transaction %d of term %d in nest %d", a.Number, a.Term, a.Anchor)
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
		if c.node.Member(m.ID)(ctx, front.AdminRequest{Verb: VerbUnfinished}, &out) == nil && json.Unmarshal(out.Bytes(), &own) == nil {
			all = append(all, own...)
		}
	}
	slices.Sort(all)
	return all
}
