package front

import (
	"bufio"
	"cmp"
	"context"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// A watchStream is the client's end of the stream that the watches of one connection share.
type watchStream struct {
	life    context.Context // Its cause says why the stream was lost.
	out     frameWriter
	running sync.WaitGroup

	mu     sync.Mutex
	lastID uint64
	queues map[uint64]*frameQueue
}

// A frameQueue has the frames that a watch has yet to consume. watchWindow bounds them.
type frameQueue struct {
	frames [][]byte
	wake   chan struct{}
}

// watchStream returns the connection's stream for watches. The first call opens it.
func (conn *countedConn) watchStream() *watchStream {
	conn.watchesMu.Lock()
	defer conn.watchesMu.Unlock()
	if conn.watches == nil {
		life, end := context.WithCancelCause(conn.Context())
		ws := &watchStream{life: life, out: newFrameWriter(life), queues: map[uint64]*frameQueue{}}
		ws.running.Go(func() {
			end(ws.run(conn))
			conn.drain() // Watches need another connection.
		})
		conn.watches = ws
	}
	return conn.watches
}

// Wait returns when all goroutines of a closed connection have ended.
func (conn *countedConn) Wait() {
	conn.Conn.Wait()
	conn.watchesMu.Lock()
	ws := conn.watches
	conn.watchesMu.Unlock()
	if ws != nil {
		ws.running.Wait()
	}
}

// run hands each frame to its watch, until the stream fails.
func (ws *watchStream) run(conn *countedConn) error {
	stream, err := conn.OpenStream(ws.life, kindWatch)
	if err != nil {
		return err
	}
	defer stream.Close()
	ws.running.Go(func() { ws.out.run(stream) })
	for in := bufio.NewReader(stream); ; {
		frame, err := readFrame(in, maxFrame)
		if err != nil {
			return err
		}
		whole := frame.B
		frame.Byte()
		id := frame.Uint()
		if id == wholeStream {
			return cmp.Or(fault.Read(frame), codec.ErrMalformed)
		}
		ws.mu.Lock()
		if q := ws.queues[id]; q != nil {
			q.frames = append(q.frames, whole)
			notify(q.wake)
		}
		ws.mu.Unlock()
	}
}

// watch runs one watch. Before each event it calls saw with a version that is at least that of the
// change. It returns the node's error, errStopped, that of ctx, or a lostError.
func (ws *watchStream) watch(ctx context.Context, keys cell.Range, saw func(uint64), yield func(cell.Event) bool) error {
	q := &frameQueue{wake: make(chan struct{}, 1)}
	ws.mu.Lock()
	ws.lastID++
	id := ws.lastID
	ws.queues[id] = q
	ws.mu.Unlock()
	defer func() {
		ws.mu.Lock()
		delete(ws.queues, id)
		ws.mu.Unlock()
		ws.out.send(frameClose, id, func(*codec.Writer) {})
	}()
	ws.out.send(frameOpen, id, keys.Write)
	for consumed := 0; ; {
		frames, err := ws.await(ctx, q)
		if err != nil {
			return err
		}
		for _, frame := range frames {
			if err := cmp.Or(ctx.Err(), deliverFrame(frame, saw, yield)); err != nil {
				return err
			}
			if consumed += len(frame); consumed >= watchWindow/2 {
				ws.out.send(frameCredit, id, func(w *codec.Writer) { w.Len(consumed) })
				consumed = 0
			}
		}
	}
}

func (ws *watchStream) await(ctx context.Context, q *frameQueue) (frames [][]byte, err error) {
	select {
	case <-q.wake:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-ws.life.Done():
		return nil, lostError{error: context.Cause(ws.life)}
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	frames, q.frames = q.frames, nil
	return frames, nil
}

// deliverFrame returns an error if the watch ends with this frame.
func deliverFrame(frame []byte, saw func(uint64), yield func(cell.Event) bool) error {
	r := &codec.Reader{B: frame}
	kind, _ := watchFrame(r.Byte()), r.Uint()
	if kind != frameEvent {
		return cmp.Or(fault.Read(r), codec.ErrMalformed)
	}
	seen := r.Uint()
	e := cell.Event{Kind: cell.EventKind(r.Byte())}
	if e.Read(r); r.Done() != nil || e.Kind < cell.EventPut || e.Kind > cell.EventReset {
		return codec.ErrMalformed
	}
	if saw(max(seen, e.Version)); !yield(e) {
		return errStopped
	}
	return nil
}
