package web

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/budget"
)

// posing is a listener on loopback that claims to be on every interface.
type posing struct{ net.Listener }

func (posing) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 7480} }

// certificate returns a server's TLS configuration, and a transport that trusts it.
func certificate() (*tls.Config, http.RoundTripper) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return s.TLS, s.Client().Transport
}

func TestBeyondLoopbackThePortNeedsASecretAndACertificate(t *testing.T) {
	t.Parallel()
	open, secured := openDB(t, ""), openDB(t, kv.NewSecret())
	config, _ := certificate()
	for i, c := range []struct {
		db *kv.DB
		o  Options
		ok bool
	}{
		{open, Options{}, false}, {open, Options{TLS: config}, false}, {secured, Options{}, false},
		{secured, Options{TLS: &tls.Config{}}, false},
		{secured, Options{TLS: config}, true}, {open, Options{Insecure: true}, true},
	} {
		if err := c.o.Check(c.db, posing{}.Addr()); (err == nil) != c.ok {
			t.Errorf("case %d: %v", i, err)
		}
	}
	l := loopback()
	if err := Serve(t.Context(), open, posing{l}, Options{}); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("Serve returned %v", err)
	}
	if err := l.Close(); !errors.Is(err, net.ErrClosed) {
		t.Error("the refused listener was left open")
	}
}

func TestThePortSpeaksTLS(t *testing.T) {
	t.Parallel()
	config, transport := certificate()
	p := servePort(t, openDB(t, ""), Options{TLS: config})
	p.want(400, "GET /v1/kv/k", "")
	p.client.CloseIdleConnections()
	p.url, p.client.Transport = "https://"+p.addr, transport
	p.want(204, "PUT /v1/kv/k", "v", "Host: kv.example")
	p.wantValue("k", "v")
}

func TestServeEndsWithItsContextThoughAClientStalls(t *testing.T) {
	p := newPort(t)
	stalled := p.dial("PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
	wantIn(t, must(bufio.NewReader(stalled).ReadString('\n')), "100 Continue")
	if err := p.stop(); err != nil {
		t.Fatal(err)
	}
	must(io.ReadAll(stalled))
	p.wantKeys(0)
}

func TestServeEndsWithItsDatabase(t *testing.T) {
	t.Parallel()
	db, l := openDB(t, ""), loopback()
	time.AfterFunc(50*time.Millisecond, func() { db.Close() })
	if err := Serve(t.Context(), db, l, Options{}); !errors.Is(err, kv.ErrClosed) {
		t.Errorf("Serve returned %v", err)
	}
	if err := l.Close(); !errors.Is(err, net.ErrClosed) {
		t.Error("the listener was left open")
	}
}

func limitedPort(t *testing.T, lim limits) *port {
	t.Parallel()
	db := openDB(t, "")
	return startPort(t, db, func(ctx context.Context, l net.Listener) error { return serve(ctx, backendOf(db), l, Options{}, lim) })
}

func TestConnectionsPastTheLimitAreToldSoUntilThereIsRoom(t *testing.T) {
	p := limitedPort(t, limits{connections: 2, header: patience})
	first, second := p.dial(""), p.dial("")
	wantIn(t, p.want(503, "GET /v1/status", "").text, "limit of 2 connections")

	var spare []net.Conn
	for range maxSurplus() + 1 {
		spare = append(spare, p.dial(""))
	}
	must(io.ReadAll(spare[0])) // Closed unanswered.
	p.want(200, "GET /healthz", "")
	p.want(200, "GET /metrics", "")
	p.want(503, "GET /readyz", "")
	for _, conn := range append(spare, first, second) {
		conn.Close()
	}
	eventually(t, "room", func() bool {
		res, err := p.client.Get(p.url + "/v1/status")
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	})
}

func TestAClientThatNeverFinishesItsHeaderIsDropped(t *testing.T) {
	p := limitedPort(t, limits{connections: 2, header: 200 * time.Millisecond})
	if _, err := io.ReadAll(p.dial("GET /healthz HTTP/1.1\r\n")); err != nil {
		t.Fatal(err)
	}
}

func TestAClientThatSendsItsWholeBodyBeforeItReadsGetsTheRefusal(t *testing.T) {
	p := newPort(t)
	const size = kv.MaxValueBytes + 1
	conn := p.dial(fmt.Sprintf("PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", size))
	if _, err := conn.Write(make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	wantIn(t, string(must(io.ReadAll(conn))), "HTTP/1.1 413")
}

func TestLargeUploadsWaitTheirTurnAndStalledOnesLoseIt(t *testing.T) {
	p := newPort(t)
	large := strings.Repeat("v", budget.Large+1)
	var stalled []net.Conn
	for range 8 {
		stalled = append(stalled, p.dial(fmt.Sprintf("PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", kv.MaxValueBytes, large)))
	}
	eventually(t, "a refusal", func() bool {
		return strings.Contains(p.do("PUT /v1/kv/k?timeout=50ms", large).text, "than it has memory for")
	})
	p.want(204, "PUT /v1/kv/k", "small")
	p.want(204, "PUT /v1/kv/k?timeout=30s", large)
	for _, conn := range stalled {
		conn.Close()
	}
}
