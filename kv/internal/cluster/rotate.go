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

// quorumTime is how long a change of the secret waits for the registry before it offers anything.
const quorumTime = 10 * time.Second

// offerLife is how long a node holds an offered secret before it has the registry give the change up.
const offerLife = 30 * time.Second

// A secretOffer gives a member the secret that is to replace Old.
type secretOffer struct {
	Secret string
	Old    wire.Key
	Round  uint64 // See registry.Access.Round.
}

// RotateSecret changes the cluster's secret while it serves. callers is the key of the
// secret that the caller began with, or zero.
//
// First every member that is up gets the new secret, and accepts both. Then the registry records
// the change, and each member that learns of it forgets the old one. No secret is ever stored,
// so a member that was down, or that starts again, needs the new one from its operator.
//
// After a failure the registry ends the round, and each member forgets the new secret instead.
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
	if c.members.roster().Access.Latest(rotation.From) == rotation.To {
		return nil
	}
	if err := c.refreshRoster(ctx); err != nil {
		return err
	}
	roster := c.members.roster()
	if roster.Access.Latest(rotation.From) == rotation.To {
		return nil
	}
	if err := roster.Access.CheckRotation(rotation); err != nil {
		return err
	}
	round := roster.Access.Round
	err = c.offerToAll(ctx, roster, secretOffer{secret, rotation.From, round})
	if err == nil {
		err = c.changeAccess(ctx, registry.Command{Op: registry.OpRotate, Rotation: rotation, Round: round, Members: idsOf(roster.Members)})
	}
	if err != nil {
		c.endRound(ctx, round)
	}
	return err
}

// refreshRoster fetches the latest roster, and so shows that the registry has a quorum. Without
// one an offer could be neither put into effect nor withdrawn.
func (c *Cluster) refreshRoster(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, quorumTime)
	defer cancel()
	// Revoking no key changes nothing.
	if err := c.registrar.submit(ctx, registry.Command{Op: registry.OpRevokeToken}); err != nil {
		return fault.Unavailable(fmt.Errorf("the secret was not changed: the registry does not answer (%s); start the members that are down", err.Error()))
	}
	return nil
}

// endRound withdraws the secrets that were offered in a round.
func (c *Cluster) endRound(ctx context.Context, round uint64) {
	ctx, cancel := context.WithTimeout(ctx, offerTime)
	defer cancel()
	_ = c.changeAccess(ctx, registry.Command{Op: registry.OpEndRound, Round: round}) // endLapsedRounds tries again.
}

// endLapsedRounds withdraws the offers that the node which made them has left behind. Only the
// registry can do so: a node that forgot a secret by its own clock could yet see it take effect.
func (c *Cluster) endLapsedRounds() {
	ticker := time.NewTicker(offerLife / 6)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if round, found := c.warden.lapsedRound(); found {
				c.endRound(c.life.ctx, round)
			}
		case <-c.life.ctx.Done():
			return
		}
	}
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
	if err := c.warden.offer(offer); err != nil {
		return err
	}
	for _, p := range c.peers.snapshot() {
		if p.up() {
			p.conn.Prove()
		}
	}
	return nil
}
