package kv

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/admin/health"
	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/placement"
)

// Status describes a cluster, as one node sees it.
type Status struct {
	Cluster string `json:"cluster"` // Its id.
	Floor   int    `json:"floor"`
	// BelowFloor counts the nests that have fewer voters up than the floor.
	BelowFloor int `json:"below_floor"`
	// Unavailable counts the nests that have no quorum or no keeper, and so serve no key.
	Unavailable int          `json:"unavailable"`
	Nests       int          `json:"nests"`
	Self        string       `json:"self"`  // The node that answered.
	Nodes       []NodeStatus `json:"nodes"` // The members, by name. Visitors are not listed.
	Growth      Growth       `json:"growth"`
	// Goal is what the cluster is meant to survive; see [DB.SetSurvival]. Misplaced is
	// about how many nests have yet to move replicas or a keeper to suit it.
	Goal      Survival `json:"goal"`
	Misplaced int      `json:"misplaced"`
	// Survives is the largest loss that would leave every key available, counting
	// from the present state. Outlook says that in a sentence, with more detail.
	Survives Survival `json:"survives"`
	Outlook  string   `json:"outlook"`
	// Problems say what is wrong and what to do, the gravest first. Being the
	// only member is not among them, though it counts in BelowFloor.
	Problems []string `json:"problems"`
}

// A NodeState says how a member is.
type NodeState string

// The states of a member.
const (
	NodeUp      NodeState = "up"
	NodeDown    NodeState = "down"    // It does not answer.
	NodeLeaving NodeState = "leaving" // It is up, and is being drained.
)

// NodeStatus describes a member. Of one that is down, only what the others know
// is set: up to State, and Nests.
type NodeStatus struct {
	Name   string    `json:"name"`
	Addr   string    `json:"addr"`
	Zone   string    `json:"zone"`
	Region string    `json:"region"` // What Zone has before a slash, if it has one.
	State  NodeState `json:"state"`

	Cells    int `json:"cells"`  // Floor copies held.
	Copies   int `json:"copies"` // Demand copies held.
	Slots    int `json:"slots"`  // Demand copies, and cells kept away from their home.
	MaxSlots int `json:"max_slots"`
	Ants     int `json:"ants"`
	Nests    int `json:"nests"` // Those in which it votes.
	Keeps    int `json:"keeps"` // Those that it leads.

	LiveBytes uint64 `json:"live_bytes"` // The keys and values of its floor copies.
	FileBytes uint64 `json:"file_bytes"` // Its data file and its log.

	Food   float64    `json:"food"`   // The greatest hunger that it can feed.
	Colony []Ant      `json:"colony"` // Best fed first.
	Stats  Stats      `json:"stats"`
	Recent []Activity `json:"recent"` // Oldest first.
}

// An Ant is a group of cells with similar demand.
type Ant struct {
	Cells  int     `json:"cells"`
	Hunger float64 `json:"hunger"`
	Food   float64 `json:"food"` // What it requires: Hunger times Cells.
}

// statusTime is how long a member has to describe itself.
const statusTime = 2 * time.Second

// Status describes the cluster. It needs no quorum, and waits at most 2 s for a
// member that does not answer.
func (db *DB) Status(ctx context.Context) (Status, error) {
	return ask[Status](ctx, db.service.Administer, verbStatus, "")
}

// A selfReport is what only a member itself knows.
type selfReport struct {
	NodeStatus
	health.Report
	Cursors handoverCursors
}

