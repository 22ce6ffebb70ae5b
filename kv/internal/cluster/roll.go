package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// A standing is a node's answer to a probe.
type standing struct {
	// From an empty node.
	Member registry.Member `json:",omitzero"`
	Pledge []ident.Node    `json:",omitempty"`

	// From a member.
	Settings Settings               `json:",omitzero"`
	Roster   *registry.Roster       `json:",omitempty"`
	Contacts map[ident.Node]contact `json:",omitempty"`
	Genesis  *genesis               `json:",omitempty"` // If it names the asker.
}

// A roll holds the latest word from each address on an empty node's join list.
// Lists are compared by the ids that answer, so their spelling does not matter.
type roll struct {
	self    ident.Node
	list    []string
	empty   map[string]standing
	trouble map[string]error
}

func newRoll(self ident.Node, list []string) *roll {
	return &roll{self: self, list: list, empty: map[string]standing{}, trouble: map[string]error{}}
}

// note reports false if an empty node has only repeated itself.
func (r *roll) note(addr string, s standing, err error) bool {
	r.trouble[addr] = err
	if err != nil || s.Roster != nil {
		delete(r.empty, addr)
		return true
	}
	old := r.empty[addr]
	r.empty[addr] = s
	return old.Member != s.Member || !slices.Equal(old.Pledge, s.Pledge)
}

// founders returns the listed nodes in order of id, if this node is among them
// and every one is empty. Otherwise this node may only join.
func (r *roll) founders() []registry.Member {
	if len(r.empty) < len(r.list) {
		return nil
	}
	var members []registry.Member
	for _, s := range r.empty {
		members = append(members, s.Member)
	}
	slices.SortFunc(members, func(a, b registry.Member) int { return cmp.Compare(a.ID, b.ID) })
	members = slices.Compact(members)
	if !slices.Contains(idsOf(members), r.self) {
		return nil
	}
	return members
}

// unanimous reports whether every other listed node has made this pledge.
func (r *roll) unanimous(pledge []ident.Node) bool {
	for _, s := range r.empty {
		if s.Member.ID != r.self && !slices.Equal(s.Pledge, pledge) {
			return false
		}
	}
	return true
}

// awaited says what keeps the node from entering a cluster.
func (r *roll) awaited() string {
	var parts []string
	for _, addr := range r.list {
		s, empty := r.empty[addr]
		switch {
		case r.trouble[addr] != nil:
			parts = append(parts, fmt.Sprintf("%s: %v", addr, r.trouble[addr]))
		case !empty:
			parts = append(parts, addr+" has not answered")
		case s.Member.ID != r.self:
			parts = append(parts, addr+" is empty too")
		}
	}
	return strings.Join(parts, "; ") + " (a new cluster forms once every node on the list is up, and all have the same list)"
}

func idsOf(members []registry.Member) []ident.Node {
	ids := make([]ident.Node, len(members))
	for i, m := range members {
		ids[i] = m.ID
	}
	return ids
}
