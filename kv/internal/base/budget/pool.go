package budget

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

// ErrFull is the error of a call that was refused for want of memory.
var ErrFull = fault.Overloaded("more is being asked of the node than it has memory for")

// A Pool is a number of bytes that callers take and give back. It admits a caller of any
// size while it is not full, so it is exceeded by at most one, and large callers are
// not starved. Those that wait are served in order. It is safe for concurrent use.
type Pool struct {
	limit int
	full  atomic.Bool // A copy of used >= limit, for reading without the lock.

	mu      sync.Mutex
	used    int
	waiting list.List // Of *waiter. Empty unless the pool is full.
	holds   map[*Hold]struct{}
	// overdrawn is the one Hold that may grow in a full pool, until it has given all back. Otherwise
	// holds that each wait for more could wait for each other.
	overdrawn *Hold
	sweptAt   time.Time
}

type waiter struct {
	bytes   int
	hold    *Hold // Nil for Take.
	granted chan struct{}
}

// NewPool returns an empty pool.
func NewPool(limit int) *Pool { return &Pool{limit: limit, holds: map[*Hold]struct{}{}} }

// Full reports whether a caller would have to wait.
func (p *Pool) Full() bool { return p.full.Load() }

// Used returns how many bytes are taken.
func (p *Pool) Used() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// TryTake takes bytes unless the pool is full.
func (p *Pool) TryTake(bytes int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Full() {
		return false
	}
	p.addLocked(nil, bytes)
	return true
}

// Take takes bytes, and waits its turn if need be. It gives up with [ErrFull] once half
// of the time that ctx had left is over, so whoever is admitted has time to finish. It
// also gives up when life ends, which is the context of the node or client.
func (p *Pool) Take(ctx, life context.Context, bytes int) error { return p.take(ctx, life, nil, bytes) }

// Give returns bytes that were taken.
func (p *Pool) Give(bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addLocked(nil, -bytes)
	p.serveLocked()
}

// coolOff is how long a write that was turned away keeps its bytes.
const coolOff = 250 * time.Millisecond

// GiveAfterReply is Give for a write that has been sent and answered. The bytes of one that was
// turned away come back later, which slows the sender down. Otherwise writes that are sent
// in vain would spend the processor and the network that the receiver needs to catch up.
func (p *Pool) GiveAfterReply(bytes int, turnedAway bool) {
	if turnedAway {
		time.AfterFunc(coolOff, func() { p.Give(bytes) })
	} else {
		p.Give(bytes)
	}
}

func (p *Pool) take(ctx, life context.Context, h *Hold, bytes int) error {
	p.mu.Lock()
	if p.admitsLocked(h) {
		p.addLocked(h, bytes)
		p.mu.Unlock()
		return nil
	}
	w := &waiter{bytes, h, make(chan struct{})}
	var place *list.Element
	if h != nil && h.Size() > 0 {
		place = p.waiting.PushFront(w) // Work that has begun is finished first.
	} else {
		place = p.waiting.PushBack(w)
	}
	p.mu.Unlock()

	err := p.await(ctx, life, w)
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	default:
		p.waiting.Remove(place)
		return err
	}
}

func (p *Pool) await(ctx, life context.Context, w *waiter) error {
	patience := retry.Patience
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline) / 2
	}
	giveUp, sweep := time.NewTimer(patience), time.NewTicker(slack/4)
	defer giveUp.Stop()
	defer sweep.Stop()
	for {
		p.evictStalled()
		select {
		case <-w.granted:
			return nil
		case <-sweep.C:
		case <-giveUp.C:
			return ErrFull
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", ErrFull, ctx.Err())
		case <-life.Done():
			return context.Cause(life)
		}
	}
}

// admitsLocked reports whether h, which may be nil, may have more now.
func (p *Pool) admitsLocked(h *Hold) bool {
	if p.Full() && h != nil && h.Size() > 0 && p.overdrawn == nil {
		p.overdrawn = h
	}
	return !p.Full() || h != nil && h == p.overdrawn
}

func (p *Pool) addLocked(h *Hold, bytes int) {
	p.used += bytes
	p.full.Store(p.used >= p.limit)
	if h == nil {
		return
	}
	if h.bytes.Add(int64(bytes)) > 0 {
		p.holds[h] = struct{}{}
		return
	}
	delete(p.holds, h)
	if p.overdrawn == h {
		p.overdrawn = nil
	}
}

func (p *Pool) serveLocked() {
	for first := p.waiting.Front(); first != nil; first = p.waiting.Front() {
		w := first.Value.(*waiter)
		if !p.admitsLocked(w.hold) {
			return
		}
		p.waiting.Remove(first)
		p.addLocked(w.hold, w.bytes)
		close(w.granted)
	}
}
