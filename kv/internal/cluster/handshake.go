package cluster

import (
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

// Why a handshake was refused.
const (
	refusedMalformed = 1 + iota
	refusedRemoved
	refusedOldCopy
)

// A helloExtra is what a member or a visitor adds to its wire.Hello.
type helloExtra struct {
	// Probe marks a connection that only asks about the cluster or asks to
	// join it. It carries no Raft messages and no gossip.
	Probe  bool     `json:",omitempty"`
	Addr   string   `json:",omitempty"`
	Boot   uint64   `json:",omitempty"`
	Nonces []uint64 `json:",omitempty"`
}

func readExtra(h wire.Hello) (extra helloExtra, ok bool) {
	if json.Unmarshal(h.Extra, &extra) != nil || h.Node == 0 {
		return extra, false
	}
	if h.Role == wire.RoleVisitor {
		return extra, ident.Node(h.Node).IsVisitor()
	}
	return extra, h.Node>>ident.MemberBits == 0 && len(extra.Nonces) > 0
}

func isThin(h wire.Hello) bool { return h.Role != wire.RoleMember && h.Role != wire.RoleVisitor }

// isMember reports whether h is from a member of this cluster. Only an empty
// node's handshake lacks the cluster's id, and wire has refused any other cluster's.
func isMember(h wire.Hello) bool { return h.Role == wire.RoleMember && h.Cluster != 0 }

// A gate says who this node is in each handshake, and decides whom to let in.
type gate struct {
	self    identity
	members *membership

	clusterID atomic.Uint64 // Zero while the node is empty.
	open      atomic.Bool   // Set once the node runs. Until then only probes are let in.
	// dialledBy is the address of a member that dialled this node before it ran.
	// It shows an empty node that a cluster remembers its address.
	dialledBy atomic.Pointer[string]
}

// wireOptions completes o for this node's port and mesh, or for its probes.
func (g *gate) wireOptions(o wire.Options, probe bool) wire.Options {
	role := wire.RoleMember
	if g.self.visitor {
		role = wire.RoleVisitor
	}
	extra := encode(helloExtra{Probe: probe, Addr: g.self.addr, Boot: g.self.boot, Nonces: g.self.nonces})
	o.Hello = func() wire.Hello {
		return wire.Hello{Role: role, Cluster: g.clusterID.Load(), Node: uint64(g.self.id), Extra: extra}
	}
	o.Version = func() wire.Version {
		if g.clusterID.Load() == 0 {
			return 0
		}
		return g.members.roster().Speaks()
	}
	o.Admit = g.admit
	if probe {
		o.Admit = func(wire.Hello) error { return nil } // The prober judges who answered.
	}
	return o
}

var errStarting = &wire.Refusal{Code: wire.CodeStarting, Reason: "the node is still starting"}

func (g *gate) admit(h wire.Hello) error {
	open, id := g.open.Load(), ident.Node(h.Node)
	extra, ok := readExtra(h)
	switch {
	case isThin(h) && open:
		return nil
	case isThin(h):
		return errStarting
	case !ok:
		return &wire.Refusal{Code: refusedMalformed, Reason: "the greeting is malformed"}
	case !open:
		return g.admitWhileStarting(h, extra)
	case h.Cluster == 0 && !extra.Probe:
		return &wire.Refusal{Code: refusedMalformed, Reason: "the peer belongs to no cluster yet"}
	case h.Role == wire.RoleVisitor || id == g.self.id:
		return nil
	case isMember(h):
		return g.members.admit(id, extra)
	}
	return g.members.vet(id, extra)
}

// admitWhileStarting lets empty nodes probe each other, and members each other.
// It keeps the two kinds apart, so that no starting member is taken for empty.
func (g *gate) admitWhileStarting(h wire.Hello, extra helloExtra) error {
	empty := g.clusterID.Load() == 0
	switch {
	case extra.Probe && empty && !isMember(h):
		return nil
	case extra.Probe && !empty && isMember(h):
		return g.members.admit(ident.Node(h.Node), extra)
	case isMember(h):
		g.dialledBy.Store(&extra.Addr)
	}
	return errStarting
}

// refusalCode returns zero unless err is a refused handshake.
func refusalCode(err error) uint8 {
	if r, ok := errors.AsType[*wire.Refusal](err); ok {
		return r.Code
	}
	return 0
}
