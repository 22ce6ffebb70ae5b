// Package redis serves a [kv.DB] over the Redis protocol, RESP2 and RESP3, so
// that programs in any language can use the client that they already have.
//
//	l, err := net.Listen("tcp", "127.0.0.1:6379")
//	if err != nil {
//		return err
//	}
//	return redis.Serve(ctx, db, l, redis.Options{})
//
// It has the commands for strings, counters, expiry, transactions and scripts.
// Any node answers for any key, and commands with several keys are atomic over all of
// them. Database 0 has the keys of the [kv.DB], except those that begin with
// __redis_db__/, where databases 1 to 15 are stored. docs/redis.md lists the
// commands and what differs from Redis.
package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	memory "github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/guard"
	"github.com/pogokv/pogokv/wire/fdlimit"
)

// Options says how the port is protected. The zero value serves on loopback.
type Options struct {
	// TLS has the port's certificate. Nil means plain TCP.
	TLS *tls.Config
	// Insecure allows a port beyond loopback without a secured cluster and TLS.
	// A secured cluster still asks for a token.
	Insecure bool
	// Logger is told of connections that are turned away, and of flushes. Nil discards it.
	Logger *slog.Logger
}

// Check returns the error with which [Serve] would refuse a listener at addr.
// It matches [kv.ErrInvalid], and says what to do.
func (o Options) Check(db *kv.DB, addr net.Addr) error {
	if c := o.TLS; c != nil && len(c.Certificates) == 0 && c.GetCertificate == nil && c.GetConfigForClient == nil {
		return fmt.Errorf("%w: the TLS configuration of the Redis port has no certificate", kv.ErrInvalid)
	}
	return guard.Check(addr, db.Secured(), o.TLS != nil, o.Insecure)
}

// Serve answers Redis clients on l. If db is secured, they must give a token as
// their password.
//
// It returns nil when ctx ends, and otherwise why db or l has stopped. Either
// way it has closed l, given commands in flight a second to finish, and ended
// every connection.
func Serve(ctx context.Context, db *kv.DB, l net.Listener, o Options) error {
	return serve(ctx, db, l, o, defaultLimits(memory.Of(db).Limit))
}

type server struct {
	db       *kv.DB
	tls      *tls.Config
	log      *slog.Logger
	limits   limits
	commands map[string]*command
	cursors  cursors
	sampler  sampler
	scripts  *scriptCache
	started  time.Time

	readAhead *memory.Pool // Of all clients.

	inputCtx context.Context // Ends when the server stops reading from clients.
	dbCtx    context.Context // For calls to db. Ends stopGrace after inputCtx.

	mu      sync.Mutex
	sockets map[int64]net.Conn // By client id.
	lastID  int64
}

func serve(ctx context.Context, db *kv.DB, l net.Listener, o Options, lim limits) error {
	if err := o.Check(db, l.Addr()); err != nil {
		_ = l.Close()
		return err
	}
	inputCtx, stopInput := context.WithCancel(ctx)
	defer stopInput()
	dbCtx, cancelCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelCalls()
	s := &server{
		db: db, tls: o.TLS, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), limits: lim,
		commands: newCommands(), cursors: cursors{limit: lim.cursorBytes}, scripts: newScriptCache(lim.scriptBytes, memory.Of(db).Limit.Scripts()), started: time.Now(),
		inputCtx: inputCtx, dbCtx: dbCtx, sockets: map[int64]net.Conn{}, readAhead: memory.NewPool(memory.Of(db).Limit.ReadAhead()),
	}

	accepted, finished := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(finished)
		var clients sync.WaitGroup
		accepted <- s.accept(l, &clients)
		clients.Wait()
	}()
	var err error
	select {
	case <-ctx.Done():
	case <-db.Done():
		err = db.Err()
	case err = <-accepted:
	}
	stopInput()
	_ = l.Close()

	// Clients send a command again when its connection breaks, so sockets are closed
	// last. Commands in flight first get time to finish. Then their calls to the DB
	// are cancelled, and they get time to reply that the outcome is unknown.
	s.eachSocket(func(c net.Conn) { _ = c.SetReadDeadline(pastDeadline()) })
	for _, force := range []func(){cancelCalls, func() { s.eachSocket(func(c net.Conn) { _ = c.Close() }) }} {
		select {
		case <-finished:
		case <-time.After(stopGrace):
			force()
		}
	}
	<-finished
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *server) accept(l net.Listener, clients *sync.WaitGroup) error {
	// Clients that were turned away may hold reserved file descriptors, so they get only a share of those.
	lingering := make(chan struct{}, max(min(64, fdlimit.Reserve()/8), 1))
	for {
		socket, err := l.Accept()
		if temporary := (interface{ Temporary() bool })(nil); errors.As(err, &temporary) && temporary.Temporary() {
			// Such as too many open files.
			s.log.Warn("cannot accept a Redis client", "error", err)
			select {
			case <-time.After(acceptPause):
				continue
			case <-s.inputCtx.Done():
			}
		}
		if err != nil {
			return fmt.Errorf("the Redis port cannot accept connections: %w", err)
		}
		id, ok := s.admit(socket)
		if !ok {
			s.turnAway(socket)
			select {
			case lingering <- struct{}{}:
				clients.Go(func() {
					linger(socket, s.limits.lingerTime)
					_ = socket.Close()
					<-lingering
				})
			default:
				_ = socket.Close()
			}
			continue
		}
		clients.Go(func() {
			defer s.dismiss(id)
			newConn(s, id, socket).serve()
		})
	}
}

func (s *server) admit(socket net.Conn) (id int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sockets) >= s.limits.clients || fdlimit.InReserve(socket) {
		return 0, false
	}
	s.lastID++
	s.sockets[s.lastID] = socket
	return s.lastID, true
}

func (s *server) dismiss(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sockets, id)
}

// turnAway tells a client that there is no room. It makes no handshake, so one that uses TLS learns no reason.
func (s *server) turnAway(socket net.Conn) {
	s.log.Warn("turned a Redis client away", "client", socket.RemoteAddr(), "limit", s.limits.clients, "near_open_files_limit", fdlimit.InReserve(socket))
	if s.tls == nil {
		_ = socket.SetDeadline(time.Now().Add(acceptPause))
		_, _ = socket.Write([]byte("-ERR max number of clients reached\r\n"))
	}
}

func (s *server) eachSocket(do func(net.Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.sockets {
		do(socket)
	}
}

func (s *server) clients() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}
