package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/wire/fdlimit"
)

const (
	// acceptPause follows a failed accept, as when file descriptors run out.
	acceptPause = 50 * time.Millisecond
	// warningsPerSecond keeps strangers from flooding the log.
	warningsPerSecond = 10
)

// Serve answers connections on l until ctx ends, when it returns nil, or l is
// closed. Either way it closes l and its connections and waits for them.
//
// Unless it is nil, accepted is given each admitted connection before the
// Handler hears of it. It may send, but must not wait for the connection.
func Serve(ctx context.Context, l net.Listener, o Options, accepted func(*Conn)) error {
	defer l.Close()
	if o.Identity.IsToken() {
		return denied("a token cannot listen as a node: that needs the cluster's secret")
	}
	s := &server{opts: o.withDefaults(), accepted: accepted}
	var conns sync.WaitGroup
	defer conns.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conns.Go(func() {
		<-ctx.Done()
		l.Close()
	})
	for {
		raw, err := l.Accept()
		switch {
		case err == nil:
			in := s.beginHandshake(raw)
			conns.Go(func() { s.serve(ctx, in) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accept on %s: %w", l.Addr(), err)
		default:
			s.warn("cannot accept a connection", l.Addr(), err)
			time.Sleep(acceptPause)
		}
	}
}

type server struct {
	opts     Options
	accepted func(*Conn)

	mu          sync.Mutex
	handshaking []*inbound // Connections not yet admitted, oldest first.
	open        int        // Connections that count towards the limit.
	warnings    int        // Logged since warnedAt.
	warnedAt    time.Time
}

// An inbound is an accepted connection. The server's lock guards its flags.
type inbound struct {
	conn    net.Conn
	spoke   bool // It sent a good preamble.
	counted bool // It counts towards the limit on connections.
	evicted bool
	// reserved says that it holds a file descriptor that is kept from clients.
	reserved bool
}

// beginHandshake records a new connection. If too many are in their handshake, it closes
// the oldest, a silent one if there is any, so idle strangers never keep a peer out.
func (s *server) beginHandshake(c net.Conn) *inbound {
	in := &inbound{conn: c, reserved: fdlimit.InReserve(c)}
	s.mu.Lock()
	defer s.mu.Unlock()
	evictable, limit := s.handshaking, s.opts.limits.handshakes
	if in.reserved && len(evictable) < limit {
		// Only the handshake shows who is a member, so it may use part of the reserve.
		evictable = slices.DeleteFunc(slices.Clone(evictable), func(other *inbound) bool { return !other.reserved })
		limit = max(fdlimit.Reserve()/4, 1)
	}
	if len(evictable) >= limit {
		// The newer half may only be silent because it has had no time to speak.
		older := evictable[:len(evictable)/2]
		oldest := evictable[max(0, slices.IndexFunc(older, func(in *inbound) bool { return !in.spoke }))]
		oldest.evicted = true
		oldest.conn.Close()
		s.handshaking = slices.DeleteFunc(s.handshaking, func(other *inbound) bool { return other == oldest })
	}
	s.handshaking = append(s.handshaking, in)
	return in
}

// count counts an authenticated connection against the limit. Nodes have a higher limit
// than thin clients.
func (s *server) count(in *inbound, role Role) error {
	if in.reserved && role != RoleMember {
		return refusef(CodeBusy, "the node is near its limit of open files: share connections, use another node, or raise the limit")
	}
	limit := s.opts.limits.conns
	if !role.thin() {
		limit += limit / 4
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open >= limit {
		return refusef(CodeBusy, "the node has reached its limit of %d connections: share connections or use another node", limit)
	}
	s.open++
	in.counted = true
	return nil
}

func (s *server) endHandshake(in *inbound) (evicted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handshaking = slices.DeleteFunc(s.handshaking, func(other *inbound) bool { return other == in })
	return in.evicted
}

func (s *server) release(in *inbound) {
	in.conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if in.counted {
		s.open--
	}
}

func (s *server) serve(ctx context.Context, in *inbound) {
	defer s.release(in)
	h, err := s.shakeHands(ctx, in)
	if s.endHandshake(in) && (err == nil || errors.Is(err, net.ErrClosed)) {
		err = errors.New("too many connections are waiting to authenticate")
	}
	if err != nil {
		// A health check connects and hangs up, which is not worth a warning.
		probe := !h.socket.checked && errors.Is(err, io.EOF)
		// Nor is a peer that came too early.
		r, refused := errors.AsType[*Refusal](err)
		if early := refused && r.Code == CodeStarting; !probe && !early && ctx.Err() == nil {
			s.warn("connection turned away", in.conn.RemoteAddr(), err)
		}
		return
	}
	c := newConn(h)
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if s.accepted != nil {
		s.accepted(c)
	}
	c.run()
}

func (s *server) shakeHands(ctx context.Context, in *inbound) (*handshake, error) {
	o := s.opts
	o.Admit = func(peer Hello) error {
		if err := s.count(in, peer.Role); err != nil {
			return err
		}
		return s.opts.Admit(peer)
	}
	h := newHandshake(in.conn, o, false)
	return h, h.within(ctx, func() error {
		err := h.socket.checkPreamble()
		if err == nil {
			s.mu.Lock()
			in.spoke = true
			s.mu.Unlock()
			err = h.asListener()
		}
		if err != nil {
			h.socket.linger()
		}
		return err
	})
}

func (s *server) warn(message string, addr net.Addr, cause error) {
	s.mu.Lock()
	if now := time.Now(); now.Sub(s.warnedAt) >= time.Second {
		s.warnedAt, s.warnings = now, 0
	}
	s.warnings++
	quiet := s.warnings > warningsPerSecond
	s.mu.Unlock()
	if !quiet {
		s.opts.Logger.Warn(message, "addr", addr, "err", cause)
	}
}
