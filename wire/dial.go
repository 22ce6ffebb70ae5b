package wire

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// reconnectEvery is how soon another attempt to connect starts beside an unanswered one.
// The kernel's own retries back off for seconds, long after a partition has healed.
const reconnectEvery = 500 * time.Millisecond

// Dial connects to the listener at addr. The context bounds only the dial: the
// connection lives until it is closed or lost. A peer that turns us away gives
// a *Refusal, which matches ErrDenied if credentials are the cause.
func Dial(ctx context.Context, addr string, o Options) (*Conn, error) {
	c, err := dial(ctx, addr, o.withDefaults())
	if err != nil {
		return nil, err
	}
	go c.run()
	return c, nil
}

// dial returns a connection that the caller must run.
func dial(ctx context.Context, addr string, o Options) (*Conn, error) {
	raw, err := connect(ctx, addr, o)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	h := newHandshake(raw, o, true)
	if err := h.within(ctx, h.asDialler); err != nil {
		raw.Close()
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	return newConn(h), nil
}

// connect returns the outcome of whichever attempt ends first.
func connect(ctx context.Context, addr string, o Options) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, o.limits.handshake)
	defer cancel()
	var (
		attempts sync.WaitGroup
		first    sync.Once
	)
	again := time.NewTicker(reconnectEvery)
	defer again.Stop()
	for ctx.Err() == nil {
		attempts.Go(func() {
			c, cause := o.DialContext(ctx, "tcp", addr)
			won := false
			first.Do(func() { conn, err, won = c, cause, true })
			cancel()
			if !won && cause == nil {
				c.Close()
			}
		})
		select {
		case <-again.C:
		case <-ctx.Done():
		}
	}
	attempts.Wait()
	first.Do(func() { err = ctx.Err() })
	return conn, err
}
