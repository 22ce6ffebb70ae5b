package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// What a transport needs to know of yamux's header, which its specification fixes:
// version 1, type 1, flags 2, stream 4, length 4.
const (
	muxHeaderSize = 12

	muxData   = 0
	muxWindow = 1

	muxSYN = 1
	muxFIN = 4
	muxRST = 8
)

type muxHeader [muxHeaderSize]byte

func (h *muxHeader) flags() uint16  { return binary.BigEndian.Uint16(h[2:]) }
func (h *muxHeader) stream() uint32 { return binary.BigEndian.Uint32(h[4:]) }

// carriesCalls reports whether this is plain data on stream 0.
func (h *muxHeader) carriesCalls() bool { return binary.BigEndian.Uint64(h[:]) == 0 }

func (h *muxHeader) bodySize() int64 {
	if h[1] != muxData {
		return 0
	}
	return int64(binary.BigEndian.Uint32(h[8:]))
}

const readBuffer = 16 << 10

// A transport shares a socket between the stream of calls, which it reads and writes
// itself, and the yamux library, which gets every other frame. Going through the
// library would hand each batch of calls from goroutine to goroutine three more
// times, and waking goroutines is much of what a small call costs.
type transport struct {
	socket io.Closer // Closing TLS instead could block on its last alert.
	born   time.Time
	heard  atomic.Int64 // The transport's age at the last byte.
	// listening says that the reader waits for the peer, and is not busy with
	// what it has read.
	listening atomic.Bool
	streams   streamTable

	// The reading goroutine's.
	r      *bufio.Reader
	header muxHeader
	calls  int64 // Bytes of calls before the next header.
	toMux  *io.PipeWriter

	writeMu sync.Mutex
	w       io.Writer
	out     []byte
	broken  chan struct{} // Closed when a write has failed. None follows it.

	mux muxEnd
}

func newTransport(ctx context.Context, rw io.ReadWriter, socket io.Closer, maxStreams int) *transport {
	l := &transport{w: rw, socket: socket, born: time.Now(), broken: make(chan struct{}), streams: newStreamTable(ctx, maxStreams)}
	l.r = bufio.NewReaderSize(timedReader{rw, l}, readBuffer)
	l.mux.transport = l
	l.mux.PipeReader, l.toMux = io.Pipe()
	return l
}

// age is the clock of a connection. It is never zero.
func (l *transport) age() time.Duration { return time.Since(l.born) + 1 }

// lastHeard is the age since which the peer has been silent. Time in which we did
// not listen is not held against it, provided that this is asked every so often.
func (l *transport) lastHeard() time.Duration {
	if !l.listening.Load() {
		l.heard.Store(int64(l.age()))
	}
	return time.Duration(l.heard.Load())
}

// A timedReader records in its transport when bytes arrive.
type timedReader struct {
	r         io.Reader
	transport *transport
}

func (e timedReader) Read(p []byte) (int, error) {
	e.transport.listening.Store(true)
	n, err := e.r.Read(p)
	e.transport.listening.Store(false)
	if n > 0 {
		e.transport.heard.Store(int64(e.transport.age()))
	}
	return n, err
}

// Read reads the stream of calls, and passes the frames in its way to yamux.
func (l *transport) Read(p []byte) (int, error) {
	for l.calls == 0 {
		if _, err := io.ReadFull(l.r, l.header[:]); err != nil {
			return 0, err
		}
		if l.header.carriesCalls() {
			l.calls = l.header.bodySize()
		} else if err := l.pass(); err != nil {
			return 0, err
		}
	}
	n, err := l.r.Read(p[:min(int64(len(p)), l.calls)])
	l.calls -= int64(n)
	return n, err
}

// pass gives yamux the frame whose header was just read. It always has room,
// since no stream may be sent more than its window.
func (l *transport) pass() error {
	h := &l.header
	// We send no pings, and yamux would start a goroutine for each it got.
	if h[0] != 0 || h[1] > muxWindow || h.stream() == 0 {
		return violation("yamux frame of version %d and type %d on stream %d", h[0], h[1], h.stream())
	}
	if err := l.streams.received(h); err != nil {
		return err
	}
	if _, err := l.toMux.Write(h[:]); err != nil {
		return err
	}
	for left := h.bodySize(); left > 0; {
		if _, err := l.r.Peek(1); err != nil {
			return err
		}
		arrived, _ := l.r.Peek(int(min(left, int64(l.r.Buffered()))))
		if _, err := l.toMux.Write(arrived); err != nil {
			return err
		}
		n, _ := l.r.Discard(len(arrived))
		left -= int64(n)
	}
	return nil
}

// writeCalls sends p on the stream of calls.
func (l *transport) writeCalls(p []byte) (ok bool) {
	var h muxHeader
	binary.BigEndian.PutUint32(h[8:], uint32(len(p)))
	return l.writeFrame(&h, p)
}

// writeFrame makes one write to the socket. A failure leaves the socket open, so
// that the reader delivers what has arrived before it meets the same end.
func (l *transport) writeFrame(h *muxHeader, body []byte) (ok bool) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	select {
	case <-l.broken:
		return false
	default:
	}
	l.out = append(append(l.out[:0], h[:]...), body...)
	_, err := l.w.Write(l.out)
	if err != nil {
		close(l.broken)
	}
	return err == nil
}

// A muxEnd is the connection that yamux sees.
type muxEnd struct {
	*io.PipeReader
	transport *transport

	header   muxHeader
	bodyNext bool
}

// Write is given a header and then, if it has one, the body. It hides a failure,
// on which yamux would close the socket.
func (m *muxEnd) Write(p []byte) (int, error) {
	if m.bodyNext {
		m.bodyNext = false
		m.transport.writeFrame(&m.header, p)
		return len(p), nil
	}
	m.header = muxHeader(p)
	m.transport.streams.sending(&m.header)
	if m.bodyNext = m.header.bodySize() > 0; !m.bodyNext {
		m.transport.writeFrame(&m.header, nil)
	}
	return len(p), nil
}

// Close is called by yamux as the session shuts down.
func (m *muxEnd) Close() error {
	_ = m.PipeReader.Close()
	return m.transport.socket.Close()
}
