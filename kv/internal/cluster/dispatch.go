package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

// The kinds of message that this package keeps for itself. All but Raft's are
// rare, and carry JSON.
const (
	kindRaft     wire.Kind = iota + 1 // Between members.
	kindSnapshot                      // A stream between members.
	kindGossip                        // news, from a member.
	kindProbe                         // Nothing, answered by a standing.
	kindCommand                       // A registry.Command, answered by the roster.
	kindHears                         // A member's id, answered by whether it is connected.
	kindFarewell                      // The sender is closing; answered once nothing is being handed to it.

	// FirstUserKind is the least kind that goes to the attached handler.
	FirstUserKind wire.Kind = 32
)

const (
	// maxRequests bounds the requests being answered at once. Others are told
	// to try again.
	maxRequests = 256
	// maxRequestBytes is far above any honest request.
	maxRequestBytes = 16 << 10
)

// A dispatcher sends each message to whoever it is for, if its sender may say
// such a thing.
type dispatcher struct{ *Cluster }

// mayUse reports whether the peer may talk to the attached handler.
func (d dispatcher) mayUse(h wire.Hello) bool {
	return d.running.Load() && (h.Cluster != 0 || isThin(h))
}

func (d dispatcher) Message(conn *wire.Conn, kind wire.Kind, id uint64, body []byte) {
	h := conn.Peer()
	fellow := isFellow(h) && d.running.Load()
	switch {
	case kind >= FirstUserKind && d.mayUse(h):
		d.handler.Message(conn, kind, id, body)
	case kind == kindRaft && fellow && !d.opts.Visitor:
		d.Host().Receive(ident.Node(h.Node), body)
	case kind == kindGossip && fellow:
		d.hear(conn, body)
	case id == 0 || len(body) > maxRequestBytes || isThin(h):
		_ = conn.Close()
	case kind == kindProbe:
		answer(conn, id, d.standing(ident.Node(h.Node)), nil)
	case kind == kindHears && fellow:
		var n ident.Node
		err := decode(body, &n)
		answer(conn, id, d.Conn(n) != nil, err)
	case kind == kindFarewell && fellow:
		d.hearFarewell(conn, id)
	case kind == kindCommand && d.running.Load() && !d.opts.Visitor:
		d.spawn(conn, id, func() {
			roster, err := d.serveCommand(conn, body)
			answer(conn, id, roster, err)
		})
	default:
		_ = conn.Close()
	}
}

func (d dispatcher) Stream(conn *wire.Conn, kind wire.Kind, s *wire.Stream) {
	switch h := conn.Peer(); {
	case kind >= FirstUserKind && d.mayUse(h):
		d.handler.Stream(conn, kind, s)
	case kind == kindSnapshot && isFellow(h) && d.running.Load() && !d.opts.Visitor:
		d.Host().ServeStream(ident.Node(h.Node), s)
	}
}

func (d dispatcher) Closed(conn *wire.Conn) {
	if d.running.Load() {
		d.peerDown(conn)
		d.handler.Closed(conn)
	}
}

// spawn answers a request off the connection's reader.
func (c *Cluster) spawn(conn *wire.Conn, id uint64, serve func()) {
	select {
	case c.requests <- struct{}{}:
		c.tasks.Go(func() {
			defer func() { <-c.requests }()
			serve()
		})
	default:
		answer(conn, id, false, fmt.Errorf("%w: too many requests", fault.ErrUnavailable))
	}
}

// answer replies with err, or if that is nil with value.
func answer[T any](conn *wire.Conn, id uint64, value T, err error) {
	var w codec.Writer
	fault.Write(&w, err)
	conn.Reply(id, append(w.B, encode(value)...))
}

// call asks and reads the answer. Any failure to get one is fault.ErrUnavailable.
func call[T any](ctx context.Context, conn *wire.Conn, kind wire.Kind, body []byte) (value T, err error) {
	reply, err := conn.Call(ctx, kind, body)
	if err != nil {
		return value, fault.Unavailable(err)
	}
	r := codec.Reader{B: reply}
	if err := fault.Read(&r); err != nil {
		return value, err
	}
	err = decode(r.B, &value)
	return value, err
}

func decode[T any](data []byte, into *T) error {
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%w: %w", codec.ErrMalformed, err)
	}
	return nil
}

// A transport carries the replica host's traffic over the mesh.
type transport struct{ *Cluster }

func (t transport) Send(to ident.Node, body []byte, urgent bool) bool {
	conn := t.Conn(to)
	if conn == nil {
		return false
	}
	if urgent {
		return conn.SendUrgent(kindRaft, body) == nil
	}
	return conn.Send(kindRaft, body) == nil
}

func (t transport) OpenStream(ctx context.Context, to ident.Node) (io.ReadWriteCloser, error) {
	conn := t.Conn(to)
	if conn == nil {
		return nil, fmt.Errorf("no connection to node %v", to)
	}
	s, err := conn.OpenStream(ctx, kindSnapshot)
	if err != nil {
		return nil, err
	}
	return s, nil
}
