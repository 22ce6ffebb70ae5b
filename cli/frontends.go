package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis"
	"github.com/pogokv/pogokv/kv/web"
)

// redisStartupWait is how long Redis clients are kept waiting for the node to open.
// It is within their usual timeouts, after which they would send a command again.
const redisStartupWait = 2 * time.Second

// A frontEnd speaks another protocol for the node. It runs from before the node opens.
type frontEnd struct {
	name     string // Of its flag.
	check    func(*kv.DB, net.Addr) error
	serve    func(ctx context.Context, opened <-chan *kv.DB, l net.Listener) error
	opened   chan *kv.DB // Unbuffered, so that the front end has the node before "ready" is printed.
	listener net.Listener
}

// frontEnds returns those that were asked for, not yet listening.
func (c *call) frontEnds(config kv.Config) ([]*frontEnd, error) {
	var secure *tls.Config
	if cert, key := c.flags.String("tls-cert"), c.flags.String("tls-key"); (cert == "") != (key == "") {
		return nil, usage("--tls-cert and --tls-key go together")
	} else if cert != "" {
		var err error
		if secure, err = newTLSConfig(cert, key, config.Logger); err != nil {
			return nil, badInput(fmt.Errorf("--tls-cert and --tls-key: %w", err))
		}
	}
	var ends []*frontEnd
	if c.flags.String("redis") != "" {
		o := redis.Options{TLS: secure, Insecure: config.Insecure, Logger: config.Logger}
		ends = append(ends, &frontEnd{name: "redis", check: o.Check, serve: func(ctx context.Context, opened <-chan *kv.DB, l net.Listener) error {
			return serveRedis(ctx, opened, l.(*net.TCPListener), o)
		}})
	}
	if c.flags.String("http") != "" {
		o := web.Options{TLS: secure, Insecure: config.Insecure, Logger: config.Logger}
		ends = append(ends, &frontEnd{name: "http", check: o.Check, serve: func(ctx context.Context, opened <-chan *kv.DB, l net.Listener) error {
			return web.ServeWhileOpening(ctx, config, opened, l, o)
		}})
	}
	if secure != nil && len(ends) == 0 {
		return nil, usage("a certificate is for --redis and --http; the cluster's own port is secured by --secret-file")
	}
	return ends, nil
}

// failure says which front end err stopped, and what to do if its port is unprotected.
func (end *frontEnd) failure(err error) error {
	if errors.Is(err, kv.ErrDenied) {
		return err // The secret is at fault, not the port.
	}
	err = fmt.Errorf("--%s: %w", end.name, err)
	if errors.Is(err, kv.ErrInvalid) {
		return &exitError{err, exitUsage, "Give --secret-file, --tls-cert and --tls-key, or else --insecure."}
	}
	return err
}

// serveRedis serves the node once it is open, and turns clients away if that takes
// long. Left in the listener's queue, a write and each of the client's retries would
// all be applied when the node opens, long after the client has given up.
func serveRedis(ctx context.Context, opened <-chan *kv.DB, l *net.TCPListener, o redis.Options) error {
	const poll = 20 * time.Millisecond
	for wait := redisStartupWait; ; wait = poll {
		select {
		case db := <-opened:
			if err := l.SetDeadline(time.Time{}); err != nil {
				return err
			}
			return redis.Serve(ctx, db, l, o)
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
		if err := l.SetDeadline(time.Now().Add(poll)); err != nil {
			return err
		}
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			if o.TLS == nil {
				_, _ = io.WriteString(conn, "-LOADING the node is starting, or waiting for its cluster\r\n")
			}
			_ = conn.Close()
		}
	}
}
