package rights

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/wire"
)

// OfTrusted returns the rights of a peer that has shown the secret, or that needed none.
func OfTrusted(c *wire.Conn) Rights {
	if c.Key() == (wire.Key{}) {
		return Local
	}
	return Secret
}

type callerKey struct{}

// WithCaller names, for the log, the token on whose behalf a call is made. It grants nothing.
func WithCaller(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, callerKey{}, name)
}

// Caller returns the name that WithCaller was last given, or that of Local.
func Caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return cmp.Or(name, Local.Name)
}

// ErrRevoked is the error of every call with a token that is no longer good.
var ErrRevoked = fmt.Errorf("%w: the token was revoked, or went with a secret that was changed", fault.ErrDenied)

// A Pass is a token's rights on one node, for as long as the token is good there.
type Pass struct {
	Rights
	valid  context.Context
	revoke context.CancelFunc
}

// NewPass returns a pass that is good until Revoke.
func NewPass(r Rights) *Pass {
	p := &Pass{Rights: r}
	p.valid, p.revoke = context.WithCancel(context.Background())
	return p
}

// Revoked returns a pass that was never good.
func Revoked() *Pass {
	p := NewPass(Rights{})
	p.Revoke()
	return p
}

// Revoke ends the pass.
func (p *Pass) Revoke() { p.revoke() }

// Err returns ErrRevoked once the pass has ended.
func (p *Pass) Err() error {
	if p.valid.Err() != nil {
		return ErrRevoked
	}
	return nil
}

// While runs a long call with a context that also ends with the pass.
func (p *Pass) While(ctx context.Context, call func(context.Context) error) error {
	if err := p.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.valid, cancel)()
	err := call(ctx)
	if err != nil && p.Err() != nil {
		return ErrRevoked
	}
	return err
}