func status(ctx context.Context, n *node.Node) Status {
	reports := askMembers(ctx, n)
	view := n.Cluster.View()
	s := Status{
		Cluster: fmt.Sprintf("%016x", n.Cluster.Settings().Cluster),
		Floor:   view.Floor, Nests: len(view.Nests),
		Self: view.Name(n.Cluster.Self()), Nodes: []NodeStatus{},
	}
	answers := map[ident.Node]health.Report{}
	for i := range view.Members {
		m := &view.Members[i]
		report, asked := reports[m.ID]
		if m.Up = m.Up && (report != nil || !asked); report == nil {
			report = &selfReport{NodeStatus: NodeStatus{Colony: []Ant{}, Recent: []Activity{}}}
		} else {
			answers[m.ID] = report.Report
		}
		s.Nodes = append(s.Nodes, describe(*m, view, report.NodeStatus))
	}
	slices.SortFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	s.BelowFloor, s.Problems = len(health.Below(view, view.Floor)), health.Problems(view, answers)
	loss, outlook := health.Survives(view, answers)
	s.Unavailable, s.Survives, s.Outlook = health.Unavailable(view), Survival(loss), outlook
	s.Goal, s.Misplaced = goalOf(view), n.Cluster.Misplaced()
	s.Growth = growthOf(n, view, reports)
	return s
}

// askMembers has an entry for each member, which is nil if it did not answer.
func askMembers(ctx context.Context, n *node.Node) map[ident.Node]*selfReport {
	patience := statusTime
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reports := map[ident.Node]*selfReport{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, m := range n.Cluster.View().Members {
		asking.Go(func() {
			report, _ := ask[*selfReport](ctx, n.Member(m.ID), verbOwnStatus, "")
			mu.Lock()
			defer mu.Unlock()
			reports[m.ID] = report
		})
	}
	asking.Wait()
	return reports
}

// describe adds to s what the cluster knows of a member.
func describe(m cluster.MemberView, view cluster.View, s NodeStatus) NodeStatus {
	s.Name, s.Addr, s.Zone, s.Region, s.State = m.Name, m.Addr, m.Zone, placement.RegionOf(m.Zone), NodeUp
	if !m.Up {
		s.State = NodeDown
	} else if m.Leaving {
		s.State = NodeLeaving
	}
	for _, nest := range view.Nests {
		if slices.Contains(nest.Voters, m.ID) {
			s.Nests++
		}
		if nest.Keeper == m.ID && m.Up {
			s.Keeps++
		}
	}
	return s
}

func ownStatus(n *node.Node) selfReport {
	census, host := n.Ants.Census(), n.Cluster.Host()
	r := selfReport{NodeStatus: NodeStatus{
		Copies: census.Copies, Slots: census.Slots, MaxSlots: n.Options.Colony.MaxCells,
		Ants: len(census.Ants), Food: census.Food, Colony: []Ant{},
		FileBytes: n.Cluster.Store().Usage().FileBytes + host.LogBytes(),
		Stats:     statsOf(n), Recent: recent(n),
	}, Cursors: ownCursors(n)}
	for _, m := range n.Cluster.View().Members {
		if m.Up {
			r.Reaches = append(r.Reaches, m.ID)
		}
	}
	for _, a := range census.Ants {
		r.Colony = append(r.Colony, Ant{Cells: a.Cells, Hunger: a.Hunger, Food: a.Food})
	}
	for _, g := range host.Groups() {
		group := g.Status()
		if group.Damaged {
			r.Damaged = append(r.Damaged, group.Nest)
		} else if g.Table().Damage() != nil {
			r.DamagedAlone = append(r.DamagedAlone, group.Nest)
		}
		if nest := n.Nest(group.Nest); nest != nil {
			meta := nest.Meta()
			r.Cells += int(meta.Cells)
			r.LiveBytes += uint64(max(meta.Bytes, 0))
		}
	}
	return r
}

func recent(n *node.Node) []Activity {
	view, all := n.Cluster.View(), []Activity{}
	for _, a := range n.Ants.Recent() {
		activity := Activity{Seq: a.Seq, Time: a.Time, Kind: ActivityMove, Key: a.Key, Cells: a.Cells, From: view.Name(a.From)}
		switch a.Kind {
		case ants.Copied:
			activity.Kind = ActivityCopy
		case ants.Dropped:
			activity.Kind = ActivityDrop
		}
		all = append(all, activity)
	}
	return all
}
