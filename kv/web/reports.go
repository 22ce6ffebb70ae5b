package web

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func (h *handler) status(w http.ResponseWriter, r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	status, err := h.db.Status(ctx)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, status)
}

func (h *handler) where(w http.ResponseWriter, r *request) error {
	ctx, cancel := r.call()
	defer cancel()
	location, err := h.db.Where(ctx, r.key)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, location)
}

// healthz and readyz need no token, so they give no cause.
func (h *handler) healthz(w http.ResponseWriter, _ *request) error {
	if h.db.Err() != nil {
		return unavailable("the node has stopped")
	}
	writeBody(w, http.StatusOK, "text/plain; charset=utf-8", []byte("ok\n"))
	return nil
}

func (h *handler) readyz(w http.ResponseWriter, r *request) error {
	if !h.ready.check(r.Context(), h.db) {
		return unavailable("the node cannot reach every nest; /v1/status says why")
	}
	writeBody(w, http.StatusOK, "text/plain; charset=utf-8", []byte("ready\n"))
	return nil
}

const (
	probeTimeout = 2 * time.Second
	// probeShelfLife bounds the work that callers without a token can cause.
	probeShelfLife = 500 * time.Millisecond
)

// readiness shares one probe of the cluster among all who ask at about one time.
type readiness struct {
	mu    sync.Mutex
	ready bool
	until time.Time
}

// check reports whether every nest answers. The probe is a scan, because that
// asks each keeper, and counts as demand for no key.
func (p *readiness) check(ctx context.Context, db *kv.DB) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.until) {
		return p.ready
	}
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	ready := true
	for _, err := range db.Scan(probe, kv.Range{}, kv.Limit(1), kv.KeysOnly()) {
		ready = err == nil
	}
	if ctx.Err() == nil { // A caller who hung up has learnt nothing for the others.
		p.ready, p.until = ready, time.Now().Add(probeShelfLife)
	}
	return ready
}
