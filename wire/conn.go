package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// streamWindow is how much a stream may have in flight, and so the most it can
// move in a round trip and the most that its receiver buffers.
const streamWindow = 1 << 20

// A Conn is an admitted connection to one peer. It is safe for concurrent use.
type Conn struct {
	opts       Options
	self, peer Hello
	dialled    bool
	trusted    bool
	key        Key
	binding    []byte                // Known only to the two ends of this TLS session.
	proven     atomic.Pointer[[]Key] // Secrets that the peer has proved since the handshake.
	remote     net.Addr
	transport  *transport

	ctx     context.Context
	cancel  context.CancelCauseFunc
	closed  atomic.Bool    // Set under mu.
	workers sync.WaitGroup // Every goroutine but run's own.
	ready   chan struct{}  // Closed once session is set.
	done    chan struct{}  // Closed when run returns.
	session *yamux.Session
	writer  writer

	wake          chan struct{} // Tells the writer of work, or of the end.
	decongested   chan struct{} // Tells the reader that congestion may be over.
	streamPermits chan struct{} // Holds one element per stream that we opened.
	waiters       sync.Pool     // Of chan result, for Call.

	queued        atomic.Int64 // Bytes of the normal and bulk outboxes not yet written.
	unanswered    atomic.Int64 // The peer's calls that await our Reply.
	writingSince  atomic.Int64 // The transport's age when the current write began, or 0.
	drainingSince atomic.Int64 // The transport's age when drain was called, or 0.
	rtt           atomic.Int64
	leastRTT      atomic.Int64
	mayRest       atomic.Bool

	mu                   sync.Mutex
	normal               outbox
	bulk                 outbox // Long calls, which other messages may pass.
	sending              Account
	charged              int // To sending.
	urgent               outbox
	urgentQueued         int
	added                int  // Messages queued since the writer last took any.
	writerIdle           bool // The writer waits on wake.
	window               window
	keepaliveDue         bool
	resting, peerResting bool          // What each end's latest keepalive says; see pacer.
	peerClock            time.Duration // The clock in the peer's last keepalive.
	peerClockAt          time.Duration // The transport's age when that keepalive came.
	lastID               uint64
	pending              map[uint64]pendingCall
}

func newConn(h *handshake) *Conn {
	c := &Conn{
		opts: h.opts, self: h.self, peer: h.peer, dialled: h.dialled, trusted: h.trusted,
		remote:        h.socket.RemoteAddr(),
		ready:         make(chan struct{}),
		done:          make(chan struct{}),
		wake:          make(chan struct{}, 1),
		decongested:   make(chan struct{}, 1),
		streamPermits: make(chan struct{}, h.opts.limits.streams),
		pending:       map[uint64]pendingCall{},
		keepaliveDue:  true,
		window:        window{off: h.self.Role.thin() || h.peer.Role.thin()},
	}
	if h.tls != nil {
		state := h.tls.ConnectionState()
		c.key = peerKey(state)
		c.binding, _ = state.ExportKeyingMaterial("EXPERIMENTAL PogoKV proof", nil, 32) // It cannot fail in TLS 1.3.
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	// The peer frees a stream's permit a moment before we do, hence the slack.
	c.transport = newTransport(c.ctx, h.rw, h.socket, 2*h.opts.limits.streams)
	c.sending = c.newAccount()
	c.waiters.New = func() any { return make(chan result, 1) }
	c.writer = writer{c: c, threshold: compressionThreshold(c.remote)}
	c.observeRTT(max(h.rtt, 1))
	return c
}

// Peer returns the peer's Hello, with its role capped by its credential.
func (c *Conn) Peer() Hello { return c.peer }

// Trusted reports whether the peer holds the cluster's secret rather than a
// token. On a connection without an Identity it is true.
func (c *Conn) Trusted() bool { return c.trusted }

// RemoteAddr returns the address of the peer's end of the socket.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// Context ends with the connection, and context.Cause then says why.
func (c *Conn) Context() context.Context { return c.ctx }

// RTT returns the smoothed round-trip time.
func (c *Conn) RTT() time.Duration { return time.Duration(c.rtt.Load()) }

// Close ends the connection and drops whatever is still queued. It does not
// block, so a Handler may call it, and it always returns nil.
func (c *Conn) Close() error {
	c.fail(errClosed)
	return nil
}

// Wait returns once the connection has ended, and so have its goroutines and
// every call of its Handler. A Handler must not call it.
func (c *Conn) Wait() { <-c.done }

// fail ends the connection. The first cause stands.
func (c *Conn) fail(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel(cause)
	c.closed.Store(true)
	c.normal, c.bulk, c.urgent = outbox{}, outbox{}, outbox{}
	c.accountQueueLocked(0)
	signal(c.wake)
}

// spawn runs f as a worker, unless the connection has ended.
func (c *Conn) spawn(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return false
	}
	c.workers.Go(f)
	return true
}

// run is the reader goroutine, and the owner of all the others.
func (c *Conn) run() {
	defer close(c.done)
	err := c.runSession()
	if errors.Is(err, errProtocol) {
		c.opts.Logger.Warn("closing a connection", "addr", c.remote, "err", err)
	}
	// The cause is not wrapped: a lost connection must never match io.EOF.
	reason := "the peer hung up"
	if !errors.Is(err, io.EOF) {
		reason = err.Error()
	}
	c.fail(fmt.Errorf("connection to %s lost: %s", c.remote, reason))
	c.failPending()
	c.opts.Handler.Closed(c)
	c.workers.Wait()
}

// runSession starts the session and reads it until that fails.
func (c *Conn) runSession() error {
	start := yamux.Server
	if c.dialled {
		start = yamux.Client
	}
	session, err := start(&c.transport.mux, &yamux.Config{
		AcceptBacklog:       c.transport.streams.maxIncoming,
		MaxStreamWindowSize: streamWindow,
		LogOutput:           io.Discard,
		// Our watchdog detects a dead peer, so yamux's timers are off or out of reach.
		KeepAliveInterval:      time.Hour,
		ConnectionWriteTimeout: 365 * 24 * time.Hour,
	})
	if err != nil {
		c.transport.mux.Close()
		return err
	}
	c.session = session
	c.workers.Go(func() {
		c.watch()
		session.Close()
	})
	close(c.ready)
	c.workers.Go(c.writeFrames)
	c.workers.Go(c.acceptStreams)
	return c.readFrames()
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
