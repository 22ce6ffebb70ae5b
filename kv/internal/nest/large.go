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
	// only minLargeBytesInLog bytes of large writes in the log at a time.
	minLargeBytesInLog = 1 << 20
	smallWritesLinger  = time.Second
	// Nor can a write in the log be dropped when its caller gives up. So at other times the
	// bound grows only while entries take less than targetLatency.
	targetLatency = 250 * time.Millisecond
	// Nests log their large writes in order of arrival. If none has been logged or applied for
	// maxHeadOfLineWait, as when the first nest has lost its majority, the others go on regardless.
	maxHeadOfLineWait = time.Second
)

// LargeWrites shares the log and the memory for large writes among the keepers of a node.
// The zero value has the default limit.
type LargeWrites struct {
	Memory budget.Limit

	pending atomic.Int64 // Bytes that the keepers have taken on.
	smallAt atomic.Int64 // When a small write last went into the log.

	mu      sync.Mutex
	inLog   int           // Bytes that are proposed and not yet applied.
	extra   int           // How far inLog may exceed minLargeBytesInLog when there are no small writes.
	waiting []*pipeline   // Those with a large write to log, in order of arrival.
	movedAt time.Duration // When inLog last changed.

	latency    time.Duration // How long a long entry has lately been in flight.
	measuredAt time.Duration
}

// hasRoom reports whether a keeper that has taken on own bytes may take on more. One nest
// never gets all, since that nest may have lost its majority.
func (w *LargeWrites) hasRoom(own int) bool {
	limit := w.Memory.Proposals()
	return w.pending.Load() < int64(limit) && own < limit/3*2
}

// mayLog reports whether l may log a large entry now. If not, l is woken when that may change.
func (w *LargeWrites) mayLog(l *pipeline, now time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.waiting, l) {
		w.waiting = append(w.waiting, l)
	}
	return w.logHasRoom(now) && w.waiting[0] == l || now-w.movedAt > maxHeadOfLineWait
}

// logHasRoom needs the lock.
func (w *LargeWrites) logHasRoom(now time.Duration) bool {
	if now-time.Duration(w.smallAt.Load()) < smallWritesLinger {
		return w.inLog < minLargeBytesInLog
	}
	return w.inLog < minLargeBytesInLog+w.extra
}

// measure notes that an entry of so many bytes has been in flight for took.
func (w *LargeWrites) measure(bytes int, took, now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latency, w.measuredAt = (w.latency+took)/2, now
	if took < targetLatency {
		w.extra = min(w.extra+bytes/2, w.Memory.Proposals()/3)
	} else {
		w.extra /= 2
	}
}

// forecast says how long an entry that is proposed now will be in flight, and how long the
// large writes that are queued will take to get into the log. Both are zero if the log has
// been idle, since what was measured may have been a stall that is over.
func (w *LargeWrites) forecast(now time.Duration) (inFlight, queue time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inLog == 0 && now-w.measuredAt > targetLatency {
		return 0, 0
	}
	// The log gets through what is in flight once in each latency.
	flights := float64(max(int(w.pending.Load())-w.inLog, 0)) / float64(max(w.inLog, minLargeBytesInLog))
	return w.latency, time.Duration(flights * float64(w.latency))
}

// logged takes l out of the line, and counts the bytes that it has logged.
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

// add changes the count of bytes in the log, and wakes the first pipeline in line if it may log.
func (w *LargeWrites) add(bytes int, now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inLog, w.movedAt = w.inLog+bytes, now
	if len(w.waiting) > 0 && w.logHasRoom(now) {
		w.waiting[0].wake()
	}
}
