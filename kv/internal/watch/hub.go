// Package watch follows ranges of keys. A node has one subscription in each nest for all its
// watches. Keepers say only that a key has changed; each watch reads it, and delivers it if it
// differs. One goroutine does all the reads of a watch, so it never reports an older state after a newer one.
package watch

import (
	"context"
	"fmt"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/cell/rangeindex"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// maxReads bounds the reads that they have under way, so that a crowd of watches leaves the keepers time for others.
	maxReads = 128
	// maxArrived and maxInbox bound, in bytes, the changes that wait for the hub and for one slow consumer.
	maxArrived = 16 << 20
	maxInbox   = 4 << 20
)

// A Hub hands the changes that keepers report to the watches of one node.
type Hub struct {
	router       *route.Router
	subscription *subscription
	reads        chan struct{} // Has a token for each read under way.
	open         *budget.Pool  // Has the cost of each watch, those of thin clients included.
	data         *meter

	mu      sync.Mutex
	lastID  uint64
	watches map[uint64]*watch
	index   rangeindex.Index[*inbox]
}

// NewHub returns a hub with no watches. unsubscribe takes a signal to a nest that this node keeps.
func NewHub(r *route.Router, unsubscribe func(msg.Signal)) *Hub {
	limit := r.Cluster.Memory().Limit
	return &Hub{
		open: budget.NewPool(limit.Watches()), data: &meter{limit: int64(limit.WatchData())},
		router: r, reads: make(chan struct{}, maxReads), watches: map[uint64]*watch{},
		subscription: &subscription{
			router: r, unsubscribe: unsubscribe, arrived: newInbox(maxArrived, &meter{limit: maxArrived}), wake: make(chan struct{}, 1),
			ranges: map[cell.Range]int{}, links: map[ident.Nest]*link{},
		},
	}
}

// Run serves the watches until the node's life ends, and then ends them.
func (h *Hub) Run() {
	var subscribing sync.WaitGroup
	defer subscribing.Wait()
	subscribing.Go(func() { h.subscription.run(h.roundEnded) })
	for {
		select {
		case <-h.subscription.arrived.wake:
			h.distribute()
		case <-h.router.Life.Done():
			h.endAll(context.Cause(h.router.Life))
			return
		}
	}
}

// Deliver takes a signal from a keeper, and reports whether the node still has that subscription. It never blocks.
func (h *Hub) Deliver(s msg.Signal) bool { return h.subscription.receive(s) }

func (h *Hub) roundEnded(err error) {
	if err != nil {
		h.endAll(err)
	} else {
		h.distribute()
	}
}

// distribute moves the changes that have arrived to the inboxes of their watches.
func (h *Hub) distribute() {
	h.mu.Lock()
	defer h.mu.Unlock()
	changes, missed := h.subscription.arrived.take()
	for _, c := range changes {
		h.index.Containing(c.Key, func(in *inbox) { in.add(c) })
	}
	if missed {
		for _, w := range h.watches {
			w.inbox.miss()
		}
	}
}

func (h *Hub) endAll(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.watches {
		w.end(cause)
	}
}

// add registers a watch, and returns the function that removes it.
func (h *Hub) add(w *watch) (remove func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.router.Life.Err() != nil {
		return nil, context.Cause(h.router.Life)
	}
	if !h.open.TryTake(costOf(w.keys)) {
		return nil, fault.Overloaded(fmt.Sprintf("the node has %d watches, and no memory for more; raise its max-memory", len(h.watches)))
	}
	h.lastID++
	id := h.lastID
	h.watches[id] = w
	h.index.Add(w.keys, id, w.inbox)
	h.subscription.count(w.keys, +1)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watches, id)
		h.index.Remove(w.keys, id)
		h.subscription.count(w.keys, -1)
		h.open.Give(costOf(w.keys))
		w.inbox.take()
		h.data.add(-w.charged)
	}, nil
}
