package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// A handshake turns a socket into an authenticated, admitted connection.
type handshake struct {
	opts    Options
	socket  *socket
	rw      io.ReadWriter // The socket, or TLS over it.
	tls     *tls.Conn     // Nil without an Identity.
	dialled bool

	self, peer Hello
	trusted    bool
	rtt        time.Duration // An upper bound: it includes the peer's work.
}

func newHandshake(c net.Conn, o Options, dialled bool) *handshake {
	s := newSocket(c, o.Identity != nil)
	return &handshake{opts: o, socket: s, rw: s, dialled: dialled, trusted: true}
}

// within runs steps until ctx ends or time is up.
func (h *handshake) within(ctx context.Context, steps func() error) error {
	limit := h.opts.limits.handshake
	if err := h.socket.SetDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { h.socket.Close() })
	err := steps()
	switch {
	case !stop():
		return ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the peer did not finish the PogoKV handshake within %v: %w", limit, err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the peer hung up during the handshake: %w", err)
	case err != nil:
		return err
	}
	h.socket.admitted = true
	return h.socket.SetDeadline(time.Time{})
}

// asDialler runs the dialler's side.
func (h *handshake) asDialler() error {
	if id := h.opts.Identity; id != nil {
		if err := h.secureDialler(id.keys.Load()); err != nil {
			return err
		}
	}
	h.self = h.opts.Hello()
	start := time.Now()
	err := writeHello(h.rw, h.self)
	if err != nil {
		return err
	}
	if h.peer, err = readHello(h.rw); err != nil {
		return err
	}
	h.rtt = time.Since(start)
	if err := h.admitPeer(); err != nil {
		return refuse(h.rw, err)
	}
	return writeRecord(h.rw, recordConsent, nil)
}

// asListener runs the listener's side.
func (h *handshake) asListener() error {
	proven, err := h.authenticate()
	if err != nil {
		return err
	}
	if h.peer, err = readHello(h.rw); err != nil {
		return err
	}
	if h.trusted = !proven.thin(); !h.trusted {
		if h.peer.Role == RoleMember {
			return refuse(h.rw, denied("a token cannot join as a member: that needs the cluster's secret"))
		}
		if h.peer.Role.thin() {
			h.peer.Role = max(h.peer.Role, proven)
		}
	}
	h.self = h.opts.Hello()
	if err := h.admitPeer(); err != nil {
		return refuse(h.rw, err)
	}
	h.self = h.opts.Hello() // Admit may have changed who we are.
	start := time.Now()
	if err := writeHello(h.rw, h.self); err != nil {
		return err
	}
	_, err = readRecord(h.rw, recordConsent)
	h.rtt = time.Since(start)
	return err
}

// authenticate returns the highest role that the dialler may claim.
func (h *handshake) authenticate() (Role, error) {
	if id := h.opts.Identity; id != nil {
		return h.secureListener(id)
	}
	return RoleMember, nil
}

func (h *handshake) admitPeer() error {
	if err := checkSpeaks(h.socket.versions, h.opts.Version()); err != nil {
		return err
	}
	if ours, theirs := h.self.Cluster, h.peer.Cluster; ours != 0 && theirs != 0 && ours != theirs {
		if h.dialled {
			ours, theirs = theirs, ours
		}
		return refusef(CodeCluster, "the listener belongs to cluster %016x and the dialler to another cluster, %016x: check the address and the directory", ours, theirs)
	}
	return h.opts.Admit(h.peer)
}
