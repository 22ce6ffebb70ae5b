package web

import (
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func readsOfK() []string {
	return []string{"GET /v1/kv/k", "HEAD /v1/kv/k", "GET /v1/kv", "GET /v1/where/k", "GET /v1/status", "GET /metrics"}
}

func writesOfK() []string { return []string{"PUT /v1/kv/k", "DELETE /v1/kv/k"} }

func TestASecuredPortNeedsATokenWithTheRight(t *testing.T) {
	t.Parallel()
	secret := kv.NewSecret()
	p := servePort(t, openDB(t, secret), Options{})
	reader, writer := must(kv.NewToken(secret, kv.ReadOnly)), must(kv.NewToken(secret, kv.ReadWrite))
	stranger := must(kv.NewToken(kv.NewSecret(), kv.ReadWrite))
	p.want(204, "PUT /v1/kv/k", "v", "Authorization: bearer "+writer)

	var said strings.Builder
	for _, line := range append(readsOfK(), writesOfK()...) {
		for _, header := range []string{"Authorization: Bearer", "Authorization: Bearer " + stranger, "Cookie: token=" + writer} {
			r := p.want(401, line, "", header)
			wantIn(t, r.Header.Get("WWW-Authenticate"), "Bearer")
			said.WriteString(r.text)
		}
	}
	for _, line := range writesOfK() {
		wantIn(t, p.want(403, line, "", "Authorization: Bearer "+reader).text, "read-only")
	}
	p.wantValue("k", "v")
	for _, line := range append(readsOfK(), "GET /", "GET /healthz", "GET /readyz") {
		said.WriteString(p.want(200, line, "", "Authorization: Bearer "+reader, "Host: kv.example").text)
	}
	for _, line := range []string{"GET /", "GET /page/app.js", "GET /healthz", "GET /readyz"} {
		p.want(200, line, "")
	}
	for _, hidden := range []string{secret, reader, writer, stranger} {
		if strings.Contains(said.String(), hidden) {
			t.Errorf("a reply holds the credential %q", hidden)
		}
	}
}

func TestRequestsForAnotherSitesPageAreRefused(t *testing.T) {
	p := newPort(t)
	p.want(204, "PUT /v1/kv/k", "v")
	for _, line := range append(readsOfK(), writesOfK()...) {
		for _, header := range []string{
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: null", "Origin: http://other.example",
			"Origin: http://127.0.0.1:1", "Referer: http://other.example/", "Host: rebound.example",
		} {
			p.want(403, line, "", header)
		}
	}
	p.wantValue("k", "v")
	preflight := p.want(405, "OPTIONS /v1/kv/k", "", "Origin: http://other.example", "Access-Control-Request-Method: PUT")
	if allowed := preflight.Header.Get("Access-Control-Allow-Origin"); allowed != "" {
		t.Errorf("a preflight allows %q", allowed)
	}
	for _, header := range []string{"Sec-Fetch-Site: same-origin", "Sec-Fetch-Site: none", "Origin: " + p.url, "Host: localhost:80"} {
		p.want(200, "GET /v1/kv/k", "", header)
	}
	p.want(200, "GET /", "", "Sec-Fetch-Site: cross-site") // A link to the page.
}

func TestOnlyNamesThatNoStrangerCanRegisterAreAnswered(t *testing.T) {
	for host, want := range map[string][2]bool{ // Without and with Insecure.
		"127.0.0.1:7480": {true, true}, "[::1]:7480": {true, true}, "LocalHost.": {true, true},
		"kv.localhost:1": {true, true}, "own.example:7480": {true, true},
		"kv1:7480": {false, true}, "kv.default.svc.cluster.local": {false, true}, "kv.corp.internal": {false, true},
		"other.example": {}, "localhost.other.example": {}, "127.0.0.1.other.example": {}, "a.notlocalhost": {},
	} {
		for i, insecure := range []bool{false, true} {
			if got := newHostRule("own.example:7400", insecure).allows(host); got != want[i] {
				t.Errorf("%s, insecure %v: allowed is %v", host, insecure, got)
			}
		}
	}
}

func TestAValueIsNeverServedAsAPage(t *testing.T) {
	p := newPort(t)
	p.want(204, "PUT /v1/kv/page.html", "<!doctype html><b>hello</b>", "Content-Type: text/html")
	header := p.want(200, "GET /v1/kv/page.html", "", "Accept: text/html").Header
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment",
		"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox",
		"Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
	} {
		wantIn(t, header.Get(name), want)
	}
	wantIn(t, p.want(200, "GET /", "").Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	p.want(404, "GET /page/../page.go", "")
}
