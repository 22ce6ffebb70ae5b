package web

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pogokv/pogokv/kv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how long a test waits for what should take a moment.
const patience = time.Minute

// A port is a running Serve, and a client of it.
type port struct {
	t      *testing.T
	db     *kv.DB
	addr   string
	url    string
	client *http.Client
	stop   func() error
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openDB(t *testing.T, secret string) *kv.DB {
	t.Helper()
	db, err := kv.Open(t.Context(), kv.Config{Dir: t.TempDir(), Name: "solo", Nests: 2, Secret: secret})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func loopback() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// newPort serves an empty node with no secret, for a parallel test.
func newPort(t *testing.T) *port {
	t.Parallel()
	return servePort(t, openDB(t, ""), Options{})
}

func servePort(t *testing.T, db *kv.DB, o Options) *port {
	return startPort(t, db, func(ctx context.Context, l net.Listener) error { return Serve(ctx, db, l, o) })
}

func startPort(t *testing.T, db *kv.DB, run func(context.Context, net.Listener) error) *port {
	l := loopback()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, l) }()
	p := &port{t: t, db: db, addr: l.Addr().String(), url: "http://" + l.Addr().String()}
	p.client = &http.Client{
		Transport:     &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
	p.stop = sync.OnceValue(func() error {
		p.client.CloseIdleConnections()
		cancel()
		return <-ended
	})
	t.Cleanup(func() { _ = p.stop() })
	return p
}

type reply struct {
	*http.Response
	text string
}

// do sends a line such as "PUT /v1/kv/k", with headers such as "If-Match: *".
func (p *port) do(line, body string, headers ...string) reply {
	p.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	req := must(http.NewRequest(method, p.url+path, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if name == "Host" {
			req.Host = value
		}
		req.Header.Add(name, value)
	}
	res, err := p.client.Do(req)
	if err != nil {
		p.t.Fatalf("%.80s: %v", line, err)
	}
	defer res.Body.Close()
	return reply{res, string(must(io.ReadAll(res.Body)))}
}

func (p *port) want(status int, line, body string, headers ...string) reply {
	p.t.Helper()
	r := p.do(line, body, headers...)
	if r.StatusCode != status {
		p.t.Fatalf("%.80s %q: got %d %.300q, want %d", line, headers, r.StatusCode, r.text, status)
	}
	return r
}

func (p *port) wantValue(key, value string) {
	p.t.Helper()
	if cell, err := p.db.Get(p.t.Context(), key); err != nil || string(cell.Value) != value {
		p.t.Fatalf("%.80q holds %.80q, %v; want %.80q", key, cell.Value, err, value)
	}
}

func (p *port) wantKeys(n int) {
	p.t.Helper()
	if got := must(p.db.Count(p.t.Context(), kv.Range{})); got != n {
		p.t.Fatalf("there are %d keys, want %d", got, n)
	}
}

// dial opens a connection on which the test writes HTTP by hand.
func (p *port) dial(text string) *net.TCPConn {
	conn := must(net.Dial("tcp", p.addr)).(*net.TCPConn)
	p.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	must(io.WriteString(conn, text))
	return conn
}

func decode[T any](t *testing.T, r reply) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.text), &v); err != nil {
		t.Fatalf("%v in %.300q", err, r.text)
	}
	return v
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.2000q", part, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
