package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// What a link needs to know of yamux's header, which its specification fixes:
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

func (h *muxHeader) bodySize() uint32 {
	if h[1] != muxData {
		return 0
	}
	return binary.BigEndian.Uint32(h[8:])
}

const readBuffer = 16 << 10

// A link lies between yamux and the socket and supplies what yamux lacks: one
// write per frame, the time of the last byte heard, a limit on the peer's
// streams, and word of a stream's FIN for an end that is only writing.
type link struct {
	ctx        context.Context
	r          io.Reader
	w          io.Writer
	socket     io.Closer // Closing TLS instead could block on its last alert.
	born       time.Time
	heard      atomic.Int64 // The link's age at the last byte.
	maxStreams int
	calls      atomic.Pointer[yamux.Stream] // The stream that is always being read.

	// The reading goroutine's.
	header muxHeader
	filled int    // Bytes of header seen.
	body   uint32 // Bytes to pass before the next header.

	// The writing goroutine's: a header that awaits its body, or nothing.
	out []byte

	mu       sync.Mutex
	streams  map[uint32]*tether
	incoming int
	err      error // Why reading stopped.
}

// A tether's context ends when the peer closes the stream.
type tether struct {
	ctx      context.Context
	cut      context.CancelFunc
	incoming bool
}

func newLink(ctx context.Context, rw io.ReadWriter, socket io.Closer, maxStreams int) *link {
	return &link{
		ctx: ctx, r: bufio.NewReaderSize(rw, readBuffer), w: rw, socket: socket,
		born: time.Now(), maxStreams: maxStreams, streams: map[uint32]*tether{},
	}
}

// age is the clock of a connection. It is never zero.
func (l *link) age() time.Duration { return time.Since(l.born) + 1 }

// Close is called by yamux as the session shuts down. Until it has finished, a
// reader with no deadline spins, and keeps the closing goroutine off the CPU.
func (l *link) Close() error {
	if calls := l.calls.Load(); calls != nil {
		_ = calls.SetReadDeadline(l.born)
	}
	return l.socket.Close()
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if n > 0 {
		l.heard.Store(int64(l.age()))
		if bad := l.scan(p[:n]); bad != nil {
			n, err = 0, bad
		}
	}
	if err != nil {
		l.mu.Lock()
		if l.err == nil {
			l.err = err
		}
		l.mu.Unlock()
	}
	return n, err
}

// explain prefers the socket's own error to what yamux made of it.
func (l *link) explain(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	return err
}

// scan follows the frames in bytes that are on their way to yamux.
func (l *link) scan(p []byte) error {
	for len(p) > 0 {
		if l.body > 0 {
			n := min(l.body, uint32(len(p)))
			l.body, p = l.body-n, p[n:]
			continue
		}
		n := copy(l.header[l.filled:], p)
		l.filled, p = l.filled+n, p[n:]
		if l.filled == muxHeaderSize {
			l.filled, l.body = 0, l.header.bodySize()
			if err := l.inspect(&l.header); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *link) inspect(h *muxHeader) error {
	// We send no pings, and yamux would start a goroutine for each it got.
	if h[1] > muxWindow {
		return violation("yamux frame of type %d", h[1])
	}
	if h.flags() == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if h.flags()&muxSYN != 0 {
		if l.incoming >= l.maxStreams {
			return violation("more than %d streams", l.maxStreams)
		}
		if l.streams[h.stream()] != nil {
			return violation("stream %d opened twice", h.stream())
		}
		l.incoming++
		l.tieLocked(h.stream(), true)
	}
	if t := l.streams[h.stream()]; t != nil && h.flags()&(muxFIN|muxRST) != 0 {
		t.cut()
	}
	return nil
}

func (l *link) tieLocked(stream uint32, incoming bool) {
	ctx, cut := context.WithCancel(l.ctx)
	l.streams[stream] = &tether{ctx, cut, incoming}
}

// peerClosed returns a context that ends when the peer closes the stream or the
// connection ends.
func (l *link) peerClosed(stream uint32) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.streams[stream]; t != nil {
		return t.ctx
	}
	return l.ctx
}

func (l *link) forget(stream uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.streams[stream]; t != nil {
		if t.incoming {
			l.incoming--
		}
		t.cut()
		delete(l.streams, stream)
	}
}

// Write is given a header and then, if it has one, the body.
func (l *link) Write(p []byte) (int, error) {
	isHeader := len(l.out) == 0 && len(p) == muxHeaderSize
	l.out = append(l.out, p...)
	if isHeader {
		h := (*muxHeader)(p)
		if h.flags()&muxSYN != 0 {
			l.mu.Lock()
			l.tieLocked(h.stream(), false)
			l.mu.Unlock()
		}
		if h.bodySize() > 0 {
			return len(p), nil
		}
	}
	_, err := l.w.Write(l.out)
	l.out = l.out[:0]
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
