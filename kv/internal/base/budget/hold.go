package budget

import (
	"context"
	"sync/atomic"
	"time"
)

// While others need its memory, a client must send or read minRate bytes a second, and
// may fall behind that by slack.
const (
	minRate = 128 << 10
	slack   = 2 * time.Second
)

// A Hold is the part of a pool that one client has. One goroutine may change its size
// while another waits for the client.
type Hold struct {
	pool  *Pool
	evict func()
	bytes atomic.Int64 // Changed under the pool's lock.

	behind atomic.Int64              // How long the client is behind minRate.
	due    atomic.Pointer[time.Time] // Nil unless the owner waits for the client.
}

// NewHold returns an empty hold. evict is called, on any goroutine and perhaps more than
// once, if the client is too slow while the pool is full. It must make the hold's owner
// let go, as closing the client's connection does.
func (p *Pool) NewHold(evict func()) *Hold { return &Hold{pool: p, evict: evict} }

// Size returns how many bytes are held.
func (h *Hold) Size() int { return int(h.bytes.Load()) }

// Resize changes the size of the hold. To grow, it waits like [Pool.Take].
func (h *Hold) Resize(ctx context.Context, bytes int) error {
	if bytes <= h.Size() {
		h.Set(bytes)
		return nil
	}
	return h.pool.take(ctx, context.Background(), h, bytes-h.Size())
}

// TryResize is Resize for a caller that must not wait.
func (h *Hold) TryResize(bytes int) bool {
	if bytes <= h.Size() {
		h.Set(bytes)
		return true
	}
	p := h.pool
	p.mu.Lock()
	room := !p.Full() || p.overdrawn == h
	if room {
		p.addLocked(h, bytes-h.Size())
	}
	p.mu.Unlock()
	if !room {
		p.evictStalled()
	}
	return room
}

// Set changes the size of the hold whether or not the pool is full. It is for giving
// back, and for memory that is in use already.
func (h *Hold) Set(bytes int) {
	if bytes == h.Size() {
		return
	}
	if bytes == 0 {
		h.behind.Store(0)
		h.due.Store(nil)
	}
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addLocked(h, bytes-h.Size())
	p.serveLocked()
}

// AwaitClient says that the owner waits for its client to send or read, until ClientMoved.
func (h *Hold) AwaitClient() {
	if h.Size() > 0 && h.due.Load() == nil {
		h.due.Store(new(time.Now().Add(slack - time.Duration(h.behind.Load()))))
	}
}

// ClientMoved says that the client has sent or read so many bytes.
func (h *Hold) ClientMoved(bytes int) {
	if due := h.due.Load(); due != nil {
		h.due.Store(nil)
		behind := min(slack-time.Until(*due), 2*slack) - time.Duration(bytes)*time.Second/minRate
		h.behind.Store(int64(max(behind, 0)))
	}
}

// Crowded reports whether the pool is full, and if so evicts the clients that are too slow.
func (h *Hold) Crowded() bool {
	full := h.pool.Full()
	if full {
		h.pool.evictStalled()
	}
	return full
}

// evictStalled evicts the holds whose clients are too far behind.
func (p *Pool) evictStalled() {
	var stalled []*Hold
	now := time.Now()
	p.mu.Lock()
	if now.Sub(p.sweptAt) >= slack/16 {
		p.sweptAt = now
		for h := range p.holds {
			if due := h.due.Load(); due != nil && now.After(*due) {
				stalled = append(stalled, h)
			}
		}
	}
	p.mu.Unlock()
	for _, h := range stalled {
		h.evict()
	}
}

type holdKey struct{}

// ChargeReads returns a context whose large reads are added to h. A port does not know the
// size of a value before it has read it, so the read itself has to wait for room.
func ChargeReads(ctx context.Context, h *Hold) context.Context {
	return context.WithValue(ctx, holdKey{}, h)
}

// ReadsOf returns the hold that ChargeReads put in ctx, or nil.
func ReadsOf(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}
