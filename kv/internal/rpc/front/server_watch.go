package front

import (
	"bufio"
	"context"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/wire"
)

// maxStreamWatches bounds the goroutines of one stream. It is above any node's limit on watches, so
// only a client that does not read its refusals gets here, and it loses the stream.
const maxStreamWatches = 300_000

// A watchServer runs the watches of one stream.
type watchServer struct {
	node    Node
	life    context.Context
	out     frameWriter
	running sync.WaitGroup

	mu      sync.Mutex
	watches map[uint64]*servedWatch
}

type servedWatch struct {
	cancel     func()
	unconsumed atomic.Int64
	credited   chan struct{}
}

// serveWatches returns when the stream has ended, and all its watches with it.
func serveWatches(node Node, stream *wire.Stream) {
	life, cancel := context.WithCancel(stream.Context())
	ws := &watchServer{node: node, life: life, out: newFrameWriter(life), watches: map[uint64]*servedWatch{}}
	ws.running.Go(func() { ws.out.run(stream) })
	for in := bufio.NewReader(stream); ; {
		if frame, err := readFrame(in, maxStreamRequest); err != nil || !ws.handle(frame) {
			break
		}
	}
	cancel()
	stream.Abort()
	ws.running.Wait()
}

// refuseWatches tells the client why its stream is not served.
func refuseWatches(stream *wire.Stream, why error) {
	_, _ = stream.Write(encodeWatchFrame(frameEnd, wholeStream, func(w *codec.Writer) { fault.Write(w, why) })) // The client may have gone.
}

// handle acts on a frame without waiting, and reports whether the stream may go on.
func (ws *watchServer) handle(frame *codec.Reader) bool {
	kind, id := watchFrame(frame.Byte()), frame.Uint()
	ws.mu.Lock()
	defer ws.mu.Unlock()
	switch w := ws.watches[id]; kind {
	case frameOpen:
		var keys cell.Range
		if keys.Read(frame); frame.Done() != nil || w != nil || len(ws.watches) >= maxStreamWatches {
			return false
		}
		ctx, cancel := context.WithCancel(ws.life)
		w = &servedWatch{cancel: cancel, credited: make(chan struct{}, 1)}
		ws.watches[id] = w
		ws.running.Go(func() { ws.serve(ctx, id, keys, w) })
	case frameCredit:
		if bytes := min(frame.Uint(), 2*maxFrame); w != nil {
			w.unconsumed.Add(-int64(bytes))
			notify(w.credited)
		}
	case frameClose:
		if w != nil {
			w.cancel()
		}
	default:
		return false
	}
	return frame.Done() == nil
}

func (ws *watchServer) serve(ctx context.Context, id uint64, keys cell.Range, w *servedWatch) {
	defer w.cancel()
	err := ws.node.Watch(ctx, keys, func(e cell.Event) bool {
		for w.unconsumed.Load() >= watchWindow {
			select {
			case <-w.credited:
			case <-ctx.Done():
				return false
			}
		}
		size, sent := ws.out.send(frameEvent, id, func(w *codec.Writer) {
			w.Uint(ws.node.Seen()) // A delete has no version of its own.
			w.Byte(byte(e.Kind))
			e.Write(w)
		})
		w.unconsumed.Add(int64(size))
		return sent
	})
	if ctx.Err() == nil {
		ws.out.send(frameEnd, id, func(w *codec.Writer) { fault.Write(w, forClient(err)) })
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.watches, id)
}
