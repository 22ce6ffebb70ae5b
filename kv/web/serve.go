// Package web serves a [kv.DB] over HTTP: its keys and values, its status,
// Prometheus metrics, and a live page that shows the ants at work.
//
//	l, err := net.Listen("tcp", "127.0.0.1:7480")
//	if err != nil {
//		return err
//	}
//	return web.Serve(ctx, db, l, web.Options{})
//
// A program with a server or a registry of its own uses [Handler] or [Collector].
//
// docs/http.md is the reference. The package uses only the public calls of kv.
package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/guard"
)

// Options says how the port is protected. The zero value suits loopback.
type Options struct {
	// TLS holds the port's certificate. Nil serves plain HTTP. To renew the
	// certificate while serving, set its GetCertificate.
	TLS *tls.Config
	// Insecure allows a port beyond loopback without a secret or a certificate,
	// and lets clients reach it by the names of a private network.
	Insecure bool
	// Logger is told of failed connections and requests. Nil discards it.
	Logger *slog.Logger
}

// Check reports whether [Serve] would agree to serve db at addr. Beyond
// loopback that takes a secured db and TLS, or else Insecure.
func (o Options) Check(db *kv.DB, addr net.Addr) error { return o.check(db.Secured(), addr) }

func (o Options) check(secured bool, addr net.Addr) error {
	if t := o.TLS; t != nil && len(t.Certificates) == 0 && t.GetCertificate == nil && t.GetConfigForClient == nil {
		return fmt.Errorf("%w: the TLS configuration of the HTTP port has no certificate", kv.ErrInvalid)
	}
	return guard.Check(addr, secured, o.TLS != nil, o.Insecure)
}

// limits bounds what clients can make the server hold.
type limits struct {
	connections int
	header      time.Duration // To finish the TLS handshake, and to send a request's header.
}

func defaultLimits() limits { return limits{connections: maxConnections, header: headerTimeout} }

const (
	maxConnections = 1024
	headerTimeout  = 10 * time.Second
	// maxHeaderBytes has room for the longest prefix, escaped, and a cursor.
	maxHeaderBytes = 32 << 10
	// transferTimeout is enough for the largest value at about 1 Mbit/s.
	transferTimeout = time.Minute
	idleTimeout     = time.Minute
	// discardTimeout is how long a refused request has to send the rest of its body.
	discardTimeout = 5 * time.Second
	// shutdownGrace is how long requests in flight may go on once Serve is ended.
	shutdownGrace = time.Second
)

// Serve answers HTTP requests on l until ctx ends, when it returns nil, or db
// stops, when it returns [kv.DB.Err]. By then it has closed l and every
// connection. It does not close db.
//
// Tokens are checked if db is [kv.DB.Secured]. Otherwise, and so for every thin
// client, the port must be on loopback or Insecure, and gives db's rights to all
// who can connect, other users of the machine included.
func Serve(ctx context.Context, db *kv.DB, l net.Listener, o Options) error {
	return serve(ctx, backendOf(db), l, o, defaultLimits())
}

func serve(ctx context.Context, node backend, l net.Listener, o Options, lim limits) error {
	if err := o.check(node.credentials.secured, l.Addr()); err != nil {
		_ = l.Close()
		return err
	}
	if o.TLS != nil {
		// HTTP/2 is left out, so that the limit on connections bounds the requests too.
		config := o.TLS.Clone()
		config.NextProtos = []string{"http/1.1"}
		l = tls.NewListener(l, config)
	}
	requests, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelRequests()
	h, conns := newHandler(node, o), newConnections(lim.connections)
	srv := &http.Server{
		Handler:                      h,
		DisableGeneralOptionsHandler: true,
		Protocols:                    new(http.Protocols),
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            lim.header,
		ReadTimeout:                  transferTimeout,
		WriteTimeout:                 2*transferTimeout + maxCallTimeout,
		IdleTimeout:                  idleTimeout,
		BaseContext:                  func(net.Listener) context.Context { return requests },
		ConnContext:                  conns.admit,
		ConnState:                    conns.track,
		ErrorLog:                     slog.NewLogLogger(h.log.Handler(), slog.LevelWarn),
	}
	srv.Protocols.SetHTTP1(true)

	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		stop(fmt.Errorf("cannot accept HTTP connections on %s: %w", l.Addr(), srv.Serve(l)))
	}()
	err := h.attachAndWait(serving, node.opened)
	if ctx.Err() != nil {
		err = nil
	}

	grace, cancel := context.WithTimeout(requests, shutdownGrace)
	defer cancel()
	_ = srv.Shutdown(grace) // Close ends whatever is left.
	cancelRequests()
	_ = srv.Close()
	<-accepting
	conns.running.Wait()
	return err
}
