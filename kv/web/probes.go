package web

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
)

const (
	// memberProbeTimeout gives a silent member half as long (see [kv.DB.Status]), so
	// that /readyz answers within the second that Kubernetes allows by default.
	memberProbeTimeout = 1500 * time.Millisecond
	nestProbeTimeout   = 2 * time.Second
	// openingProbeTimeout covers the moment in which an opened node is handed to the port.
	openingProbeTimeout = 250 * time.Millisecond
	// probeReuse is how long a probe's result is reused. It bounds the work that
	// callers without a token can cause.
	probeReuse = 500 * time.Millisecond
)

// healthz and readyz need no token, so their answers name no member and no cause.
func (h *handler) healthz(w http.ResponseWriter, _ *request) error {
	if db := h.openDB(); db != nil && db.Err() != nil {
		return unavailable("the node has stopped")
	}
	writeBody(w, http.StatusOK, "text/plain; charset=utf-8", []byte("ok\n"))
	return nil
}

func (h *handler) readyz(w http.ResponseWriter, r *request) error {
	r.query = r.URL.Query()
	strict, err := r.flag("strict", false)
	if err != nil {
		return err
	}
	r.timeout = openingProbeTimeout
	if err := h.awaitDB(r); err != nil {
		return err
	}
	switch db := h.db; {
	case strict && !h.strictReady.check(r.Context(), db, reachesEveryNest):
		return unavailable("the node cannot reach every nest; /v1/status says why")
	case !strict && !h.ready.check(r.Context(), db, reachesEnough):
		return unavailable("the node is cut off from most of its cluster; /v1/status says more")
	}
	writeBody(w, http.StatusOK, "text/plain; charset=utf-8", []byte("ready\n"))
	return nil
}

func reachesEnough(ctx context.Context, db *kv.DB) bool {
	ctx, cancel := context.WithTimeout(ctx, memberProbeTimeout)
	defer cancel()
	status, err := db.Status(ctx)
	return err == nil && asGoodAsAny(status)
}

// asGoodAsAny reports whether the node that gave the status is as good a place to
// ask as any other. A nest with no quorum fails through every node, so it does not
// count against this one. What counts is that the members which this node cannot
// reach might be running, and be the larger part of the cluster.
func asGoodAsAny(s kv.Status) bool {
	members, nests := 0, 0 // Those that the node reaches.
	for _, n := range s.Nodes {
		if n.State != kv.NodeDown {
			members++
			nests += n.Keeps
		}
	}
	return 2*members > len(s.Nodes) || 2*members == len(s.Nodes) && nests > 0 || 2*nests >= s.Nests
}

// reachesEveryNest scans, because a scan asks each keeper and counts as demand for no key.
func reachesEveryNest(ctx context.Context, db *kv.DB) bool {
	ctx, cancel := context.WithTimeout(ctx, nestProbeTimeout)
	defer cancel()
	for _, err := range db.Scan(ctx, kv.Range{}, kv.Limit(1), kv.KeysOnly(), kv.NoSnapshot()) {
		return err == nil
	}
	return true
}

// A probeCache shares one probe of the cluster among all who ask at about one time.
type probeCache struct {
	mu     sync.Mutex
	passed bool
	until  time.Time
}

func (p *probeCache) check(ctx context.Context, db *kv.DB, probe func(context.Context, *kv.DB) bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.until) {
		return p.passed
	}
	passed := probe(ctx, db)
	if ctx.Err() == nil { // A probe that was cut short says nothing of the cluster.
		p.passed, p.until = passed, time.Now().Add(probeReuse)
	}
	return passed
}
