package wire

import (
	"context"
	"sync"
)

// tethers follow the frames that open and close streams, to supply what yamux
// lacks: a limit on the peer's streams, and word of a stream's FIN for an end
// that is only writing.
type tethers struct {
	ctx         context.Context
	maxIncoming int

	mu       sync.Mutex
	streams  map[uint32]*tether
	incoming int
}

// A tether's context ends when the peer closes the stream.
type tether struct {
	ctx      context.Context
	cut      context.CancelFunc
	incoming bool
}

func newTethers(ctx context.Context, maxIncoming int) tethers {
	return tethers{ctx: ctx, maxIncoming: maxIncoming, streams: map[uint32]*tether{}}
}

// received takes note of a frame from the peer.
func (ts *tethers) received(h *muxHeader) error {
	if h.flags() == 0 {
		return nil
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if h.flags()&muxSYN != 0 {
		if ts.incoming >= ts.maxIncoming {
			return violation("more than %d streams", ts.maxIncoming)
		}
		if ts.streams[h.stream()] != nil {
			return violation("stream %d opened twice", h.stream())
		}
		ts.incoming++
		ts.tieLocked(h.stream(), true)
	}
	if t := ts.streams[h.stream()]; t != nil && h.flags()&(muxFIN|muxRST) != 0 {
		t.cut()
	}
	return nil
}

// sending takes note of a frame for the peer.
func (ts *tethers) sending(h *muxHeader) {
	if h.flags()&muxSYN != 0 {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		ts.tieLocked(h.stream(), false)
	}
}

func (ts *tethers) tieLocked(stream uint32, incoming bool) {
	ctx, cut := context.WithCancel(ts.ctx)
	ts.streams[stream] = &tether{ctx, cut, incoming}
}

// peerClosed returns a context that ends when the peer closes the stream or the
// connection ends.
func (ts *tethers) peerClosed(stream uint32) context.Context {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.streams[stream]; t != nil {
		return t.ctx
	}
	return ts.ctx
}

// inUse reports whether any stream is open.
func (ts *tethers) inUse() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return len(ts.streams) > 0
}

func (ts *tethers) forget(stream uint32) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.streams[stream]; t != nil {
		if t.incoming {
			ts.incoming--
		}
		t.cut()
		delete(ts.streams, stream)
	}
}
