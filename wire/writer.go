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

// smallBatch is the most that waits for company.
const smallBatch = maxFrame / 4

func compressionThreshold(remote net.Addr) time.Duration {
	if tcp, ok := remote.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
		return compressRTT
	}
	return compressLoopbackRTT
}

// A writer moves the lanes to the stream of calls. Each round is one write: a
// beat and a credit if they are due, a batch of urgent messages, and if the window
// is open a batch or piece of the rest.
type writer struct {
	c         *Conn
	threshold time.Duration
	round     round
	out       []byte
	long      []byte        // What is left to send of a long message.
	crowded   bool          // The last batch held more than one message.
	busy      bool          // Messages were sent since the last beat.
	shutSince time.Duration // The link's age when a round first found the window shut, or 0.
}

// A round is what the writer takes under the lock.
type round struct {
	beat           beat // Zero if none is due.
	credit         int
	open           bool // The window has room.
	urgent, normal []byte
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

// write sends the round. After a failure the reader delivers what has arrived, and
// then ends the connection.
func (w *writer) write() (ok bool) {
	c := w.c
	sent := w.encode(&w.round)
	c.writingSince.Store(int64(cmp.Or(w.shutSince, c.link.age())))
	if !c.link.writeCalls(w.out) {
		return false
	}
	c.writingSince.Store(int64(w.shutSince)) // A window that stays shut is a stalled write.
	soft := int64(c.opts.limits.softQueue)
	if left := c.queued.Add(-sent); left <= soft && left+sent > soft {
		signal(c.relieved)
	}
	return true
}

func (w *writer) recycleLocked() {
	c := w.c
	c.urgent.recycle(w.round.urgent)
	c.normal.recycle(w.round.normal)
	w.round = round{}
	c.window.unread += len(w.out)
}

// await takes the next round. It returns false once the connection has ended.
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
	if w.expectsCompanyLocked() {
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
	c, r := w.c, &w.round
	r.urgent, r.credit, c.window.owed = c.urgent.take(), c.window.owed, 0
	c.urgentQueued -= len(r.urgent)
	if r.open = c.window.open(); r.open {
		w.shutSince = 0
	} else if w.shutSince == 0 {
		w.shutSince = c.link.age()
	}
	if r.open && w.long == nil {
		r.normal = c.normal.take()
		w.crowded, c.added, c.gathered = c.added > 1, 0, false
	}
	w.busy = w.busy || r.urgent != nil || r.normal != nil || w.long != nil
	if c.beatDue {
		now := c.link.age()
		r.beat = beat{clock: now, echo: c.peerClock, held: now - c.peerClockAt}
		if !w.busy {
			w.out, c.urgent.spare, c.normal.spare = nil, nil, nil
		}
		c.beatDue, w.busy = false, false
	}
}

func (w *writer) hasWorkLocked() bool {
	c := w.c
	return c.beatDue || c.window.owed > 0 || len(c.urgent.chunks) > 0 ||
		c.window.open() && (w.long != nil || len(c.normal.chunks) > 0)
}

// expectsCompanyLocked reports whether to let runnable goroutines add to a small
// batch first. The scheduler runs the writer straight after the first sender of
// a burst, which would give each message a write of its own. A lone call and an
// urgent message never wait.
func (w *writer) expectsCompanyLocked() bool {
	c := w.c
	if len(c.urgent.chunks) > 0 || len(c.normal.chunks) != 1 || c.queued.Load() > smallBatch || c.gathered {
		return false
	}
	return w.crowded || c.added > 1 || len(c.pending) > 1 || c.unanswered.Load() > 0
}

// encode fills w.out and returns how many bytes of the normal lane it holds.
func (w *writer) encode(r *round) int64 {
	compress := time.Duration(w.c.leastRTT.Load()) >= w.threshold
	w.out = w.out[:0]
	if r.beat.clock != 0 {
		w.out = r.beat.appendTo(w.out)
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
