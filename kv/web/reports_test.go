package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func TestStatusAndWhereDescribeTheNode(t *testing.T) {
	p := newPort(t)
	p.want(204, "PUT /v1/kv/a//b", "v")
	p.want(204, "PUT /v1/kv/%FF", "v")
	if s := decode[kv.Status](t, p.want(200, "GET /v1/status", "")); s.Self != "solo" || len(s.Nodes) != 1 || s.Nodes[0].Stats.Writes != 2 {
		t.Errorf("the status is %+v", s)
	}
	for _, line := range []string{"GET /v1/where/a//b", "GET /v1/where?key=a//b"} {
		wantIn(t, p.want(200, line, "").text, `"key":"a//b"`, `"keeper":"solo"`, `"floor":["solo"]`)
	}
	wantIn(t, p.want(200, "GET /v1/where/%FF", "").text, `"key_base64":"/w=="`)
	p.want(404, "GET /v1/where/absent", "")
}

func TestMetricsCountThisNodeAndNameNoKey(t *testing.T) {
	p := newPort(t)
	p.want(204, "PUT /v1/kv/private-name", "v")
	p.want(200, "GET /v1/kv/private-name", "")
	p.want(200, "GET /v1/kv/private-name", "")
	p.want(400, "GET /v1/kv/private-name?private-name", "")
	p.want(200, "GET /readyz", "")
	text := p.want(200, "GET /metrics", "").text
	wantIn(t, text, "\npogokv_writes_total 1\n", "\npogokv_reads_total 2\n", "\npogokv_cells 1\n", "\npogokv_status_up 1\n",
		`pogokv_members{state="up"} 1`, `pogokv_members{state="down"} 0`, `pogokv_http_errors_total{code="invalid"} 1`, "go_goroutines")
	if strings.Contains(text, "private-name") {
		t.Error("the metrics name a key")
	}
	for _, problem := range must(promlint.New(strings.NewReader(text)).Lint()) {
		if strings.HasPrefix(problem.Metric, "pogokv_") {
			t.Errorf("%s: %s", problem.Metric, problem.Text)
		}
	}
}

func TestWithoutAQuorumThePortIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	c := kvtest.New(t, kvtest.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Nests = 3 }})
	p := servePort(t, c.DB(0), Options{})
	p.want(204, "PUT /v1/kv/k", "v")
	eventually(t, "readiness", func() bool { return p.do("GET /readyz", "").StatusCode == http.StatusOK })

	c.Kill(1)
	c.Kill(2)
	eventually(t, "unreadiness", func() bool { return p.do("GET /readyz", "").StatusCode == http.StatusServiceUnavailable })
	p.want(200, "GET /healthz", "")
	wantIn(t, p.want(503, "GET /v1/kv/k?quorum&timeout=100ms", "").Header.Get("Retry-After"), "1")
	if r := p.do("PUT /v1/kv/k?timeout=100ms", "w"); r.StatusCode != http.StatusServiceUnavailable && r.StatusCode != http.StatusGatewayTimeout {
		t.Errorf("a write got %d %s", r.StatusCode, r.text)
	}
	eventually(t, "the metrics to show the loss", func() bool {
		text := p.want(200, "GET /metrics", "").text
		return strings.Contains(text, `pogokv_members{state="down"} 2`) && strings.Contains(text, "pogokv_nests_below_floor 3")
	})

	if err := c.Restart(t.Context(), 1, 2); err != nil {
		t.Fatal(err)
	}
	eventually(t, "readiness again", func() bool { return p.do("GET /readyz", "").StatusCode == http.StatusOK })
}
