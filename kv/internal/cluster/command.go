package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// commandTimeout bounds one try at a command.
const commandTimeout = 5 * time.Second

// SetFloor returns when the new floor is recorded. Repair follows by itself.
func (c *Cluster) SetFloor(ctx context.Context, n int) error {
	if err := registry.CheckFloor(n); err != nil {
		return err
	}
	return c.registrar.submit(ctx, registry.Command{Op: registry.OpFloor, Floor: n})
}

// Remove marks the member with this name, or else this address or id, as
// leaving, and returns when that is recorded. The member leaves the roster once
// no group has it, and then stops with ErrRemoved.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	members := c.View().Members
	i := slices.IndexFunc(members, func(m MemberView) bool { return m.Name == name })
	if i < 0 && name != "" {
		i = slices.IndexFunc(members, func(m MemberView) bool { return m.Addr == name || m.ID.String() == name })
	}
	if i < 0 {
		var names []string
		for _, m := range members {
			names = append(names, m.Name)
		}
		return fmt.Errorf("%w: no member is named %q; the members are %s", fault.ErrInvalid, name, strings.Join(names, ", "))
	}
	return c.registrar.submit(ctx, registry.Command{Op: registry.OpLeave, Member: registry.Member{ID: members[i].ID}})
}

// A registrar gets changes of the roster to the registry's keeper, and proposes
// them when this node is that keeper.
type registrar struct {
	self    ident.Node
	members *membership
	groups  *groupTable
	conn    func(ident.Node) *wire.Conn
	ping    func(ctx context.Context, addr string) (ident.Node, error)
	host    *replica.Host // Nil for a visitor.
	changes *broadcast
	life    *lifetime

	ownEntryDone atomic.Bool // updateOwnEntry has returned.
}

var errNoKeeper = fault.Unavailable(registry.ErrRetry)

// submit sends cmd to the registry's keeper until it is decided. A command may
// be applied twice, so it is sent again even if its outcome is unknown.
func (r *registrar) submit(ctx context.Context, cmd registry.Command) error {
	ctx, cancel := r.life.within(ctx)
	defer cancel()
	var loop retry.Loop
	sent := false
	for changed := r.changes.next(); loop.Next(ctx, r.life.ctx, changed); {
		changed = r.changes.next()
		var roster *registry.Roster
		err := errNoKeeper
		if keeper := r.groups.keeper(ident.Registry); keeper == r.self {
			roster, err = r.propose(ctx, cmd)
			sent = true
		} else if conn := r.conn(keeper); conn != nil {
			roster, err = sendCommand(ctx, conn, cmd)
			sent = true
		}
		if !errors.Is(err, fault.ErrUnavailable) {
			r.members.adopt(roster)
			return err
		}
		loop.BackOff(err)
	}
	if sent {
		return fault.Unknown(loop.Err())
	}
	return loop.Err()
}

func sendCommand(ctx context.Context, conn *wire.Conn, cmd registry.Command) (*registry.Roster, error) {
	roster, err := call[registry.Roster](ctx, conn, kindCommand, encode(cmd))
	if err != nil {
		return nil, err
	}
	return &roster, nil
}

// serve answers a peer's command. A node that is joining cannot yet reach the
// registry's keeper, so its command is passed on.
func (r *registrar) serve(from wire.Hello, body []byte) (*registry.Roster, error) {
	var cmd registry.Command
	if err := decode(body, &cmd); err != nil {
		return nil, err
	}
	if !mayCommand(from, cmd) {
		return nil, fmt.Errorf("%w: this peer may not make that change of membership", fault.ErrDenied)
	}
	ctx, cancel := context.WithTimeout(r.life.ctx, commandTimeout)
	defer cancel()
	if from.Cluster != 0 {
		before := r.members.roster().Version
		roster, err := r.propose(ctx, cmd)
		if err == nil && from.Role == wire.RoleVisitor && roster.Version > before { // A visitor may keep no log.
			r.life.log.Info("audit", "action", cmd.Op, "token", rights.Secret.Name, "visitor", ident.Node(from.Node))
		}
		return roster, err
	}
	err := r.submit(ctx, cmd)
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%w: it could not record a new member in time; are most members up? (%s)", fault.ErrUnavailable, err.Error())
	}
	return r.members.roster(), err
}

// operatorOps are the changes that a visitor with the secret may ask for.
var operatorOps = []registry.Op{
	registry.OpFloor, registry.OpSurvive, registry.OpLeave, registry.OpCreateToken, registry.OpRevokeToken, registry.OpRotate,
	registry.OpCreateFeed, registry.OpStartFeed, registry.OpDeleteFeed,
}

func mayCommand(h wire.Hello, cmd registry.Command) bool {
	switch {
	case isMember(h):
		return true
	case h.Role == wire.RoleMember: // An empty node.
		return cmd.Op == registry.OpJoin && cmd.Member.ID == ident.Node(h.Node)
	default:
		return h.Role == wire.RoleVisitor && h.Cluster != 0 && slices.Contains(operatorOps, cmd.Op)
	}
}

// propose puts cmd in the registry's log, if this node keeps the registry.
func (r *registrar) propose(ctx context.Context, cmd registry.Command) (roster *registry.Roster, err error) {
	g := r.host.Group(ident.Registry)
	if g == nil || r.groups.keeper(ident.Registry) != r.self {
		return nil, errNoKeeper
	}
	if cmd.Op == registry.OpJoin {
		if cmd.Replaces, err = r.replacedBy(ctx, cmd.Member); err != nil {
			return nil, err
		}
	}
	if roster, err = registry.Propose(ctx, g, cmd); errors.Is(err, registry.ErrRetry) {
		err = fault.Unavailable(err)
	}
	if _, taken := errors.AsType[registry.NameTakenError](err); taken && cmd.Op == registry.OpJoin {
		// The holder's own join was applied after replacedBy looked. The next try finds out whether it lives.
		err = fmt.Errorf("%w: another node has just joined as %s", fault.ErrUnavailable, cmd.Member.Name)
	}
	return roster, err
}

// updateOwnEntry records this node's name, zone and address, if they have changed.
// It goes on for as long as the registry lacks a majority.
func (r *registrar) updateOwnEntry() {
	defer r.ownEntryDone.Store(true)
	entry := r.members.ownEntry()
	old, _ := r.members.roster().Member(r.self)
	if entry.Addr == "" {
		entry.Addr = old.Addr // Opened without a port for now.
	}
	if entry.Name == old.Name && entry.Zone == old.Zone && entry.Addr == old.Addr {
		return
	}
	for r.life.err() == nil {
		err := r.submit(r.life.ctx, registry.Command{Op: registry.OpUpdate, Member: entry})
		switch {
		case err == nil || r.life.err() != nil:
			return
		case errors.Is(err, fault.ErrInvalid) && entry.Name != old.Name:
			r.life.log.Warn("keeping this node's old name", "name", old.Name, "cause", err)
			entry.Name = old.Name
		case !errors.Is(err, fault.ErrUnavailable) && !errors.Is(err, fault.ErrUnknownOutcome):
			r.life.log.Warn("cannot record this node's name, zone and address", "cause", err)
			return
		}
	}
}
