package web

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pogokv/pogokv/kv"
)

func ownServer(t *testing.T, db *kv.DB, h http.Handler) *port {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return &port{t: t, db: db, url: server.URL, client: server.Client()}
}

func TestTheHandlerServesBelowAPath(t *testing.T) {
	t.Parallel()
	db, mux := openDB(t, ""), http.NewServeMux()
	mux.Handle("/a/", http.StripPrefix("/a", Handler(db, Options{})))
	mux.Handle("/b/", http.StripPrefix("/b/", Handler(db, Options{})))
	p := ownServer(t, db, mux)
	for _, prefix := range []string{"/a", "/b"} {
		p.want(204, "PUT "+prefix+"/v1/kv/user%2F7", prefix)
		p.wantValue("user/7", prefix)
		for _, path := range []string{"/", "/page/app.js", "/readyz", "/metrics", "/v1/status"} {
			p.want(200, "GET "+prefix+path, "")
		}
		p.want(403, "GET "+prefix+"/v1/kv/user/7", "", "Host: rebound.example")
	}
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/pprof/", nil)); pattern != "" {
		t.Errorf("the default ServeMux has %s", pattern)
	}
}

// The address is only put in the request's context; nothing listens there.
func TestTheHandlerKeepsDataFromAnUnprotectedAddress(t *testing.T) {
	t.Parallel()
	secret := kv.NewSecret()
	open, secured := openDB(t, ""), openDB(t, secret)
	for _, c := range []struct {
		db            *kv.DB
		tls, insecure bool
		want          int
	}{
		{open, false, false, 403}, {open, true, false, 403}, {secured, false, false, 403},
		{secured, true, false, 200}, {open, false, true, 200},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 80})
		r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/v1/kv", nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+must(kv.NewToken(secret, kv.ReadOnly)))
		if c.tls {
			r.TLS = new(tls.ConnectionState)
		}
		if Handler(c.db, Options{Insecure: c.insecure}).ServeHTTP(w, r); w.Code != c.want {
			t.Errorf("secured %v, TLS %v, insecure %v: got %d %s", c.db.Secured(), c.tls, c.insecure, w.Code, w.Body)
		}
	}
}

func TestTheCollectorReportsEachNodeToARegistry(t *testing.T) {
	t.Parallel()
	a, b := openDB(t, ""), openDB(t, "")
	registry := prometheus.NewPedanticRegistry() // It refuses a metric that was not described.
	for name, db := range map[string]*kv.DB{"a": a, "b": b} {
		prometheus.WrapRegistererWith(prometheus.Labels{"node": name}, registry).MustRegister(Collector(db))
	}
	must(a.Put(t.Context(), "k", nil))
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	text := ownServer(t, a, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})).want(200, "GET /", "").text
	wantIn(t, text, `pogokv_writes_total{node="a"} 1`, `pogokv_cells{node="a"} 1`, `pogokv_status_up{node="b"} 0`,
		`pogokv_call_duration_seconds_count{call="write",node="a"} 1`, `pogokv_sync_duration_seconds_bucket{node="a",le="0.001"}`,
		`pogokv_commit_duration_seconds_sum{node="a"}`, `pogokv_elections_total{node="a"} 3`, `pogokv_refusals_total{node="a",reason="busy"} 0`)
	if strings.Contains(text, "go_goroutines") {
		t.Error("the collector reports the runtime, which the program's registry may have already")
	}
}

func TestProfilesAreForTheHolderOfTheSecret(t *testing.T) {
	t.Parallel()
	secret := kv.NewSecret()
	p, holder := servePort(t, openDB(t, secret), Options{}), "Authorization: Bearer "+secret
	for _, other := range []string{"", kv.NewSecret(), must(kv.NewToken(secret, kv.ReadWrite)), must(kv.NewToken(secret, kv.ReadOnly))} {
		p.want(401, "GET /debug/pprof/heap", "", "Authorization: Bearer "+other)
	}
	servePort(t, openDB(t, ""), Options{}).want(403, "GET /debug/pprof/heap", "", holder)

	const gzip = "\x1f\x8b"
	for path, start := range map[string]string{"heap": gzip, "profile?seconds=1": gzip, "trace?seconds=1": "go 1.", "goroutine?debug=2": "goroutine "} {
		if text := p.want(200, "GET /debug/pprof/"+path, "", holder).text; !strings.HasPrefix(text, start) {
			t.Errorf("%s gives %.40q", path, text)
		}
	}
	p.want(404, "GET /debug/pprof/cmdline", "", holder)
	p.want(400, "GET /debug/pprof/profile?seconds=61", "", holder)
	p.want(400, "GET /debug/pprof/heap?seconds=1", "", holder)
}
