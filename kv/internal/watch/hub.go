// Package watch follows a range of keys. Keepers say only that a key has
// changed; the watcher reads it, and delivers it if it differs. One goroutine
// does all the reads of a watch, so it never reports an older state after a newer one.
package watch

import (
	"sync"

	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A Hub hands keepers' signals to the watches of one node.
type Hub struct {
	router *route.Router
	// unsubscribe ends a subscription in a nest that this node keeps.
	unsubscribe func(msg.Signal)

	mu      sync.RWMutex
	latest  uint64
	inboxes map[uint64]*inbox
}

// NewHub returns a hub with no watches.
func NewHub(r *route.Router, unsubscribe func(msg.Signal)) *Hub {
	return &Hub{router: r, unsubscribe: unsubscribe, inboxes: map[uint64]*inbox{}}
}

// Deliver takes a signal from a keeper, and reports whether anyone wanted it. It
// never blocks.
func (h *Hub) Deliver(s msg.Signal) bool {
	h.mu.RLock()
	in := h.inboxes[s.Watch]
	h.mu.RUnlock()
	if in != nil {
		in.add(s.Key)
	}
	return in != nil
}

func (h *Hub) open() (uint64, *inbox) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest++
	in := &inbox{wake: make(chan struct{}, 1)}
	h.inboxes[h.latest] = in
	return h.latest, in
}

func (h *Hub) close(id uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.inboxes, id)
}

// maxInbox bounds, in bytes, the changed keys that wait for a slow consumer.
// Past it they are forgotten, and the watch starts over.
const maxInbox = 4 << 20

// An inbox collects the keys that one subscription has yet to read.
type inbox struct {
	wake chan struct{}

	mu     sync.Mutex
	keys   []string // In the order of their first change.
	listed map[string]bool
	bytes  int
	broken bool // Changes may have been missed.
}

// add records that key has changed. An empty key breaks the subscription.
func (in *inbox) add(key string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.broken || in.listed[key]:
		return
	case key == "" || in.bytes > maxInbox:
		in.keys, in.listed, in.broken = nil, nil, true
	default:
		if in.listed == nil {
			in.listed = map[string]bool{}
		}
		in.listed[key] = true
		in.keys = append(in.keys, key)
		in.bytes += len(key) + 64
	}
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// take empties the inbox. A key that changes from now on is listed again.
func (in *inbox) take() (keys []string, broken bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	keys = in.keys
	in.keys, in.listed, in.bytes = nil, nil, 0
	return keys, in.broken
}
