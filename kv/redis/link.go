package redis

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"time"
)

const (
	sendPiece  = 256 << 10              // Each piece of a long reply has its own deadline.
	stallAfter = 10 * time.Millisecond  // A send that takes longer waits for the client.
	lingerFor  = 500 * time.Millisecond // For a client to read the last reply and hang up.
)

// A link is a client's socket, used by the one goroutine of its conn.
//
// Many clients write a whole pipeline before they read a reply. Once the
// socket's buffers are full in both directions, each side would wait for the
// other. Redis escapes by hoarding replies without limit. A link instead reads
// ahead, up to a limit, for as long as a send is stalled: commands are mostly
// far smaller than their replies, and the usual send costs no second goroutine.
type link struct {
	socket net.Conn
	taking context.Context
	limits *limits

	trusted bool          // It has no deadline to greet by, and may be read ahead.
	ahead   bytes.Buffer  // The stall timer's goroutine has it during a send.
	stall   *time.Timer   // Starts readAhead.
	joined  chan struct{} // readAhead has returned.
}

func newLink(s *server, socket net.Conn) *link {
	if s.tls != nil {
		socket = tls.Server(socket, s.tls)
	}
	l := &link{socket: socket, taking: s.taking, limits: &s.limits, joined: make(chan struct{}, 1)}
	l.stall = time.AfterFunc(time.Hour, l.readAhead)
	l.stall.Stop()
	return l
}

// open starts the time for the client to greet in, and sets up TLS.
func (l *link) open() error {
	_ = l.socket.SetDeadline(time.Now().Add(l.limits.greeting))
	if secure, ok := l.socket.(*tls.Conn); ok {
		return secure.HandshakeContext(l.taking)
	}
	return nil
}

// trust ends the time to greet in, or starts it anew.
func (l *link) trust(trusted bool) {
	switch {
	case trusted:
		_ = l.socket.SetReadDeadline(time.Time{})
	case l.trusted:
		_ = l.socket.SetReadDeadline(time.Now().Add(l.limits.greeting))
	}
	l.trusted = trusted
}

// Read fails once the server is stopping. The server wakes it with a deadline,
// which the link may have overwritten; hence the check.
func (l *link) Read(p []byte) (int, error) {
	if err := l.taking.Err(); err != nil {
		return 0, err
	}
	if l.ahead.Len() == 0 {
		return l.socket.Read(p)
	}
	n, err := l.ahead.Read(p)
	if l.ahead.Len() == 0 {
		l.ahead = bytes.Buffer{}
	}
	return n, err
}

func (l *link) send(replies []byte) error {
	if l.trusted {
		l.stall.Reset(stallAfter)
		defer l.stopReadingAhead()
	}
	for piece := range slices.Chunk(replies, sendPiece) {
		_ = l.socket.SetWriteDeadline(time.Now().Add(l.limits.sending))
		if _, err := l.socket.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// readAhead drops the socket's error, which the next Read meets again.
func (l *link) readAhead() {
	_, _ = io.CopyN(&l.ahead, l.socket, int64(l.limits.aheadBytes-l.ahead.Len()))
	l.joined <- struct{}{}
}

func (l *link) stopReadingAhead() {
	if l.stall.Stop() {
		return
	}
	_ = l.socket.SetReadDeadline(longAgo())
	<-l.joined
	_ = l.socket.SetReadDeadline(time.Time{})
}

// linger lets the last reply arrive. Closing a socket with unread input resets
// the connection, which may discard what the client has yet to read.
func (l *link) linger() {
	if half, ok := l.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = l.socket.SetReadDeadline(time.Now().Add(lingerFor))
		_, _ = io.Copy(io.Discard, l.socket)
	}
}

// longAgo is a deadline that wakes whoever waits on a socket.
func longAgo() time.Time { return time.Unix(1, 0) }
