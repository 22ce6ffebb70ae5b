package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

// offerTime is how long a member that cannot be reached holds up a change of the secret.
const offerTime = 3 * time.Second

// A secretOffer gives a member the secret that is to replace Old.
type secretOffer struct {
	Secret string
	Old    wire.Key
}

// RotateSecret changes the cluster's secret while it serves. callers is the key of the
// secret that the caller began with, or zero.
//
// First every member that is up gets the new secret, and accepts both. Then the registry records
// the change, and each member that learns of it forgets the old one. No secret is ever stored,
// so a member that was down, or that starts again, needs the new one from its operator.
func (c *Cluster) RotateSecret(ctx context.Context, secret string, callers wire.Key) error {
	if c.opts.Identity == nil {
		return errNoSecret
	}
	next, err := wire.NodeIdentity(secret)
	if err != nil {
		return fmt.Errorf("%w: %s", fault.ErrInvalid, err.Error())
	}
	rotation := registry.Rotation{From: c.opts.Identity.Key(), To: next.Key()}
	if rotation.From == rotation.To {
		// Either the change is done, or this node was started with the new secret ahead of the others.
		rotation.From = cmp.Or(callers, rotation.From)
	}
	roster := c.members.roster()
	if roster.Access.Latest(rotation.From) == rotation.To {
		return nil
	}
	if err := roster.Access.CheckRotation(rotation); err != nil {
		return err
	}
	if err := c.offerToAll(ctx, roster, secretOffer{secret, rotation.From}); err != nil {
		return err
	}
	return c.changeAccess(ctx, registry.Command{Op: registry.OpRotate, Rotation: rotation, Members: idsOf(roster.Members)})
}

// offerToAll fails unless the members that take the offer can serve every key without the rest.
func (c *Cluster) offerToAll(ctx context.Context, roster *registry.Roster, offer secretOffer) error {
	if err := c.takeOffer(offer); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, offerTime)
	defer cancel()
	var mu sync.Mutex
	var missed []ident.Node
	var errs []error
	c.eachOtherMember(roster, func(id ident.Node) {
		if err := c.offerTo(ctx, id, offer); err != nil {
			mu.Lock()
			defer mu.Unlock()
			if missed = append(missed, id); c.Conn(id) != nil {
				errs = append(errs, fmt.Errorf("%s is up, and did not take the new one: %s", c.View().Name(id), err.Error()))
			}
		}
	})
	view := c.View()
	names := strings.Join(view.Names(missed), ", ")
	if slices.ContainsFunc(append(view.Nests, view.Registry), func(n NestView) bool { return lacksMajority(n.Voters, missed) }) {
		errs = append(errs, fmt.Errorf("too many members are down (%s); start them first", names))
	}
	if len(errs) > 0 {
		return fault.Unavailable(fmt.Errorf("the secret was not changed: %w", errors.Join(errs...)))
	}
	if len(missed) > 0 {
		c.opts.Logger.Warn("members that are down will have to be started with the new secret", "members", names)
	}
	return nil
}

func lacksMajority(voters, missed []ident.Node) bool {
	left := slices.DeleteFunc(slices.Clone(voters), func(id ident.Node) bool { return slices.Contains(missed, id) })
	return len(missed) > 0 && 2*len(left) <= len(voters)
}

func (c *Cluster) offerTo(ctx context.Context, id ident.Node, offer secretOffer) error {
	var loop retry.Loop
	for loop.Next(ctx, c.life.ctx, nil) {
		err := fault.Unavailable(errors.New("it is down"))
		if conn := c.Conn(id); conn != nil {
			_, err = call[bool](ctx, conn, kindOfferSecret, encode(offer))
		}
		if !errors.Is(err, fault.ErrUnavailable) {
			return err
		}
		loop.BackOff(err)
	}
	return loop.Err()
}

// takeOffer has this node accept the secret, and show its peers that it holds it.
func (c *Cluster) takeOffer(offer secretOffer) error {
	if c.opts.Identity == nil {
		return errNoSecret
	}
	if _, err := c.warden.offer(offer.Secret, offer.Old); err != nil {
		return err
	}
	for _, p := range c.peers.snapshot() {
		if p.up() {
			p.conn.Prove()
		}
	}
	return nil
}
