package cluster

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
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

// A groupTable has the latest report of every group: the nests by number, and
// then the registry.
type groupTable struct {
	changes *broadcast
	keepers []atomic.Uint64 // A copy of each report's keeper, for reading without mu.

	mu      sync.Mutex
	reports []groupReport
}

func newGroupTable(nests int, changes *broadcast) *groupTable {
	t := &groupTable{changes: changes, keepers: make([]atomic.Uint64, nests+1)}
	for n := range nests {
		t.reports = append(t.reports, groupReport{Nest: ident.Nest(n)})
	}
	t.reports = append(t.reports, groupReport{Nest: ident.Registry})
	return t
}

func (t *groupTable) index(n ident.Nest) (int, bool) {
	nests := len(t.keepers) - 1
	if n == ident.Registry {
		return nests, true
	}
	return int(n), int(n) < nests
}

// keeper returns zero if n has no known keeper. It takes no lock.
func (t *groupTable) keeper(n ident.Nest) ident.Node {
	i, ok := t.index(n)
	if !ok {
		return 0
	}
	return ident.Node(t.keepers[i].Load())
}

func (t *groupTable) snapshot() []groupReport {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.reports)
}

// merge takes what is newer in reports, and returns the reports that had news.
func (t *groupTable) merge(reports []groupReport) (newer []groupReport) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range reports {
		if i, ok := t.index(r.Nest); ok && t.reports[i].merge(r) {
			t.keepers[i].Store(uint64(t.reports[i].keeper()))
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
