package redis

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/pogokv/pogokv/wire"
)

const (
	sendChunk      = 128 << 10             // Each chunk of a long reply has its own deadline.
	readAheadAfter = 10 * time.Millisecond // How long a conn is busy before reading ahead starts.

	idleAfter     = 250 * time.Millisecond // When a conn that waits for input lets go of its buffers.
	readAheadStep = 4 << 10

	// The network may split a client's write, but not into pieces shorter than
	// minSegment. The next piece is expected within segmentGap.
	minSegment = 512
	segmentGap = 100 * time.Millisecond
)

// errIdle interrupts a long Read of a conn that holds memory. The conn may read again.
var errIdle = errors.New("the client is idle")

// A transport is a client's socket. Only the goroutine of its conn calls its
// methods.
//
// While the conn is busy for long between two reads, a second goroutine reads
// ahead into a bounded buffer. There are two reasons:
//
//   - Many clients write a whole pipeline before they read a reply. Once the
//     socket's buffers are full in both directions, each side would wait for
//     the other.
//   - A [budget] counts from when a command arrived, and the only way to learn
//     that time is to read the command at once.
type transport struct {
	socket   net.Conn
	inputCtx context.Context
	limits   *limits
	holds    *holds

	authenticated bool
	readDeadline  time.Time // The time by which to authenticate; zero once that is done.

	arrival  arrival   // Of the bytes that the last Read returned.
	cutShort bool      // Those bytes may have been only part of what the client wrote at once.
	lastSend time.Time // When the last chunk of replies began to be sent.

	ahead        readAheadBuffer // Belongs to readAhead while aheadArmed is set.
	aheadArmed   bool
	aheadTimer   *time.Timer   // Starts readAhead.
	aheadStopped chan struct{} // Gets a value when readAhead returns.
}

// An arrival says when input came from the client.
type arrival struct {
	at time.Time
	// pipelined says that the client probably sent it without waiting for the
	// replies to the input before.
	pipelined bool
}

type readAheadBuffer struct {
	data  bytes.Buffer
	since time.Time // When data last stopped being empty.
}

func newTransport(s *server, socket net.Conn, holds *holds) *transport {
	if socket = wire.WithRawIO(socket); s.tls != nil {
		socket = tls.Server(socket, s.tls)
	}
	t := &transport{socket: socket, inputCtx: s.inputCtx, limits: &s.limits, holds: holds, aheadStopped: make(chan struct{}, 1)}
	t.aheadTimer = time.AfterFunc(time.Hour, t.readAhead)
	t.aheadTimer.Stop()
	return t
}

// handshake starts the time in which the client must authenticate, and sets up TLS.
func (t *transport) handshake() error {
	t.readDeadline = time.Now().Add(t.limits.handshakeTimeout)
	_ = t.socket.SetDeadline(t.readDeadline)
	if secure, ok := t.socket.(*tls.Conn); ok {
		return secure.HandshakeContext(t.inputCtx)
	}
	return nil
}

// setAuthenticated lifts the deadline for authenticating, or sets a new one.
func (t *transport) setAuthenticated(authenticated bool) {
	if authenticated == t.authenticated {
		return
	}
	t.stopReadAhead()
	t.authenticated, t.readDeadline = authenticated, time.Time{}
	if !authenticated {
		t.readDeadline = time.Now().Add(t.limits.handshakeTimeout)
	}
	_ = t.socket.SetReadDeadline(t.readDeadline)
	t.armReadAhead()
}

// Read fails once the server is stopping. The server interrupts reads with a
// deadline, but the transport may overwrite that, so Read checks inputCtx too.
func (t *transport) Read(p []byte) (n int, err error) {
	t.stopReadAhead()
	if err := t.inputCtx.Err(); err != nil {
		return 0, err
	}
	defer t.armReadAhead()
	began := time.Now()
	var at time.Time
	if t.ahead.data.Len() > 0 {
		n, err = t.ahead.data.Read(p)
		at = t.ahead.since
		if t.ahead.data.Len() == 0 {
			t.ahead = readAheadBuffer{} // Frees its memory.
			t.holds.ahead.Set(0)
		}
	} else {
		n, err = t.readSocket(p)
		at = time.Now()
	}
	if errors.Is(err, errIdle) {
		t.cutShort = false
		return 0, err
	}
	t.arrival = arrival{at: at, pipelined: at.Before(t.lastSend) || t.cutShort && at.Sub(began) < segmentGap}
	t.cutShort = n >= minSegment || n == len(p)
	return n, err
}

func (t *transport) readSocket(p []byte) (n int, err error) {
	if t.holds.requests.Size() == 0 {
		return t.socket.Read(p)
	}
	t.holds.awaitClient()
	defer func() { t.holds.clientMoved(n) }()
	if !t.authenticated {
		return t.socket.Read(p)
	}
	_ = t.socket.SetReadDeadline(time.Now().Add(idleAfter))
	n, err = t.socket.Read(p)
	_ = t.socket.SetReadDeadline(t.readDeadline)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		err = errIdle
	}
	return n, err
}

// send closes the socket if the client does not read its replies in time. After
// any error, Read still returns the commands that had been received.
func (t *transport) send(replies []byte) error {
	for chunk := range slices.Chunk(replies, sendChunk) {
		t.lastSend = time.Now()
		_ = t.socket.SetWriteDeadline(t.lastSend.Add(t.limits.sendTimeout))
		t.holds.awaitClient()
		n, err := t.socket.Write(chunk)
		if t.holds.clientMoved(n); err != nil {
			if errors.Is(err, os.ErrDeadlineExceeded) {
				t.close()
			}
			return err
		}
	}
	return nil
}

func (t *transport) armReadAhead() {
	if t.authenticated {
		t.aheadArmed = true
		t.aheadTimer.Reset(readAheadAfter)
	}
}

// readAhead stops when there is no more memory for it. It drops the socket's error, since
// the next Read of the socket fails too.
func (t *transport) readAhead() {
	data := &t.ahead.data
	for err := error(nil); err == nil && data.Len() < t.limits.readAheadBytes; {
		if size := data.Len() + readAheadStep; size > readAheadStep && !t.holds.ahead.TryResize(size) {
			break
		}
		data.Grow(readAheadStep)
		room := data.AvailableBuffer()[:readAheadStep]
		var n int
		if n, err = t.socket.Read(room); n > 0 && data.Len() == 0 {
			t.ahead.since = time.Now()
		}
		data.Write(room[:n])
	}
	t.aheadStopped <- struct{}{}
}

func (t *transport) stopReadAhead() {
	if t.aheadArmed && !t.aheadTimer.Stop() {
		_ = t.socket.SetReadDeadline(pastDeadline())
		<-t.aheadStopped
		_ = t.socket.SetReadDeadline(t.readDeadline)
	}
	t.aheadArmed = false
}

// linger lets the last reply arrive. Closing a socket with unread input resets
// the connection, which may discard what the client has yet to read.
func linger(socket net.Conn, limit time.Duration) {
	if half, ok := socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = socket.SetReadDeadline(time.Now().Add(limit))
		_, _ = io.Copy(io.Discard, socket)
	}
}

func (t *transport) close() {
	t.stopReadAhead()
	_ = t.socket.Close()
}

// pastDeadline is a deadline that interrupts whoever waits on a socket.
func pastDeadline() time.Time { return time.Unix(1, 0) }
