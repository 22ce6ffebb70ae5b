package web

import (
	"context"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/guard"
)

// Handler answers as [Serve] does, within a server of the program's own. To put it
// below a path, use [http.StripPrefix]. An [http.ServeMux] cleans paths, so behind
// one a key such as "a//b" has to go in the query.
//
// That server's certificate, timeouts and limits apply, and o.TLS is not used. A request
// for data that comes to an address beyond loopback is refused, unless db is
// [kv.DB.Secured] and the request came over TLS, or o is Insecure.
func Handler(db *kv.DB, o Options) http.Handler {
	h := newHandler(backendOf(db), o)
	h.checkAddress = func(r *http.Request) error {
		addr, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		if guard.Check(addr, db.Secured(), r.TLS != nil, o.Insecure) != nil {
			return &httpError{http.StatusForbidden, "denied",
				"beyond loopback this server needs a cluster with a secret and TLS, or else web.Options.Insecure"}
		}
		return nil
	}
	return h
}

// Collector reports db to a Prometheus registry of the program's own. It has the metrics
// of /metrics, except those of the port, the process and the Go runtime. To register
// several nodes, tell them apart with [prometheus.WrapRegistererWith].
func Collector(db *kv.DB) prometheus.Collector { return collector{db} }

type collector struct{ db *kv.DB }

// Describe asks nothing of the cluster. A status of one nameless node gives every gauge.
func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range newSamples(kv.Stats{}, kv.Latencies{}, &kv.Status{Nodes: []kv.NodeStatus{{State: kv.NodeUp}}}) {
		out <- m.Desc()
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	measure(context.Background(), c.db).Collect(out)
}
