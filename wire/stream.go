package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	pieceHeaderSize = 4
	// permitWait is how long OpenStream waits for another stream to end.
	permitWait = 5 * time.Second
)

var (
	errStreamClosed = fmt.Errorf("stream closed: %w", io.ErrClosedPipe)
	errPeerClosed   = fmt.Errorf("stream closed by the peer: %w", io.ErrClosedPipe)
	errAborted      = errors.New("stream aborted")
	errCutShort     = errors.New("stream cut short by the peer")
)

// A Stream carries bulk data beside a connection's messages, with flow control
// of its own. One goroutine may read while another writes, and any may close.
type Stream struct {
	conn       *Conn
	mux        *yamux.Stream
	peerClosed context.Context
	ctx        context.Context // Ends when this end is done; its cause says how.
	cancel     context.CancelCauseFunc

	readMu sync.Mutex
	pieces pieceReader

	writeMu  sync.Mutex
	out      []byte
	writeErr error // Once set, nothing more is written: not even the end marker.
}

// OpenStream opens a stream, which arrives at the peer's Handler.Stream. The
// stream is aborted when ctx ends, and the caller must close it. With 256
// streams open, OpenStream waits a few seconds for one to end. Every error
// matches ErrNotSent.
func (c *Conn) OpenStream(ctx context.Context, kind Kind) (*Stream, error) {
	if err := c.takeStreamPermit(ctx); err != nil {
		return nil, fmt.Errorf("open a stream: %w: %w", ErrNotSent, err)
	}
	release := func() { <-c.streamPermits }
	mux, err := c.session.OpenStream()
	if err == nil {
		_, err = mux.Write([]byte{byte(kind)})
	}
	if err != nil { // The session is ending, and takes the stream with it.
		release()
		return nil, fmt.Errorf("open a stream: %w: %w", ErrNotSent, errClosed)
	}
	s := c.newStream(ctx, mux)
	if !c.spawn(func() { defer release(); s.supervise() }) {
		s.Abort()
		release()
		return nil, fmt.Errorf("open a stream: %w", c.notSent())
	}
	return s, nil
}

func (c *Conn) takeStreamPermit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	timeout := time.NewTimer(permitWait)
	defer timeout.Stop()
	var permits chan<- struct{} // Nil until the session is ready.
	for ready := c.ready; ; {
		select {
		case <-ready:
			ready, permits = nil, c.streamPermits
		case permits <- struct{}{}:
			return nil
		case <-timeout.C:
			return fmt.Errorf("the connection's limit of %d streams is reached", cap(c.streamPermits))
		case <-ctx.Done():
			return ctx.Err()
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}

func (c *Conn) acceptStreams() {
	for {
		mux, err := c.session.AcceptStream()
		if err != nil {
			return
		}
		s := c.newStream(context.Background(), mux)
		c.spawn(s.supervise)
		c.spawn(func() {
			defer s.Close()
			var kind [1]byte
			if _, err := io.ReadFull(mux, kind[:]); err == nil {
				c.opts.Handler.Stream(c, Kind(kind[0]), s)
			}
		})
	}
}

func (c *Conn) newStream(ctx context.Context, mux *yamux.Stream) *Stream {
	s := &Stream{conn: c, mux: mux, peerClosed: c.transport.streams.peerClosed(mux.StreamID()), pieces: pieceReader{r: mux}}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	return s
}

// Context ends when the peer has closed the stream or the connection has ended.
// What the peer wrote before closing can still be read.
func (s *Stream) Context() context.Context { return s.peerClosed }

// Read returns io.EOF only after the peer's CloseWrite or Close. A stream that
// was aborted, or whose connection was lost, gives another error.
func (s *Stream) Read(p []byte) (int, error) {
	s.readMu.Lock()
	defer s.readMu.Unlock()
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}
	n, err := s.pieces.Read(p)
	if errors.Is(err, errCutShort) {
		err = s.explain(err)
	}
	return n, err
}

// Write blocks while the peer is a window behind, and fails once the peer has
// closed the stream.
func (s *Stream) Write(p []byte) (int, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	written := 0
	for written < len(p) {
		piece := p[written:min(len(p), written+maxFrame)]
		if s.writeErr == nil && (s.ctx.Err() != nil || s.peerClosed.Err() != nil) {
			err := s.explain(errPeerClosed)
			if written > 0 { // Half a Write must not pass for a finished stream.
				s.writeErr = err
			}
			return written, err
		}
		if err := s.writePieceLocked(piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

func (s *Stream) writePieceLocked(piece []byte) error {
	if s.writeErr == nil {
		s.out = append(binary.BigEndian.AppendUint32(s.out[:0], uint32(len(piece))), piece...)
		if _, err := s.mux.Write(s.out); err != nil {
			s.writeErr = s.explain(errPeerClosed)
		}
	}
	return s.writeErr
}

// CloseWrite ends what this end sends, so that the peer reads io.EOF. This end
// can go on reading.
func (s *Stream) CloseWrite() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	err := s.writePieceLocked(nil)
	if err == nil {
		s.writeErr = errStreamClosed
	}
	// A peer that has answered and gone has no use for the marker.
	if errors.Is(err, errStreamClosed) || errors.Is(err, errPeerClosed) {
		return nil
	}
	return err
}

// Close ends both directions without blocking, and wakes this end's Read and
// Write. The peer reads what was written and then io.EOF, unless a Write was
// interrupted. It always returns nil.
func (s *Stream) Close() error {
	s.cancel(errStreamClosed)
	return nil
}

// Abort is Close for a stream that is incomplete: the peer reads an error in
// place of io.EOF.
func (s *Stream) Abort() { s.cancel(errAborted) }

// explain names the nearest cause of a failed read or write.
func (s *Stream) explain(otherwise error) error {
	switch {
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case s.conn.ctx.Err() != nil:
		return context.Cause(s.conn.ctx)
	case s.conn.session.IsClosed():
		return fmt.Errorf("connection to %s lost", s.conn.remote)
	}
	return otherwise
}

// supervise wakes blocked calls and takes the stream down. A deadline in the
// past is the only way to wake them in yamux, where setting one cannot fail.
func (s *Stream) supervise() {
	past := time.Unix(1, 0)
	defer s.conn.transport.streams.forget(s.mux.StreamID())
	select {
	case <-s.ctx.Done():
	case <-s.peerClosed.Done():
		_ = s.mux.SetWriteDeadline(past)
		select {
		case <-s.ctx.Done():
		case <-s.conn.ctx.Done():
			return
		}
	}
	_ = s.mux.SetDeadline(past)
	if s.seal() {
		// The marker may have to wait for the window, but not for a peer that left.
		_ = s.mux.SetWriteDeadline(time.Time{})
		stop := context.AfterFunc(s.peerClosed, func() { _ = s.mux.SetWriteDeadline(past) })
		_, _ = s.mux.Write(make([]byte, pieceHeaderSize))
		stop()
	}
	s.mux.Close()
	<-s.peerClosed.Done()
}

// seal waits for a Write in progress, bars any more, and reports whether the
// peer is owed the end marker.
func (s *Stream) seal() bool {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	whole := s.writeErr == nil
	s.writeErr = context.Cause(s.ctx)
	return whole && errors.Is(s.writeErr, errStreamClosed) && s.peerClosed.Err() == nil
}
