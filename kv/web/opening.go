package web

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/wire"
)

// ServeWhileOpening is [Serve] for a node that [kv.Open] has yet to return, as
// when it waits for the rest of its cluster. config is what the node is being
// opened with; send the node on opened once there is one.
//
// Until then /healthz answers 200, /readyz 503, and /metrics with what there is
// to tell. A request for data waits for the node as long as its timeout allows.
func ServeWhileOpening(ctx context.Context, config kv.Config, opened <-chan *kv.DB, l net.Listener, o Options) error {
	var tokens secretAuthorizer
	if config.Secret != "" {
		var err error
		if tokens.identity, err = wire.NodeIdentity(config.Secret); err != nil {
			_ = l.Close()
			return fmt.Errorf("%w: %w: %w", kv.ErrDenied, kv.ErrInvalid, err)
		}
	}
	return serve(ctx, backend{tokens: tokens, advertised: config.Advertise, opened: opened}, l, o, defaultLimits())
}

// A backend is the node behind a port, which may still be opening.
type backend struct {
	db         *kv.DB // Nil if the node is yet to be sent on opened.
	tokens     authorizer
	advertised string // The address at which peers reach the node.
	opened     <-chan *kv.DB
}

func backendOf(db *kv.DB) backend {
	return backend{db: db, tokens: db, advertised: db.Addr()}
}

// An authorizer checks tokens. A [kv.DB] is one.
type authorizer interface {
	Secured() bool
	Authorize(token string) (kv.Access, error)
	HasSecret(secret string) bool
}

// A secretAuthorizer checks tokens against the cluster's secret, with no node.
type secretAuthorizer struct {
	identity *wire.Identity // Nil if there is no secret.
}

func (a secretAuthorizer) Secured() bool { return a.identity != nil }

func (a secretAuthorizer) HasSecret(secret string) bool { return a.identity.HasSecret(secret) }

func (a secretAuthorizer) Authorize(token string) (kv.Access, error) {
	role, err := a.identity.Authorize(token)
	if err != nil {
		return "", err
	}
	if role == wire.RoleReader {
		return kv.ReadOnly, nil
	}
	return kv.ReadWrite, nil
}

// attachAndWait gives the handler its node when that has opened. It returns when
// the node stops or ctx ends, with the cause.
func (h *handler) attachAndWait(ctx context.Context, opened <-chan *kv.DB) error {
	if h.db == nil {
		select {
		case h.db = <-opened:
			close(h.attached)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	select {
	case <-h.db.Done():
		return h.db.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// openDB returns the node, or nil while it is opening.
func (h *handler) openDB() *kv.DB {
	select {
	case <-h.attached:
		return h.db
	default:
		return nil
	}
}

// awaitDB returns nil once the node is open. The wait comes out of r's timeout.
func (h *handler) awaitDB(r *request) error {
	if h.openDB() != nil {
		return nil
	}
	start := time.Now()
	ctx, cancel := r.call()
	defer cancel()
	select {
	case <-h.attached:
		r.timeout -= time.Since(start)
		return nil
	case <-ctx.Done():
		return errStarting()
	}
}

func errStarting() error {
	return unavailable("the node is starting, or waiting for its cluster; its log says why")
}
