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
	if o.Identity != nil && o.Identity.grants == nil {
		return denied("a token cannot listen as a node: that needs the cluster's secret")
	}
	o.Crowd = nil // A reader that waits for one client would hold up the replies to all.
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
			g := s.enter(raw)
			conns.Go(func() { s.serve(ctx, g) })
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

	mu       sync.Mutex
	lobby    []*guest // Connections not yet admitted, oldest first.
	seated   int
	warnings int // Logged since warnedAt.
	warnedAt time.Time
}

// A guest is an accepted connection. The server's lock guards its flags.
type guest struct {
	conn    net.Conn
	spoke   bool // It sent a good preamble.
	seated  bool // It counts towards the limit on connections.
	evicted bool
	// reserved says that it holds a file descriptor that is kept from clients.
	reserved bool
}

// enter puts a connection in the lobby. A full lobby loses its oldest guest,
// a silent one if there is any, so idle strangers never keep a peer out.
func (s *server) enter(c net.Conn) *guest {
	g := &guest{conn: c, reserved: fdlimit.InReserve(c)}
	s.mu.Lock()
	defer s.mu.Unlock()
	rivals, limit := s.lobby, s.opts.limits.handshakes
	if g.reserved && len(rivals) < limit {
		// Only the handshake shows who is a member, so it may use part of the reserve.
		rivals = slices.DeleteFunc(slices.Clone(rivals), func(other *guest) bool { return !other.reserved })
		limit = max(fdlimit.Reserve()/4, 1)
	}
	if len(rivals) >= limit {
		// The newer half may only be silent because it has had no time to speak.
		older := rivals[:len(rivals)/2]
		oldest := rivals[max(0, slices.IndexFunc(older, func(g *guest) bool { return !g.spoke }))]
		oldest.evicted = true
		oldest.conn.Close()
		s.lobby = slices.DeleteFunc(s.lobby, func(other *guest) bool { return other == oldest })
	}
	s.lobby = append(s.lobby, g)
	return g
}

// seat counts an authenticated guest. Thin clients cannot take the last seats.
func (s *server) seat(g *guest, role Role) error {
	if g.reserved && role != RoleMember {
		return refusef(CodeBusy, "the node is near its limit of open files: share connections, use another node, or raise the limit")
	}
	limit := s.opts.limits.conns
	if !role.thin() {
		limit += limit / 4
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seated >= limit {
		return refusef(CodeBusy, "the node has reached its limit of %d connections: share connections or use another node", limit)
	}
	s.seated++
	g.seated = true
	return nil
}

func (s *server) leaveLobby(g *guest) (evicted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lobby = slices.DeleteFunc(s.lobby, func(other *guest) bool { return other == g })
	return g.evicted
}

func (s *server) release(g *guest) {
	g.conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.seated {
		s.seated--
	}
}

func (s *server) serve(ctx context.Context, g *guest) {
	defer s.release(g)
	h, err := s.greet(ctx, g)
	if s.leaveLobby(g) && (err == nil || errors.Is(err, net.ErrClosed)) {
		err = errors.New("too many connections are waiting to authenticate")
	}
	if err != nil {
		// A health check connects and hangs up, which is not worth a warning.
		probe := !h.socket.checked && errors.Is(err, io.EOF)
		// Nor is a peer that came too early.
		r, refused := errors.AsType[*Refusal](err)
		if early := refused && r.Code == CodeStarting; !probe && !early && ctx.Err() == nil {
			s.warn("connection turned away", g.conn.RemoteAddr(), err)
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

func (s *server) greet(ctx context.Context, g *guest) (*handshake, error) {
	o := s.opts
	o.Admit = func(peer Hello) error {
		if err := s.seat(g, peer.Role); err != nil {
			return err
		}
		return s.opts.Admit(peer)
	}
	h := newHandshake(g.conn, o, false)
	return h, h.within(ctx, func() error {
		err := h.socket.checkPreamble()
		if err == nil {
			s.mu.Lock()
			g.spoke = true
			s.mu.Unlock()
			err = h.answer()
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
