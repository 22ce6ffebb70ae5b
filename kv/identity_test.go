package kv_test

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func wantErrSaying(t *testing.T, err, want error, text string) {
	t.Helper()
	if wantErr(t, err, want); !strings.Contains(err.Error(), text) {
		t.Fatalf("the error %q does not mention %q", err, text)
	}
}

func TestClientsKeepToTheClusterThatTheyFirstMet(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 1, func(c *kv.Config) { c.Nests = 1 })
	clients := []*kv.DB{dialAddrs(t, c.Addr(0)), dialWith(t, kv.DialConfig{Addrs: c.Addrs(), Direct: true})}
	put(t, clients[0], "k", "first")

	must(t, c.Stop(0))
	aside := c.Dir(0) + ".aside"
	must(t, os.Rename(c.Dir(0), aside))
	must(t, c.Restart(t.Context(), 0))
	for _, db := range clients {
		_, err := db.Get(within(t, 10*time.Second), "k")
		wantErrSaying(t, err, kv.ErrUnavailable, "another cluster")
		_, err = db.Put(within(t, 10*time.Second), "k", nil)
		wantErrSaying(t, err, kv.ErrUnavailable, "another cluster")
		_, err = db.Status(within(t, 10*time.Second))
		wantErrSaying(t, err, kv.ErrUnavailable, "another cluster")
	}
	wantAbsent(t, c.DB(0), "k")

	must(t, c.Stop(0))
	must(t, os.RemoveAll(c.Dir(0)))
	must(t, os.Rename(aside, c.Dir(0)))
	must(t, c.Restart(t.Context(), 0))
	for _, db := range clients {
		wantValue(t, db, "k", "first")
	}
}

func TestNodeThatSeesOnlyItselfBehindANameFoundsNothing(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	db, err := kv.Open(within(t, 3*time.Second), kv.Config{
		Dir: t.TempDir(), Nests: 1, Listener: l, Join: []string{"svc.test:7400"},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, l.Addr().String())
		},
	})
	if err == nil {
		must(t, db.Close())
	}
	wantErrSaying(t, err, kv.ErrUnavailable, "--expect")
}
