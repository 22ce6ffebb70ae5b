package front

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/wire"
)

// An admin request has a stream of its own, made of frames: a length of four
// bytes, and that many more. The client sends one, with its request. Each of the
// node's starts with a byte that says whether it is the last, which holds the
// error, so that a lost connection is never taken for the end.
const (
	maxStreamRequest = 64 << 10
	maxFrame         = cell.MaxValue + maxStreamRequest
	frameHeader      = 4
	chunkBytes       = 256 << 10
)

func encodeFrame(fill func(*codec.Writer)) []byte {
	w := codec.Writer{B: make([]byte, frameHeader, 128)}
	fill(&w)
	binary.BigEndian.PutUint32(w.B, uint32(len(w.B)-frameHeader))
	return w.B
}

func writeFrame(to io.Writer, fill func(*codec.Writer)) error {
	_, err := to.Write(encodeFrame(fill))
	return err
}

func readFrame(from io.Reader, limit uint32) (*codec.Reader, error) {
	var head [frameHeader]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > limit {
		return nil, codec.ErrMalformed
	}
	r := &codec.Reader{B: make([]byte, size)}
	_, err := io.ReadFull(from, r.B)
	return r, err
}

var (
	errNoLongerGood    = fmt.Errorf("%w: the token was revoked, or the cluster's secret was changed", fault.ErrDenied)
	errRequestTooLarge = fmt.Errorf("%w: an admin request may have %d bytes", fault.ErrTooLarge, maxStreamRequest)
)

// Stream implements wire.Handler.
func (s *Server) Stream(c *wire.Conn, kind wire.Kind, stream *wire.Stream) {
	defer s.streams.Add(-1)
	if s.streams.Add(1) > int64(s.memory.Limit.Streams()) {
		if kind == kindWatch {
			refuseWatches(stream, budget.ErrFull)
		} else {
			writeLastFrame(stream, budget.ErrFull)
		}
		return
	}
	if kind == kindWatch {
		serveWatches(s.nodeFor(c), stream)
		return
	}
	request, err := readFrame(stream, maxStreamRequest)
	switch {
	case errors.Is(err, codec.ErrMalformed):
		err = errRequestTooLarge
	case err != nil:
		return
	case !c.Authorized():
		err = errNoLongerGood
	case kind == kindAdmin:
		req := AdminRequest{Verb: request.Text(), Args: request.Bytes(), Rights: rights.OfTrusted(c)} // A guard lowers them.
		if err = request.Done(); err == nil {
			err = s.nodeFor(c).Administer(stream.Context(), req, chunks{stream})
		}
	default:
		err = errNotAllowed
	}
	writeLastFrame(stream, err)
}

func writeLastFrame(stream *wire.Stream, err error) {
	_ = writeFrame(stream, func(w *codec.Writer) { // The client may have gone.
		w.Bool(true)
		fault.Write(w, forClient(err))
	})
}

// chunks frames the output of an admin request.
type chunks struct{ to io.Writer }

func (c chunks) Write(p []byte) (n int, err error) {
	for err == nil && n < len(p) {
		chunk := p[n:min(len(p), n+chunkBytes)]
		err = writeFrame(c.to, func(w *codec.Writer) {
			w.Bool(false)
			w.B = append(w.B, chunk...)
		})
		n += len(chunk)
	}
	return n, err
}

// A lostError says that a stream ended before its last frame.
type lostError struct {
	error
	sent bool // The request may have arrived.
}

func (e lostError) Unwrap() error { return e.error }

// callStream sends a request on a new stream, and hands each frame of the response
// to fn. It returns the node's error, fn's, or a lostError.
func callStream(ctx context.Context, c *wire.Conn, kind wire.Kind, request func(*codec.Writer), fn func(*codec.Reader) error) error {
	stream, err := c.OpenStream(ctx, kind)
	if err != nil {
		return lostError{error: err}
	}
	defer stream.Close()
	// A node that refuses the stream closes it without reading the request. The write may
	// then fail, while the refusal waits to be read.
	if err := writeFrame(stream, request); err != nil && stream.Context().Err() == nil {
		return lostError{err, true}
	}
	for in := bufio.NewReader(stream); ; {
		frame, err := readFrame(in, maxFrame)
		if err != nil {
			return lostError{err, true}
		}
		if frame.Bool() {
			return errors.Join(fault.Read(frame), frame.Done())
		}
		if err := fn(frame); err != nil {
			return err
		}
	}
}

// Administer sends an admin request to the node at the other end of c, once.
func Administer(ctx context.Context, c *wire.Conn, req AdminRequest, out io.Writer) error {
	err := callStream(ctx, c, kindAdmin, func(w *codec.Writer) {
		w.Text(req.Verb)
		w.Bytes(req.Args)
	}, func(frame *codec.Reader) error {
		_, err := out.Write(frame.B)
		return err
	})
	if lost, ok := errors.AsType[lostError](err); ok {
		if lost.sent && !req.Repeatable {
			return fault.Unknown(lost)
		}
		return fault.Unavailable(lost)
	}
	return err
}
