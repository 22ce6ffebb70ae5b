package kv_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pogokv/pogokv/kv"
)

func listenLoopback(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func openFails(t *testing.T, cfg kv.Config, says ...string) error {
	t.Helper()
	db, err := kv.Open(t.Context(), cfg)
	if err == nil {
		must(t, db.Close())
		t.Fatalf("%+v opens", cfg)
	}
	for _, word := range says {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
	return err
}

// farListener is on loopback, and claims not to be.
type farListener struct{ net.Listener }

func (farListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 7400} }

func TestOpenNamesEveryBadSetting(t *testing.T) {
	t.Parallel()
	wantErr(t, openFails(t, kv.Config{Floor: -1, Lease: time.Millisecond, Join: []string{""}},
		"no directory", "floor", "lease", "listen", "empty address"), kv.ErrInvalid)
	wantErr(t, openFails(t, kv.Config{Visitor: true, Dir: t.TempDir()}, "no directory", "members to join"), kv.ErrInvalid)
	wantErr(t, openFails(t, kv.Config{Dir: t.TempDir(), Listener: farListener{listenLoopback(t)}}, "secret", "insecure"), kv.ErrInvalid)
	taken := listenLoopback(t).Addr().String()
	_ = openFails(t, kv.Config{Dir: t.TempDir(), Listen: taken}, "cannot listen", taken)
}

func TestSecondOpenOfADirectoryFailsAndHarmsNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db := openDir(t, dir)
	put(t, db, "k", "1")
	wantErr(t, openFails(t, kv.Config{Dir: dir}, dir), kv.ErrInUse)
	put(t, db, "k", "2")
	must(t, db.Close())
	wantValue(t, openDir(t, dir), "k", "2")
}

func TestNodeCarriesOnAfterGarbageAndStrangers(t *testing.T) {
	t.Parallel()
	c, other := eagerCluster(t, 1, nil), eagerCluster(t, 1, nil)
	put(t, c.DB(0), "k", "v")
	conn, err := net.Dial("tcp", c.Addr(0))
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	must(t, err)
	_, _ = io.Copy(io.Discard, conn) // It ends when the node hangs up, one way or another.

	must(t, other.Stop(0))
	_ = openFails(t, kv.Config{Dir: other.Dir(0), Listen: "127.0.0.1:0", Join: c.Addrs()}, "cluster")
	wantValue(t, dialAddrs(t, c.Addr(0)), "k", "v")
}

func TestLoneDirectoryGrowsIntoACluster(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	lone := openDir(t, dir)
	for i := range 100 {
		put(t, lone, fmt.Sprint(i), "v")
	}
	must(t, lone.Close())

	var members []*kv.DB
	var join []string
	for _, dir := range []string{dir, t.TempDir(), t.TempDir()} {
		db, err := kv.Open(ctx, kv.Config{Dir: dir, Listen: "127.0.0.1:0", Join: join})
		must(t, err)
		defer db.Close()
		members, join = append(members, db), append(join, db.Addr())
	}
	must(t, members[0].Close()) // Open has returned, so another may be stopped.
	if n := len(scan(t, members[2], kv.Range{})); n != 100 {
		t.Fatalf("%d cells are left", n)
	}
	put(t, members[1], "more", "v")
}

func TestClientMovesOnWhenItsNodeGoes(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 3, nil)
	db := dialAddrs(t, c.Addrs()...)
	put(t, db, "k", "v")
	c.Kill(0)
	wantValue(t, db, "k", "v")
	must(t, c.Restart(t.Context(), 0))
	must(t, c.Stop(1))
	put(t, db, "k", "w")

	_, err := kv.Dial(t.Context(), kv.DialConfig{Addrs: []string{c.Addr(1)}})
	wantErr(t, err, kv.ErrUnavailable)
}

// Not parallel, so that every new goroutine is its own.
func TestCloseEndsEverythingInFlight(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	c := eagerCluster(t, 3, nil)
	client, err := kv.Dial(t.Context(), kv.DialConfig{Addrs: c.Addrs()[:1]})
	must(t, err)
	db := c.DB(0)
	put(t, db, "k", "v")
	ended := make(chan error)
	for _, db := range []*kv.DB{db, client} {
		go func() {
			for e, err := range db.Watch(context.Background(), kv.Range{}) {
				if err != nil || e.Kind == kv.EventSynced {
					ended <- err
				}
			}
		}()
		must(t, <-ended)
	}
	c.Kill(1)
	c.Kill(2)
	go func() {
		_, err := db.Put(context.Background(), "k", []byte("w"))
		ended <- err
	}()
	must(t, client.Close())
	must(t, c.Stop(0))
	for range 3 {
		if err := <-ended; !errors.Is(err, kv.ErrClosed) && !errors.Is(err, kv.ErrUnknownOutcome) {
			t.Errorf("a call in flight ended with %v", err)
		}
	}
	for _, db := range []*kv.DB{db, client} {
		<-db.Done()
		_, err = db.Get(t.Context(), "k")
		wantErr(t, err, kv.ErrClosed)
		wantErr(t, db.Err(), kv.ErrClosed)
	}

	// A node whose peers are down is given up on before it is ready.
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	wantErr(t, c.Restart(ctx, 0), context.DeadlineExceeded)
	must(t, c.Restart(t.Context(), 0, 1))
	_, err = c.DB(0).Get(t.Context(), "k")
	must(t, errors.Join(err, c.Close()))
}
