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
	known := credentials{secured: config.Secret != "" || config.Token != ""}
	if config.Secret != "" {
		var err error
		if known.identity, err = wire.NodeIdentity(config.Secret); err != nil {
			_ = l.Close()
			return fmt.Errorf("%w: %w: %w", kv.ErrDenied, kv.ErrInvalid, err)
		}
	} else if config.Token != "" {
		known.identity, _ = wire.TokenIdentity(config.Token) // Open reports a bad one. Nil accepts nothing.
	}
	return serve(ctx, backend{credentials: known, advertised: config.Advertise, opened: opened}, l, o, defaultLimits())
}

// A backend is the node behind a port, which may still be opening.
type backend struct {
	db          *kv.DB // Nil if the node is yet to be sent on opened.
	credentials credentials
	advertised  string // The address at which peers reach the node.
	opened      <-chan *kv.DB
}

func backendOf(db *kv.DB) backend {
	return backend{db: db, credentials: credentials{secured: db.Secured()}, advertised: db.Addr()}
}

// credentials is what a port knows of its cluster's secret without the node.
type credentials struct {
	secured  bool
	identity *wire.Identity // Checks the secret and the plain tokens while the node is opening.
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
