package nest

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
)

const (
	// A small write waits for all that is in the log before it, in any nest, since the nests
	// share the disk and the connections. So for smallWritesLinger after one, a node has
	// only narrowLog bytes of large writes in the log at a time.
	narrowLog         = 1 << 20
	smallWritesLinger = time.Second
	// stuckAfter is how long the nests whose turn it is may make no progress, before the
	// others go on regardless.
	stuckAfter = 500 * time.Millisecond
)

// LargeWrites shares the log and the memory for large writes among the keepers of a node.
// The zero value has the default limit.
type LargeWrites struct {
	Memory budget.Limit

	pending atomic.Int64 // Bytes that the keepers have taken on.
	smallAt atomic.Int64 // When a small write last went into the log.

	mu      sync.Mutex
	inLog   int           // Bytes that are proposed and not yet applied.
	waiting []*pipeline   // For their turn, in order.
	movedAt time.Duration // When inLog last changed.
}

// hasRoom reports whether a keeper that has taken on own bytes may take on more. One nest
// never gets all, since that nest may be stuck.
func (w *LargeWrites) hasRoom(own int) bool {
	limit := w.Memory.Proposals()
	return w.pending.Load() < int64(limit) && own < limit/3*2
}

// mayLog reports whether l may log a large entry now. If not, l is woken when that may change.
func (w *LargeWrites) mayLog(l *pipeline, now time.Duration) bool {
	room := now-time.Duration(w.smallAt.Load()) > smallWritesLinger
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.waiting, l) {
		w.waiting = append(w.waiting, l)
	}
	return room || w.inLog < narrowLog && w.waiting[0] == l || now-w.movedAt > stuckAfter
}

// logged ends the turn of l, in which it has logged so many bytes.
func (w *LargeWrites) logged(l *pipeline, bytes int, now time.Duration) {
	w.withdraw(l)
	w.add(bytes, now)
}

// withdraw takes l out of the line.
func (w *LargeWrites) withdraw(l *pipeline) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = slices.DeleteFunc(w.waiting, func(other *pipeline) bool { return other == l })
}

// add changes the count of bytes in the log, and wakes the pipeline whose turn it then is.
func (w *LargeWrites) add(bytes int, now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inLog, w.movedAt = w.inLog+bytes, now
	if len(w.waiting) > 0 && w.inLog < narrowLog {
		w.waiting[0].wake()
	}
}
