package web

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/budget"
)

// sendChunk is how much of a response is written between two looks at the client's speed.
const sendChunk = 64 << 10

// A transfer is a request's part of the node's memory. It moves the request's body or its
// response, and cuts off a client that is too slow at that while others need the memory.
type transfer struct {
	http.ResponseWriter
	body io.Reader
	hold *budget.Hold

	mu    sync.Mutex
	ended bool // The connection may be serving another request.
}

// beginTransfer returns an empty transfer. The caller must end it.
func beginTransfer(pool *budget.Pool, w http.ResponseWriter, r *request) *transfer {
	t := &transfer{ResponseWriter: w, body: http.MaxBytesReader(w, r.Body, kv.MaxValueBytes)}
	t.hold = pool.NewHold(t.evict)
	return t
}

func (t *transfer) evict() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		control, past := http.NewResponseController(t.ResponseWriter), time.Unix(1, 0)
		_, _ = control.SetReadDeadline(past), control.SetWriteDeadline(past)
	}
}

func (t *transfer) end() {
	t.hold.Set(0)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
}

func (t *transfer) Read(p []byte) (int, error) {
	t.hold.AwaitClient()
	n, err := t.body.Read(p)
	t.hold.ClientMoved(n)
	return n, err
}

// Write takes a whole response, which is all that the request still has in memory.
func (t *transfer) Write(response []byte) (written int, err error) {
	if len(response) > budget.Large {
		t.hold.Set(len(response))
	}
	for chunk := range slices.Chunk(response, sendChunk) {
		t.hold.AwaitClient()
		n, err := t.ResponseWriter.Write(chunk)
		t.hold.ClientMoved(n)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// readValue reads the body, whose length is negative if the client has not said. For a
// large one it first waits for room, for part of the time that ctx allows.
func (t *transfer) readValue(ctx context.Context, length int64) ([]byte, error) {
	if length >= 0 {
		if length > budget.Large {
			if err := t.hold.Resize(ctx, int(length)); err != nil {
				return nil, err
			}
		}
		value := make([]byte, length)
		_, err := io.ReadFull(t, value)
		return value, err
	}
	start, err := io.ReadAll(io.LimitReader(t, budget.Large+1))
	if err != nil || len(start) <= budget.Large {
		return start, err
	}
	if err := t.hold.Resize(ctx, kv.MaxValueBytes); err != nil {
		return nil, err
	}
	rest, err := io.ReadAll(t)
	t.hold.Set(len(start) + len(rest))
	return append(start, rest...), err
}
