package web

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

// spareConnections is how many connections past the limit are kept for long
// enough to be told so. Any more are closed unanswered.
const spareConnections = 64

// connections counts a server's open connections, and marks those past its limit.
type connections struct {
	limit   int64
	open    atomic.Int64
	running sync.WaitGroup
}

// surplusKey marks the context of a connection that came past the limit.
type surplusKey struct{}

// admit is the server's ConnContext.
func (c *connections) admit(ctx context.Context, conn net.Conn) context.Context {
	c.running.Add(1)
	open := c.open.Add(1)
	if open > c.limit+spareConnections {
		_ = conn.Close()
	}
	if open > c.limit {
		return context.WithValue(ctx, surplusKey{}, c.limit)
	}
	return ctx
}

// track is the server's ConnState.
func (c *connections) track(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		c.open.Add(-1)
		c.running.Done()
	}
}

// checkRoom refuses a request whose connection came past the limit.
func checkRoom(w http.ResponseWriter, r *http.Request) error {
	limit, surplus := r.Context().Value(surplusKey{}).(int64)
	if !surplus {
		return nil
	}
	w.Header().Set("Connection", "close")
	return unavailable("this port already has its limit of %d connections; reuse connections, or try again", limit)
}
