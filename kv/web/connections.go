package web

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/pogokv/pogokv/wire/fdlimit"
)

// maxSurplus returns how many connections past the limit are kept for one request
// each. They may hold reserved file descriptors, so they get only a share of those.
func maxSurplus() int { return max(min(64, fdlimit.Reserve()/8), 1) }

// connections counts a server's open connections, and marks those past its limit.
type connections struct {
	limit   int
	running sync.WaitGroup

	mu       sync.Mutex
	admitted map[net.Conn]struct{}
	surplus  []net.Conn // Oldest first.
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, admitted: map[net.Conn]struct{}{}}
}

// surplusKey is the context key of the error for a connection that came past the limit.
type surplusKey struct{}

// admit is the server's ConnContext.
func (c *connections) admit(ctx context.Context, conn net.Conn) context.Context {
	c.running.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	var refusal error
	switch {
	case len(c.admitted) >= c.limit:
		refusal = unavailable("this port already has its limit of %d connections; reuse connections, or try again", c.limit)
	case fdlimit.InReserve(conn):
		refusal = unavailable("this node is near its limit of open files; reuse connections, or raise the limit")
	default:
		c.admitted[conn] = struct{}{}
		return ctx
	}
	// The oldest makes room, so that idle connections never keep a probe out.
	if len(c.surplus) >= maxSurplus() {
		_ = c.surplus[0].Close()
		c.surplus = slices.Delete(c.surplus, 0, 1)
	}
	c.surplus = append(c.surplus, conn)
	return context.WithValue(ctx, surplusKey{}, refusal)
}

// track is the server's ConnState.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed {
		return
	}
	defer c.running.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.admitted, conn)
	c.surplus = slices.DeleteFunc(c.surplus, func(other net.Conn) bool { return other == conn })
}

// checkConnectionLimit returns an error if the request's connection came past the
// limit, and has that connection closed after the response.
func checkConnectionLimit(w http.ResponseWriter, r *http.Request) error {
	err, surplus := r.Context().Value(surplusKey{}).(error)
	if surplus {
		w.Header().Set("Connection", "close")
	}
	return err
}
