package wire

import (
	"context"
	"sync"
)

// A streamTable follows the frames that open and close streams, to supply what yamux
// lacks: a limit on the peer's streams, and notice of a stream's FIN to an end
// that is only writing.
type streamTable struct {
	ctx         context.Context
	maxIncoming int

	mu       sync.Mutex
	streams  map[uint32]*streamState
	incoming int
}

// A streamState's context ends when the peer closes the stream.
type streamState struct {
	ctx      context.Context
	cancel   context.CancelFunc
	incoming bool
}

func newStreamTable(ctx context.Context, maxIncoming int) streamTable {
	return streamTable{ctx: ctx, maxIncoming: maxIncoming, streams: map[uint32]*streamState{}}
}

// received takes note of a frame from the peer.
func (ts *streamTable) received(h *muxHeader) error {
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
		ts.addLocked(h.stream(), true)
	}
	if t := ts.streams[h.stream()]; t != nil && h.flags()&(muxFIN|muxRST) != 0 {
		t.cancel()
	}
	return nil
}

// sending takes note of a frame for the peer.
func (ts *streamTable) sending(h *muxHeader) {
	if h.flags()&muxSYN != 0 {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		ts.addLocked(h.stream(), false)
	}
}

func (ts *streamTable) addLocked(stream uint32, incoming bool) {
	ctx, cancel := context.WithCancel(ts.ctx)
	ts.streams[stream] = &streamState{ctx, cancel, incoming}
}

// peerClosed returns a context that ends when the peer closes the stream or the
// connection ends.
func (ts *streamTable) peerClosed(stream uint32) context.Context {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.streams[stream]; t != nil {
		return t.ctx
	}
	return ts.ctx
}

func (ts *streamTable) forget(stream uint32) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.streams[stream]; t != nil {
		if t.incoming {
			ts.incoming--
		}
		t.cancel()
		delete(ts.streams, stream)
	}
}
