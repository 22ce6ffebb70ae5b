package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

// spreadTime is how long a change of access waits for a member that is up to put it into effect.
const spreadTime = 2 * time.Second

var errNoSecret = fmt.Errorf("%w: this node has no secret, so it lets everyone in; start the members with one", fault.ErrInvalid)

// Pass returns the rights of the token with this key. It takes no lock.
func (c *Cluster) Pass(token wire.Key) *rights.Pass { return c.warden.pass(token) }

// Tokens lists the tokens that are good: the plain ones, and then the named ones, oldest first.
func (c *Cluster) Tokens() ([]registry.Token, error) {
	if c.opts.Identity == nil {
		return nil, errNoSecret
	}
	access := c.members.roster().Access
	plain := slices.DeleteFunc(c.plainTokens(), func(t registry.Token) bool { return slices.Contains(access.Revoked, t.Key) })
	return append(plain, access.Tokens...), nil
}

// RevokedPlainTokens returns the keys of the plain tokens that are revoked. This node's roster
// may be behind, so it first asks the members that are up for theirs. It needs no quorum.
func (c *Cluster) RevokedPlainTokens(ctx context.Context) []wire.Key {
	if c.opts.Identity != nil {
		ctx, cancel := context.WithTimeout(ctx, spreadTime)
		defer cancel()
		c.eachOtherMember(c.members.roster(), func(id ident.Node) {
			if conn := c.Conn(id); conn != nil {
				if reply, err := call[probeReply](ctx, conn, kindProbe, nil); err == nil {
					c.members.adopt(reply.Roster)
				}
			}
		})
	}
	return c.members.roster().Access.Revoked
}

func (c *Cluster) plainTokens() []registry.Token {
	writers, readers := c.opts.Identity.PlainTokens()
	return plainTokens(writers[0], readers[0])
}

// CreateToken records a named token, and returns the key by which it will know the members.
func (c *Cluster) CreateToken(ctx context.Context, r rights.Rights, key wire.Key) (host wire.Key, err error) {
	if c.opts.Identity == nil {
		return host, errNoSecret
	}
	if err := r.Check(); err != nil {
		return host, err
	}
	token := registry.Token{Rights: r, Key: key, Created: time.Now().UTC().Truncate(time.Second)}
	err = c.changeAccess(ctx, registry.Command{Op: registry.OpCreateToken, Token: token, Host: wire.NewSeed()})
	return c.members.roster().Access.Host.Key(), err
}

// RevokeToken ends the token with this name.
func (c *Cluster) RevokeToken(ctx context.Context, name string) error {
	if c.opts.Identity == nil {
		return errNoSecret
	}
	// This node's roster may be behind. Revoking no key changes nothing, and brings the latest.
	if err := c.registrar.submit(ctx, registry.Command{Op: registry.OpRevokeToken}); err != nil {
		return err
	}
	for _, t := range slices.Concat(c.plainTokens(), c.members.roster().Access.Tokens) {
		if t.Name == name {
			return c.changeAccess(ctx, registry.Command{Op: registry.OpRevokeToken, Token: t})
		}
	}
	return fmt.Errorf("%w: no token is named %.70q", fault.ErrInvalid, name)
}

// changeAccess records cmd, and gives the members that are up a moment to put it into effect.
func (c *Cluster) changeAccess(ctx context.Context, cmd registry.Command) error {
	if err := c.registrar.submit(ctx, cmd); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, spreadTime)
	defer cancel()
	version := c.members.roster().Version
	c.awaitRoster(ctx, version)
	c.eachOtherMember(c.members.roster(), func(id ident.Node) {
		if conn := c.Conn(id); conn != nil {
			_, _ = call[bool](ctx, conn, kindAwaitRoster, encode(version)) // Gossip reaches one that fails.
		}
	})
	return nil
}

// awaitRoster returns when a roster of at least this version is in effect here, or ctx ends.
func (c *Cluster) awaitRoster(ctx context.Context, version uint64) {
	for changed := c.Changed(); c.warden.followed.Load() < version; changed = c.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// eachOtherMember calls fn for all at once, and waits.
func (c *Cluster) eachOtherMember(roster *registry.Roster, fn func(ident.Node)) {
	var calls sync.WaitGroup
	for _, m := range roster.Members {
		if m.ID != c.self.id {
			calls.Go(func() { fn(m.ID) })
		}
	}
	calls.Wait()
}
