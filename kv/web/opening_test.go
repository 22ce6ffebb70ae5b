package web

import (
	"context"
	"net"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

// Only the open node knows whether the secret that it was started with is still the cluster's.
func TestAProfileWaitsForTheNodeToOpen(t *testing.T) {
	t.Parallel()
	secret, opened := kv.NewSecret(), make(chan *kv.DB, 1)
	db, holder := openDB(t, secret), "Authorization: Bearer "+secret
	p := startPort(t, db, func(ctx context.Context, l net.Listener) error {
		return ServeWhileOpening(ctx, kv.Config{Secret: secret}, opened, l, Options{})
	})
	p.want(503, "GET /debug/pprof/heap?timeout=10ms", "", holder)
	opened <- db
	p.want(200, "GET /debug/pprof/heap", "", holder)
}
