package kv

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/wire"
)

// A Token describes a token, and does not hold it.
type Token struct {
	// Name is "read-write" or "read-only" for the two plain tokens of [NewToken].
	Name   string `json:"name"`
	Access Access `json:"access"`
	// Prefixes limit the token to the keys that start with one of them. None means every key.
	Prefixes []string  `json:"prefixes"`
	Created  time.Time `json:"created,omitzero"` // Set by [DB.Tokens], for a named token.
}

var levels = map[Access]rights.Level{MetricsOnly: rights.Metrics, ReadOnly: rights.Read, ReadWrite: rights.Write}

func describeToken(r rights.Rights) Token {
	t := Token{Name: r.Name, Access: ReadWrite, Prefixes: append([]string{}, r.Prefixes...)}
	for access, level := range levels {
		if level == r.Level {
			t.Access = access
		}
	}
	return t
}

// Sees reports whether the token may read key.
func (t Token) Sees(key string) bool {
	return rights.Rights{Level: levels[t.Access], Prefixes: t.Prefixes}.Sees(key)
}

// A tokenOrder asks for a named token. Its private key never leaves the caller.
type tokenOrder struct {
	rights.Rights
	Key wire.Key
}

// CreateToken makes a named token and returns it. The cluster keeps only its public key, so it
// cannot be shown again. With prefixes it reaches only the keys that start with one of them:
// a call that names any other key fails with [ErrDenied], and scans and watches leave such keys
// out. It is good on every port, until it is revoked. CreateToken takes the secret.
func (db *DB) CreateToken(ctx context.Context, name string, access Access, prefixes ...string) (string, error) {
	r := rights.Rights{Name: name, Level: levels[access], Prefixes: slices.Compact(slices.Sorted(slices.Values(prefixes)))}
	if err := r.Check(); err != nil {
		return "", err
	}
	seed := wire.NewSeed()
	args, err := json.Marshal(tokenOrder{r, seed.Key()})
	if err != nil {
		return "", err
	}
	host, err := ask[wire.Key](ctx, db.service.Administer, verbCreateToken, string(args))
	if err != nil {
		return "", err
	}
	return wire.NamedToken(seed, host), nil
}

func createToken(ctx context.Context, n *node.Node, order front.AdminRequest, out io.Writer) error {
	var t tokenOrder
	if err := json.Unmarshal(order.Args, &t); err != nil {
		return fmt.Errorf("%w: the order is malformed", ErrInvalid)
	}
	host, err := n.Cluster.CreateToken(ctx, t.Rights, t.Key)
	err = logOrder(n, order, err, "create a token", "name", t.Name, "access", describeToken(t.Rights).Access, "prefixes", t.Prefixes)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(host)
}

// RevokeToken ends the token with this name, which may be that of a plain token. Members that
// are up refuse it by the time that this returns, also on open connections and watches. A visitor
// may read its copies for one more lease. RevokeToken takes the secret.
func (db *DB) RevokeToken(ctx context.Context, name string) error {
	if len(name) > MaxKeyBytes {
		return fmt.Errorf("%w: no token has a name of %d bytes", ErrInvalid, len(name))
	}
	return db.service.Administer(ctx, newOrder(verbRevokeToken, name), io.Discard)
}

// Tokens lists the tokens that are good: the plain ones, and then the named ones, oldest
// first. It takes the secret.
func (db *DB) Tokens(ctx context.Context) ([]Token, error) {
	return ask[[]Token](ctx, db.service.Administer, verbTokens, "")
}

func listTokens(n *node.Node, out io.Writer) error {
	tokens, err := n.Cluster.Tokens()
	if err != nil {
		return err
	}
	list := make([]Token, len(tokens))
	for i, t := range tokens {
		list[i] = describeToken(t.Rights)
		list[i].Created = t.Created
	}
	return json.NewEncoder(out).Encode(list)
}

// WithToken returns this node as the holder of token may use it, or [ErrDenied]. It is for
// servers built over a DB. Once the token is revoked, every call fails with ErrDenied. The
// result ends with db, and its Close does nothing.
//
// The secret is no token. A thin client and a node without a secret accept none, and a
// visitor that joined with a token accepts only that one.
func (db *DB) WithToken(token string) (*DB, error) {
	if !db.Secured() {
		return nil, fmt.Errorf("%w: this node has no secret to check a token against", ErrDenied)
	}
	key, err := db.identity.Authorize(token)
	pass := db.node.Cluster.Pass(key)
	switch {
	case err != nil || pass.Err() != nil:
		return nil, fmt.Errorf("%w: the token is not this cluster's, or was revoked", ErrDenied)
	case db.pass != nil && db.pass != pass:
		return nil, fmt.Errorf("%w: this DB is limited to another token", ErrDenied)
	}
	guarded := front.Guard(db.node, pass)
	return &DB{
		service: guarded, scanner: front.NewAttachment(guarded), node: db.node, identity: db.identity, pass: pass,
		memoryPools: db.memoryPools, life: db.life, release: func() error { return nil },
	}, nil
}

// Rights describes the token to which [DB.WithToken] or [Config.Token] has limited this DB,
// or returns [ErrDenied] once it is revoked. For any other DB it gives read-write access
// under the name "none": a thin client's rights are known only to its node.
func (db *DB) Rights() (Token, error) {
	if db.pass == nil {
		return describeToken(rights.Local), nil
	}
	return describeToken(db.pass.Rights), db.pass.Err()
}
