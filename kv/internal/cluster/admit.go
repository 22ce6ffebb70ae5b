package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

// Why a handshake was refused.
const (
	refusedMalformed = 1 + iota
	refusedRemoved
	refusedOldCopy
)

// A greeting rides on the handshake of a member or a visitor.
type greeting struct {
	// Probe marks a connection that only asks about the cluster or asks to
	// join it. It carries no Raft messages and no gossip.
	Probe  bool     `json:",omitempty"`
	Addr   string   `json:",omitempty"`
	Boot   uint64   `json:",omitempty"`
	Nonces []uint64 `json:",omitempty"`
}

func readGreeting(h wire.Hello) (g greeting, ok bool) {
	if json.Unmarshal(h.Extra, &g) != nil || h.Node == 0 {
		return g, false
	}
	if h.Role == wire.RoleVisitor {
		return g, ident.Node(h.Node).IsVisitor()
	}
	return g, h.Node>>ident.MemberBits == 0 && len(g.Nonces) > 0
}

func isThin(h wire.Hello) bool { return h.Role != wire.RoleMember && h.Role != wire.RoleVisitor }

// isFellow reports whether h is from a running member. Only an empty node's
// handshake lacks the cluster's id, and wire has refused any other cluster's.
func isFellow(h wire.Hello) bool { return h.Role == wire.RoleMember && h.Cluster != 0 }

func (c *Cluster) wireOptions(probe bool, admit func(wire.Hello) error) wire.Options {
	role := wire.RoleMember
	if c.opts.Visitor {
		role = wire.RoleVisitor
	}
	extra := encode(greeting{Probe: probe, Addr: c.opts.Advertise, Boot: c.boot, Nonces: c.nonces})
	return wire.Options{
		Hello: func() wire.Hello {
			return wire.Hello{Role: role, Cluster: c.clusterID.Load(), Node: uint64(c.self), Extra: extra}
		},
		Admit: admit, Handler: dispatcher{c},
		Identity: c.opts.Identity, DialContext: c.opts.DialContext, Logger: c.log,
	}
}

// serve answers on the port, if there is one.
func (c *Cluster) serve() {
	if c.opts.Listener == nil {
		return
	}
	c.tasks.Go(func() {
		err := wire.Serve(c.ctx, c.opts.Listener, c.wireOptions(false, c.admit), c.accepted)
		if c.ctx.Err() == nil {
			c.fail(fmt.Errorf("the port %s was closed: %w", c.opts.Advertise, cmp.Or(err, errors.New("no cause given"))))
		}
	})
}

func (c *Cluster) accepted(conn *wire.Conn) {
	h := conn.Peer()
	if g, ok := readGreeting(h); ok && !isThin(h) && !g.Probe {
		c.mesh.Adopt(conn)
	}
}

// admit vets the peer of any connection but a probe of our own.
func (c *Cluster) admit(h wire.Hello) error {
	starting := &wire.Refusal{Code: wire.CodeStarting, Reason: "the node is still starting"}
	if isThin(h) {
		if !c.running.Load() {
			return starting
		}
		return nil
	}
	g, ok := readGreeting(h)
	if !ok {
		return &wire.Refusal{Code: refusedMalformed, Reason: "the greeting is malformed"}
	}
	if !c.running.Load() {
		// A node that belongs to a cluster answers only members, so that no empty
		// node takes it for one of its kind.
		belongs := c.clusterID.Load() != 0
		if g.Probe && belongs && isFellow(h) {
			return c.recognize(ident.Node(h.Node), g, true)
		}
		if g.Probe && !belongs && !isFellow(h) {
			return nil
		}
		if isFellow(h) {
			c.mu.Lock()
			c.claimed = g.Addr
			c.mu.Unlock()
		}
		return starting
	}
	if h.Cluster == 0 && !g.Probe {
		return &wire.Refusal{Code: refusedMalformed, Reason: "the peer belongs to no cluster yet"}
	}
	if h.Role == wire.RoleVisitor || ident.Node(h.Node) == c.self {
		return nil
	}
	return c.recognize(ident.Node(h.Node), g, isFellow(h))
}

// recognize refuses a former member or an old copy, and otherwise remembers
// this start of the member.
func (c *Cluster) recognize(id ident.Node, g greeting, fellow bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roster.Load().IsRetired(id) {
		return &wire.Refusal{Code: refusedRemoved, Reason: fmt.Sprintf("node %v was removed", id)}
	}
	if known := c.rec.Contacts[id]; known.contradicts(g.Boot, g.Nonces) {
		c.log.Warn("refusing a member that runs on an old copy of its directory", "node", id, "addr", g.Addr)
		return &wire.Refusal{Code: refusedOldCopy, Reason: fmt.Sprintf("node %v does not remember its start number %d", id, known.Boot)}
	}
	if fellow {
		c.noteContactLocked(id, contact{Boot: g.Boot, Nonce: g.Nonces[0], Addr: g.Addr})
	}
	return nil
}

func (c *Cluster) noteContactLocked(id ident.Node, k contact) {
	if id == c.self || k.Boot <= c.rec.Contacts[id].Boot || c.roster.Load().IsRetired(id) {
		return
	}
	if c.rec.Contacts == nil {
		c.rec.Contacts = map[ident.Node]contact{}
	}
	c.rec.Contacts[id] = k
	c.contactsVersion++
	c.saveLaterLocked()
	nudge(c.wakeGossip)
}

// learnContactsLocked takes in what another member remembers of everyone's starts.
func (c *Cluster) learnContactsLocked(contacts map[ident.Node]contact) {
	if k, ok := contacts[c.self]; ok && k.contradicts(c.boot, c.nonces) {
		c.fail(fmt.Errorf("%s: %w", c.opts.Dir, ErrOldCopy))
	}
	for id, k := range contacts {
		c.noteContactLocked(id, k)
	}
}

// refusalCode returns zero unless err is a refused handshake.
func refusalCode(err error) uint8 {
	if r, ok := errors.AsType[*wire.Refusal](err); ok {
		return r.Code
	}
	return 0
}

// verdict returns the reason to stop, if a failed dial gave one. Our own
// refusals of others look alike, so the text must name this node.
func (c *Cluster) verdict(err error) error {
	r, ok := errors.AsType[*wire.Refusal](err)
	if !ok || !strings.Contains(r.Reason, c.self.String()) {
		return nil
	}
	switch r.Code {
	case refusedRemoved:
		return ErrRemoved
	case refusedOldCopy:
		return fmt.Errorf("%s: %w (%s)", c.opts.Dir, ErrOldCopy, r.Reason)
	}
	return nil
}
