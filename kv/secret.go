package kv

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/wire"
)

// Access is what a token allows. No token can join as a member or change
// settings: those take the secret.
type Access string

// The kinds of token.
const (
	ReadOnly    Access = "read-only"
	ReadWrite   Access = "read-write"
	MetricsOnly Access = "metrics" // Only /metrics on the HTTP port; for [DB.CreateToken].
)

// NewSecret returns a random secret for a cluster; see [Config.Secret].
func NewSecret() string { return wire.NewSecret() }

// NewToken derives one of the two plain tokens from a cluster's secret. The same secret
// always gives the same token, which is good until it is revoked or the secret is changed.
// [DB.CreateToken] makes tokens that have a name, and can be limited further.
func NewToken(secret string, access Access) (string, error) {
	if access != ReadOnly && access != ReadWrite {
		return "", fmt.Errorf("%w: access must be %q or %q", ErrInvalid, ReadOnly, ReadWrite)
	}
	token, err := wire.NewToken(secret, access == ReadOnly)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return token, nil
}

// Secured reports whether this is a node of a cluster that has a secret.
func (db *DB) Secured() bool { return db.node != nil && db.identity != nil }

// Authorize says what a token allows with every key on this node, or returns [ErrDenied].
// So it refuses a token that is limited by prefix or to metrics: serve those through
// [DB.WithToken].
func (db *DB) Authorize(token string) (Access, error) {
	view, err := db.WithToken(token)
	if err == nil {
		err = view.pass.NeedRange(rights.Read, cell.Range{})
	}
	if err != nil {
		return "", err
	}
	return describeToken(view.pass.Rights).Access, nil
}

// HasSecret reports whether this is a node, and secret is its cluster's secret. It is
// for servers built over a DB that keep some requests from the holders of tokens.
func (db *DB) HasSecret(secret string) bool { return db.Secured() && db.identity.HasSecret(secret) }

// A rotateOrder asks for a change to Secret. Old is the key of the secret that the caller began with.
type rotateOrder struct {
	Secret string
	Old    wire.Key `json:",omitzero"`
}

// RotateSecret changes the cluster's secret while it serves. It takes the present one.
// Named tokens stay good, and this DB and the members that are up go on with the new secret.
// Whoever else has the old secret, or one of its plain tokens, is cut off.
//
// No node stores a secret, so each member needs the new one at its next start. One that is
// down or cut off meanwhile is refused until then. If too many are, nothing is changed and the
// error is [ErrUnavailable]. After any error the call may be repeated.
func (db *DB) RotateSecret(ctx context.Context, secret string) error {
	next, err := wire.NodeIdentity(secret)
	if err != nil {
		return fmt.Errorf("%w: %s", ErrInvalid, err.Error())
	}
	order := rotateOrder{Secret: strings.TrimSpace(secret)}
	client, thin := db.service.(*front.Client)
	if thin = thin && db.identity != nil && !db.identity.IsToken(); thin {
		order.Old = db.identity.Key()
		if _, err := db.identity.Offer(secret, order.Old); err != nil {
			return err
		}
		client.Prove()
	}
	args, err := json.Marshal(order)
	if err == nil {
		err = db.service.Administer(ctx, newOrder(verbRotate, string(args)), io.Discard)
	}
	if err == nil && thin {
		db.identity.Switch(next.Key())
	}
	return err
}

func rotateSecret(ctx context.Context, n *node.Node, args []byte) error {
	var order rotateOrder
	if json.Unmarshal(args, &order) != nil {
		return fmt.Errorf("%w: the order is malformed", ErrInvalid)
	}
	return n.Cluster.RotateSecret(ctx, order.Secret, order.Old)
}

// newIdentity returns what a secret or a token proves, or nil for neither.
func newIdentity(secret, token string) (identity *wire.Identity, err error) {
	switch {
	case secret != "" && token != "":
		return nil, fmt.Errorf("%w: give a secret or a token, not both", ErrInvalid)
	case secret != "":
		identity, err = wire.NodeIdentity(secret)
	case token != "":
		identity, err = wire.TokenIdentity(token)
	}
	if err != nil {
		// It is both a bad setting, and a key that opens nothing.
		return nil, fmt.Errorf("%w: %w: %w", ErrDenied, ErrInvalid, err)
	}
	return identity, nil
}
