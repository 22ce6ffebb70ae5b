package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// candidates decides whether an empty node may found a cluster, and with whom,
// from the latest reply of each address on its join list. Lists are compared by
// the ids that answer, so their spelling does not matter. It does no I/O.
type candidates struct {
	self   ident.Node
	expect int // Options.Expect.

	entries  []resolved
	empty    map[string]probeReply // By address: the replies of empty nodes.
	failures map[string]error      // By address.
	// member is an address at which a member of a cluster has answered. From
	// then on this node only joins, even if that address leaves the list.
	member string
}

func newCandidates(self ident.Node, list []string, expect int) *candidates {
	c := &candidates{self: self, expect: expect, empty: map[string]probeReply{}, failures: map[string]error{}}
	for _, entry := range list {
		c.entries = append(c.entries, resolved{entry: entry})
	}
	return c
}

// setAddrs takes the present addresses of one entry, and forgets those that have gone.
func (c *candidates) setAddrs(r resolved) {
	c.entries[slices.IndexFunc(c.entries, func(e resolved) bool { return e.entry == r.entry })] = r
	maps.DeleteFunc(c.empty, func(addr string, _ probeReply) bool { return !c.lists(addr) })
	maps.DeleteFunc(c.failures, func(addr string, _ error) bool { return !c.lists(addr) })
}

func (c *candidates) lists(addr string) bool {
	return slices.ContainsFunc(c.entries, func(e resolved) bool { return slices.Contains(e.addrs, addr) })
}

// note takes the outcome of a probe. It reports false if an empty node has only
// repeated itself.
func (c *candidates) note(addr string, reply probeReply, err error) bool {
	c.failures[addr] = err
	if reply.Roster != nil {
		c.member = addr
	}
	if err != nil || reply.Roster != nil {
		delete(c.empty, addr)
		return true
	}
	old := c.empty[addr]
	c.empty[addr] = reply
	return old.Member != reply.Member || !slices.Equal(old.Pledge, reply.Pledge)
}

// answered reports whether every address of e is known to have an empty node. A
// host with both IPv4 and IPv6 may listen on only one, so one family is enough.
func (c *candidates) answered(e resolved) bool {
	complete := map[bool]bool{} // By whether the family is IPv6.
	for _, addr := range e.addrs {
		v6 := strings.HasPrefix(addr, "[")
		_, empty := c.empty[addr]
		soFar, seen := complete[v6]
		complete[v6] = empty && (soFar || !seen)
	}
	return complete[false] || complete[true]
}

// nodesAt returns the empty nodes at the addresses of entries, in order of id.
func (c *candidates) nodesAt(entries ...resolved) (nodes []registry.Member) {
	for _, e := range entries {
		for _, addr := range e.addrs {
			if reply, ok := c.empty[addr]; ok {
				nodes = append(nodes, reply.Member)
			}
		}
	}
	slices.SortFunc(nodes, func(a, b registry.Member) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(nodes, func(a, b registry.Member) bool { return a.ID == b.ID })
}

// founders returns the nodes with which this one may found a cluster, itself
// included and in order of id. If there are none, it returns the rule that is not met.
//
// A name gains its addresses one by one, and each node may see its own first. So
// a name that stands for several nodes, or for this one alone, proves nothing
// about who else is coming, unless the operator has said how many to expect.
func (c *candidates) founders() (nodes []registry.Member, unmet string) {
	if c.member != "" {
		return nil, "a cluster has answered at " + c.member + ", so this node will not found another"
	}
	nodes = c.nodesAt(c.entries...)
	complete := !slices.ContainsFunc(c.entries, func(e resolved) bool { return !c.answered(e) })
	listed := slices.Contains(idsOf(nodes), c.self)
	for _, e := range c.entries {
		alone := complete && listed && len(nodes) == 1
		several := len(c.nodesAt(e)) > 1 || len(e.addrs) > 1 && !c.answered(e)
		if c.expect == 0 && isName(e.entry) && (alone || several) {
			return nil, fmt.Sprintf("more nodes may appear behind the name %s; to found a cluster through it, say with --expect N how many there will be", e.entry)
		}
	}
	switch {
	case len(nodes) < c.expect:
		return nil, fmt.Sprintf("%d of the %d nodes that --expect asks for have answered", len(nodes), c.expect)
	case !complete:
		return nil, sameListRule
	case !listed:
		return nil, "this node is not on its join list, so it waits for the others to found a cluster"
	}
	return nodes, ""
}

const sameListRule = "a new cluster forms once every node on the list is up, and all have the same list"

// unanimous reports whether every other listed node has made this pledge.
func (c *candidates) unanimous(pledge []ident.Node) bool {
	for _, reply := range c.empty {
		if reply.Member.ID != c.self && !slices.Equal(reply.Pledge, pledge) {
			return false
		}
	}
	return true
}

// awaited says what keeps the node from entering a cluster.
func (c *candidates) awaited() string {
	var parts []string
	for _, e := range c.entries {
		if e.err != nil {
			parts = append(parts, fmt.Sprintf("%s: %v", e.entry, e.err))
		} else if len(e.addrs) == 0 {
			parts = append(parts, e.entry+" has no address yet")
		}
		for _, addr := range e.addrs {
			switch reply, empty := c.empty[addr]; {
			case c.failures[addr] != nil:
				parts = append(parts, fmt.Sprintf("%s: %v", addr, c.failures[addr]))
			case !empty:
				parts = append(parts, addr+" has not answered")
			case reply.Member.ID == c.self:
				parts = append(parts, addr+" is this node")
			default:
				parts = append(parts, addr+" is empty too")
			}
		}
	}
	_, unmet := c.founders()
	return strings.Join(parts, "; ") + " (" + cmp.Or(unmet, sameListRule) + ")"
}

func idsOf(members []registry.Member) []ident.Node {
	ids := make([]ident.Node, len(members))
	for i, m := range members {
		ids[i] = m.ID
	}
	return ids
}
