package cluster

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// A groupReport says who keeps a Raft group, and who holds its replicas.
type groupReport struct {
	Nest     ident.Nest
	Term     uint64         `json:",omitempty"`
	Keeper   ident.Node     `json:",omitempty"` // Who won Term, if that is known.
	Resigned bool           `json:",omitempty"` // Keeper has since stepped down.
	Config   replica.Config // Committed.
}

func (r *groupReport) keeper() ident.Node {
	if r.Resigned {
		return 0
	}
	return r.Keeper
}

// merge takes what is newer in o, and reports whether anything was. The order
// in which reports are merged does not matter.
func (r *groupReport) merge(o groupReport) (changed bool) {
	sameTerm := o.Term == r.Term && o.Keeper != 0 && (r.Keeper == 0 || o.Resigned && !r.Resigned)
	if o.Term > r.Term || sameTerm {
		r.Term, r.Keeper, r.Resigned, changed = o.Term, o.Keeper, o.Resigned, true
	}
	if len(o.Config.Voters) > 0 && (o.Config.Version > r.Config.Version || len(r.Config.Voters) == 0) {
		r.Config, changed = o.Config, true
	}
	return changed
}

// A groupTable has the latest report of every group. It also takes those of nests
// that this node's roster has yet to list.
type groupTable struct {
	roster  func() *registry.Roster
	changes *broadcast
	keepers [ident.MaxNests + 1]atomic.Uint64 // A copy of each report's keeper, for reading without mu.

	mu      sync.Mutex
	reports map[ident.Nest]groupReport
}

func newGroupTable(roster func() *registry.Roster, changes *broadcast) *groupTable {
	return &groupTable{roster: roster, changes: changes, reports: map[ident.Nest]groupReport{}}
}

// keeperEntry returns nil if no group can have the number n.
func (t *groupTable) keeperEntry(n ident.Nest) *atomic.Uint64 {
	switch {
	case n < ident.MaxNests:
		return &t.keepers[n]
	case n == ident.Registry:
		return &t.keepers[ident.MaxNests]
	}
	return nil
}

// keeper returns zero if n has no known keeper. It takes no lock.
func (t *groupTable) keeper(n ident.Nest) ident.Node {
	if entry := t.keeperEntry(n); entry != nil {
		return ident.Node(entry.Load())
	}
	return 0
}

// snapshot returns a report of each nest that is open or being made, by number, and
// then that of the registry.
func (t *groupTable) snapshot() []groupReport {
	return t.reportsOf(t.roster(), registry.Open, registry.Making)
}

// inService is snapshot without the nests that are being made, for which nobody waits.
func (t *groupTable) inService() []groupReport { return t.reportsOf(t.roster(), registry.Open) }

func (t *groupTable) reportsOf(roster *registry.Roster, states ...registry.NestState) []groupReport {
	reports := make([]groupReport, 0, len(roster.Nests.List)+1)
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, nest := range roster.Nests.List {
		if slices.Contains(states, nest.State) {
			reports = append(reports, t.reportLocked(ident.Nest(id)))
		}
	}
	return append(reports, t.reportLocked(ident.Registry))
}

func (t *groupTable) reportLocked(n ident.Nest) groupReport {
	r := t.reports[n]
	r.Nest = n
	return r
}

// merge takes what is newer in reports, and returns the reports that had news.
func (t *groupTable) merge(reports []groupReport) (newer []groupReport) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range reports {
		if entry, known := t.keeperEntry(r.Nest), t.reportLocked(r.Nest); entry != nil && known.merge(r) {
			t.reports[r.Nest] = known
			entry.Store(uint64(known.keeper()))
			newer = append(newer, r)
		}
	}
	if len(newer) > 0 {
		t.changes.notify()
	}
	return newer
}

// mergeLocal merges what the replicas on this node know. Where the table names
// self as keeper and the replica does not, self has stepped down. The table is
// read first: a replica's status from before the report might predate the win.
func (t *groupTable) mergeLocal(self ident.Node, host *replica.Host) {
	claims := slices.DeleteFunc(t.snapshot(), func(r groupReport) bool { return r.keeper() != self })
	var local, resigned []groupReport
	leads := map[ident.Nest]bool{}
	for _, g := range host.Groups() {
		s := g.Status()
		local = append(local, groupReport{Nest: s.Nest, Term: s.Term, Keeper: s.Leader, Config: s.Config})
		leads[s.Nest] = s.Leader == self
	}
	for _, claim := range claims {
		if !leads[claim.Nest] {
			claim.Resigned = true
			resigned = append(resigned, claim)
		}
	}
	t.merge(append(resigned, local...))
}

func replicasOf(c replica.Config) []replica.ID {
	return slices.Concat(c.Voters, c.Outgoing, c.Learners)
}

func nodesOf(ids []replica.ID) []ident.Node {
	var nodes []ident.Node
	for _, id := range ids {
		nodes = append(nodes, id.Node())
	}
	return nodes
}
