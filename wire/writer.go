package wire

import (
	"cmp"
	"encoding/binary"
	"net"
	"runtime"
	"time"
)

// Compression pays only where bytes cost time, which the least round-trip time
// seen stands in for. On loopback a few milliseconds can be the scheduler alone.
const (
	compressRTT         = 300 * time.Microsecond
	compressLoopbackRTT = 5 * time.Millisecond
)

// smallBatch is the size past which a batch is written without waiting for more messages.
const smallBatch = maxFrame / 4

func compressionThreshold(remote net.Addr) time.Duration {
	if tcp, ok := remote.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
		return compressRTT
	}
	return compressLoopbackRTT
}

// A writer moves the outboxes to the stream of calls. Each socket write has a
// keepalive and a credit if they are due, a batch of urgent messages, and if the window
// is open a batch or piece of the rest. The normal and the bulk outbox take turns at
// that, so neither starves the other.
type writer struct {
	c               *Conn
	threshold       time.Duration
	next            payload
	out             []byte
	long            []byte        // What is left to send of a long message.
	longIsBulk      bool          // That message is from the bulk outbox.
	lastWasBulk     bool          // So was the last batch or piece.
	lastBatchShared bool          // The last batch held more than one message.
	sentMessages    bool          // Messages were sent since the last keepalive.
	shutSince       time.Duration // The transport's age when the writer first found the window shut, or 0.
}

// A payload is what the writer takes under the lock, for one socket write.
type payload struct {
	keepalive      keepalive // Zero if none is due.
	credit         int
	open           bool   // The window has room.
	urgent, normal []byte // normal is from either outbox. If it is nil, a piece is due.
	sent           int    // Bytes of the queue that were written.
}

func (c *Conn) wakeWriterLocked() {
	if c.writerIdle {
		c.writerIdle = false
		signal(c.wake)
	}
}

func (c *Conn) writeFrames() {
	for w := &c.writer; w.await() && w.write(); {
	}
}

// write sends the payload. After a failure the reader delivers what has arrived, and
// then ends the connection.
func (w *writer) write() (ok bool) {
	c := w.c
	sent := w.encode(&w.next)
	w.next.sent = int(sent)
	c.writingSince.Store(int64(cmp.Or(w.shutSince, c.transport.age())))
	if !c.transport.writeCalls(w.out) {
		return false
	}
	c.writingSince.Store(int64(w.shutSince)) // A window that stays shut is a stalled write.
	if left := c.queued.Add(-sent); left+sent > int64(min(maxFrame, c.opts.limits.softQueue)) {
		signal(c.decongested)
	}
	return true
}

func (w *writer) recycleLocked() {
	c := w.c
	c.urgent.recycle(w.next.urgent)
	c.normal.recycle(w.next.normal)
	c.accountQueueLocked(w.next.sent)
	w.next = payload{}
	c.window.unread += len(w.out)
}

// await takes the next payload. It returns false once the connection has ended.
func (w *writer) await() bool {
	c := w.c
	c.mu.Lock()
	defer c.mu.Unlock()
	w.recycleLocked()
	for !c.closed.Load() && !w.hasWorkLocked() {
		c.writerIdle = true
		c.mu.Unlock()
		<-c.wake
		c.mu.Lock()
	}
	if w.shouldCoalesceLocked() {
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	if c.closed.Load() {
		return false
	}
	w.takeLocked()
	return true
}

func (w *writer) takeLocked() {
	c, r := w.c, &w.next
	r.urgent, r.credit, c.window.owed = c.urgent.take(), c.window.owed, 0
	c.urgentQueued -= len(r.urgent)
	if r.open = c.window.open(); r.open {
		w.shutSince = 0
	} else if w.shutSince == 0 {
		w.shutSince = c.transport.age()
	}
	if r.open {
		r.normal = w.chooseLocked()
	}
	w.sentMessages = w.sentMessages || r.urgent != nil || r.normal != nil || w.long != nil
	if c.keepaliveDue {
		now := c.transport.age()
		r.keepalive = keepalive{clock: now, echo: c.peerClock, held: now - c.peerClockAt, resting: c.resting}
		if !w.sentMessages {
			w.out, c.urgent.spare, c.normal.spare = nil, nil, nil
		}
		c.keepaliveDue, w.sentMessages = false, false
	}
}

// chooseLocked takes the next chunk of the outbox whose turn it is. It returns nil if
// there is none, or if that outbox has a long message under way.
func (w *writer) chooseLocked() []byte {
	c, underWay := w.c, w.long != nil
	normal := underWay && !w.longIsBulk || c.normal.offers(underWay)
	bulk := underWay && w.longIsBulk || c.bulk.offers(underWay)
	w.lastWasBulk = bulk && (!normal || !w.lastWasBulk)
	if underWay && w.longIsBulk == w.lastWasBulk {
		return nil
	}
	if !underWay {
		w.longIsBulk = w.lastWasBulk
	}
	if w.lastWasBulk {
		return c.bulk.take()
	}
	w.lastBatchShared, c.added = c.added > 1, 0
	return c.normal.take()
}

func (w *writer) hasWorkLocked() bool {
	c := w.c
	return c.keepaliveDue || c.window.owed > 0 || len(c.urgent.chunks) > 0 ||
		c.window.open() && (w.long != nil || len(c.normal.chunks) > 0 || len(c.bulk.chunks) > 0)
}

// shouldCoalesceLocked reports whether the writer should yield its processor once
// before it takes a small batch. This is the one way in which messages come to share a
// socket write.
//
// Go runs the writer straight after the first sender of a burst, which would give each
// message a write of its own. Yielding lets the other goroutines that are ready to run
// add theirs first, and needs no timer. It is skipped unless there are signs of a burst,
// so a lone call never waits, and neither does an urgent message.
func (w *writer) shouldCoalesceLocked() bool {
	c := w.c
	if len(c.urgent.chunks) > 0 || len(c.normal.chunks) != 1 || c.queued.Load() > smallBatch {
		return false
	}
	return w.lastBatchShared || c.added > 1 || len(c.pending) > 1 || c.unanswered.Load() > 0
}

// encode fills w.out and returns how many bytes of the queue it holds.
func (w *writer) encode(r *payload) int64 {
	compress := time.Duration(w.c.leastRTT.Load()) >= w.threshold
	w.out = w.out[:0]
	if r.keepalive.clock != 0 {
		w.out = r.keepalive.appendTo(w.out)
	}
	if r.credit > 0 {
		w.out = appendFrame(w.out, frameCredit, binary.BigEndian.AppendUint32(nil, uint32(r.credit)), false)
	}
	if r.urgent != nil {
		w.out = appendFrame(w.out, frameBatch, r.urgent, compress)
	}
	if !r.open {
		return 0
	}
	if len(r.normal) > maxFrame {
		w.long, r.normal = r.normal, nil
		w.out = appendFrame(w.out, frameBegin, binary.BigEndian.AppendUint32(nil, uint32(len(w.long))), false)
	}
	if r.normal != nil {
		w.out = appendFrame(w.out, frameBatch, r.normal, compress)
		return int64(len(r.normal))
	}
	n := min(len(w.long), maxFrame)
	if n > 0 {
		w.out = appendFrame(w.out, framePiece, w.long[:n], compress)
	}
	if w.long = w.long[n:]; len(w.long) == 0 {
		w.long = nil
	}
	return int64(n)
}
