package kv

import (
	"fmt"

	"github.com/pogokv/pogokv/wire"
)

// Access is what a token allows. No token can join a cluster, pose as a node or
// change settings: those take the secret.
type Access string

// The kinds of token.
const (
	ReadOnly  Access = "read-only"
	ReadWrite Access = "read-write"
)

// NewSecret returns a random secret for a cluster; see [Config.Secret].
func NewSecret() string { return wire.NewSecret() }

// NewToken derives a client's token from its cluster's secret. The same secret
// always gives the same token, which is valid for as long as the secret is.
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

// Secured reports whether this is a node with a secret.
func (db *DB) Secured() bool { return db.identity != nil }

// Authorize says what a token allows on this node, or returns [ErrDenied]. It is
// for servers built over a DB. The secret itself is no token, and on a node
// without one no token is valid.
func (db *DB) Authorize(token string) (Access, error) {
	if db.identity == nil {
		return "", fmt.Errorf("%w: this node has no secret to check a token against", ErrDenied)
	}
	role, err := db.identity.Authorize(token)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: the token is not this cluster's", ErrDenied)
	case role == wire.RoleReader:
		return ReadOnly, nil
	default:
		return ReadWrite, nil
	}
}

// HasSecret reports whether this is a node, and secret is its cluster's secret. It is
// for servers built over a DB that keep some requests from the holders of tokens.
func (db *DB) HasSecret(secret string) bool { return db.identity.HasSecret(secret) }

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
