package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

const (
	// commandTimeout bounds one attempt at a command.
	commandTimeout = 5 * time.Second
	commandPause   = 100 * time.Millisecond
	// vetTimeout bounds the search for signs of life of a member that a new
	// node would replace.
	vetTimeout = time.Second
)

// SetFloor returns when the new floor is recorded. Repair follows by itself.
func (c *Cluster) SetFloor(ctx context.Context, n int) error {
	if err := registry.CheckFloor(n); err != nil {
		return err
	}
	return c.submit(ctx, registry.Command{Op: registry.OpFloor, Floor: n})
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
	return c.submit(ctx, registry.Command{Op: registry.OpLeave, Member: registry.Member{ID: members[i].ID}})
}

// submit sends cmd to the registry's keeper until it is decided or ctx ends.
func (c *Cluster) submit(ctx context.Context, cmd registry.Command) error {
	ctx, cancel := c.within(ctx)
	defer cancel()
	sent := false
	for {
		changed := c.Changed()
		var roster *registry.Roster
		err := fault.Unavailable(registry.ErrRetry)
		keeper := c.Keeper(ident.Registry)
		if keeper == c.self {
			roster, err = c.decide(ctx, cmd)
			sent = true
		} else if conn := c.Conn(keeper); conn != nil {
			roster, err = sendCommand(ctx, conn, cmd)
			sent = true
		}
		if !errors.Is(err, fault.ErrUnavailable) {
			c.adopt(roster)
			return err
		}
		if pause(ctx, commandPause, changed) {
			continue
		}
		err = fmt.Errorf("%w: %w", err, context.Cause(ctx))
		if sent {
			return fault.Unknown(err)
		}
		return err
	}
}

func sendCommand(ctx context.Context, conn *wire.Conn, cmd registry.Command) (*registry.Roster, error) {
	roster, err := call[registry.Roster](ctx, conn, kindCommand, encode(cmd))
	if err != nil {
		return nil, err
	}
	return &roster, nil
}

// serveCommand answers a peer's command. A joiner cannot yet reach the keeper,
// so its command is passed on.
func (c *Cluster) serveCommand(conn *wire.Conn, body []byte) (*registry.Roster, error) {
	var cmd registry.Command
	if err := decode(body, &cmd); err != nil {
		return nil, err
	}
	h := conn.Peer()
	if !mayCommand(h, cmd) {
		return nil, fmt.Errorf("%w: this peer may not make that change of membership", fault.ErrDenied)
	}
	ctx, cancel := context.WithTimeout(c.ctx, commandTimeout)
	defer cancel()
	if h.Cluster != 0 {
		return c.decide(ctx, cmd)
	}
	err := c.submit(ctx, cmd)
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%w: it could not record a new member in time; are most members up? (%s)", fault.ErrUnavailable, err.Error())
	}
	return c.roster.Load(), err
}

func mayCommand(h wire.Hello, cmd registry.Command) bool {
	switch {
	case isFellow(h):
		return true
	case h.Role == wire.RoleMember:
		return cmd.Op == registry.OpJoin && cmd.Member.ID == ident.Node(h.Node)
	default:
		return h.Role == wire.RoleVisitor && h.Cluster != 0 && (cmd.Op == registry.OpFloor || cmd.Op == registry.OpLeave)
	}
}

// decide proposes cmd, if this node keeps the registry.
func (c *Cluster) decide(ctx context.Context, cmd registry.Command) (roster *registry.Roster, err error) {
	g := c.Host().Group(ident.Registry)
	if g == nil || c.Keeper(ident.Registry) != c.self {
		return nil, fault.Unavailable(registry.ErrRetry)
	}
	if cmd.Op == registry.OpJoin {
		if cmd.Replaces, err = c.predecessors(ctx, cmd.Member); err != nil {
			return nil, err
		}
	}
	if roster, err = registry.Propose(ctx, g, cmd); errors.Is(err, registry.ErrRetry) {
		err = fault.Unavailable(err)
	}
	return roster, err
}

// predecessors returns the members whose place the new node m takes: those
// with its name or address that show no sign of life.
func (c *Cluster) predecessors(ctx context.Context, m registry.Member) (gone []ident.Node, err error) {
	roster := c.roster.Load()
	if roster.Has(m.ID) {
		return nil, nil
	}
	for _, rival := range roster.Rivals(m) {
		c.mu.Lock()
		rival.Addr = c.addrLocked(rival)
		c.mu.Unlock()
		named := rival.Name == m.Name
		if !named && rival.Addr != m.Addr {
			continue // It has moved, and the roster has yet to say so.
		}
		answers, heard := c.signsOfLife(ctx, rival)
		switch {
		case answers && named:
			return nil, registry.NameTaken(rival)
		case answers:
			return nil, fmt.Errorf("%w: the address %s belongs to %s; advertise another", fault.ErrInvalid, m.Addr, rival.Name)
		case heard || ctx.Err() != nil:
			// Its connections may be about to time out.
			return nil, fmt.Errorf("%w: the member %s has this node's name or address, and is still connected", fault.ErrUnavailable, rival.Name)
		}
		gone = append(gone, rival.ID)
	}
	return gone, nil
}

// signsOfLife reports whether m answers a dial, and whether any member has a
// connection to it.
func (c *Cluster) signsOfLife(ctx context.Context, m registry.Member) (answers, heard bool) {
	if m.ID == c.self {
		return true, true
	}
	ctx, cancel := context.WithTimeout(ctx, vetTimeout)
	defer cancel()
	var witnesses sync.WaitGroup
	var witnessed atomic.Bool
	for _, other := range c.roster.Load().Members {
		if conn := c.Conn(other.ID); conn != nil && other.ID != m.ID {
			witnesses.Go(func() {
				if hears, _ := call[bool](ctx, conn, kindHears, encode(m.ID)); hears {
					witnessed.Store(true)
				}
			})
		}
	}
	id, err := c.visit(ctx, m.Addr)
	witnesses.Wait()
	return err == nil && id == m.ID, witnessed.Load() || c.Conn(m.ID) != nil
}

// announce records this node's name, zone and address, if they have changed.
func (c *Cluster) announce() {
	defer c.renaming.Store(false)
	now := c.describe()
	old, _ := c.roster.Load().Member(c.self)
	if now.Addr == "" {
		now.Addr = old.Addr // Opened without a port for now.
	}
	if now.Name == old.Name && now.Zone == old.Zone && now.Addr == old.Addr {
		return
	}
	err := c.submit(c.ctx, registry.Command{Op: registry.OpUpdate, Member: now})
	if errors.Is(err, fault.ErrInvalid) {
		c.log.Warn("keeping this node's old name", "name", old.Name, "cause", err)
		now.Name = old.Name
		err = c.submit(c.ctx, registry.Command{Op: registry.OpUpdate, Member: now})
	}
	if err != nil && c.ctx.Err() == nil {
		c.log.Warn("cannot record this node's name, zone and address", "cause", err)
	}
}
