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
	kindRaft        wire.Kind = iota + 1 // Between members.
	kindSnapshot                         // A stream between members.
	kindGossip                           // A gossipMessage, from a member.
	kindProbe                            // Empty, and answered by a probeReply.
	kindCommand                          // A registry.Command, answered by the roster.
	kindReaches                          // A member's id, answered by whether there is a connection to it.
	kindShutdown                         // The sender is closing; answered once no nest is being handed to it.
	kindDigest                           // A digest, from a member or a visitor to a member.
	kindOfferSecret                      // A secretOffer, from a holder of the secret.
	kindAwaitRoster                      // A roster's version, answered once that is in effect.

	// FirstUserKind is the least kind that goes to the attached handler.
	FirstUserKind wire.Kind = 32
)

const (
	// maxRequests bounds the requests being answered at once. Others are told
	// to try again.
	maxRequests = 256
	// maxRequestBytes is far above any honest request.
	maxRequestBytes = 32 << 10
)

// A dispatcher passes each message to the part that it is for, if its sender may
// say such a thing. It uses the parts that Cluster.run makes only once the gate is open.
type dispatcher struct {
	*Cluster
	inFlight chan struct{} // One token for each request being answered.
}

// mayUse reports whether the peer may talk to the attached handler.
func (d dispatcher) mayUse(h wire.Hello) bool {
	return d.gate.open.Load() && (h.Cluster != 0 || isThin(h))
}

func (d dispatcher) Message(conn *wire.Conn, kind wire.Kind, id uint64, body []byte) {
	h, open := conn.Peer(), d.gate.open.Load()
	from, member := ident.Node(h.Node), isMember(h) && open
	switch {
	case kind >= FirstUserKind && d.mayUse(h):
		d.handler.Message(conn, kind, id, body)
	case kind == kindRaft && member && !d.self.visitor:
		d.Host().Receive(from, body)
	case kind == kindGossip && member:
		d.gossiper.receive(conn, body)
	case kind == kindDigest && open && h.Cluster != 0 && !isThin(h) && !d.self.visitor:
		d.gossiper.receiveDigest(conn, body)
	case id == 0 || len(body) > maxRequestBytes || isThin(h):
		_ = conn.Close()
	case kind == kindProbe:
		reply := d.probeReply(from)
		reply.Roster = d.warden.rosterFor(conn, reply.Roster)
		answer(conn, id, reply, nil)
	case !conn.Trusted() || !conn.Authorized():
		_ = conn.Close()
	case kind == kindOfferSecret && open && h.Cluster != 0:
		var offer secretOffer
		err := decode(body, &offer)
		if err == nil {
			err = d.takeOffer(offer)
		}
		answer(conn, id, true, err)
	case kind == kindAwaitRoster && open:
		var version uint64
		err := decode(body, &version)
		d.spawn(conn, id, func() {
			d.awaitRoster(conn.Context(), version)
			answer(conn, id, true, err)
		})
	case kind == kindReaches && member:
		var n ident.Node
		err := decode(body, &n)
		answer(conn, id, d.Conn(n) != nil, err)
	case kind == kindShutdown && member:
		d.peers.noteClosing(conn)
		d.spawn(conn, id, func() {
			if d.enforcer != nil {
				d.enforcer.AwaitHandovers(conn.Context(), from)
			}
			answer(conn, id, true, nil)
		})
	case kind == kindCommand && open && !d.self.visitor:
		d.spawn(conn, id, func() {
			roster, err := d.registrar.serve(h, body)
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
	case kind == kindSnapshot && isMember(h) && d.gate.open.Load() && !d.self.visitor:
		d.Host().ServeStream(ident.Node(h.Node), s)
	}
}

func (d dispatcher) Closed(conn *wire.Conn) {
	if d.gate.open.Load() {
		d.peers.disconnected(conn)
		d.handler.Closed(conn)
	}
}

// accepted adds an incoming connection to the mesh, unless it is a probe or a thin client's.
func (d dispatcher) accepted(conn *wire.Conn) {
	h := conn.Peer()
	if old := d.peers.conn(ident.Node(h.Node)); old != nil && !conn.Trusted() && old.Key() != conn.Key() {
		_ = conn.Close() // A token must not take the place of another visitor.
	} else if extra, ok := readExtra(h); ok && !isThin(h) && !extra.Probe {
		d.peers.mesh.Adopt(conn)
	}
}

func (d dispatcher) connected(node uint64, _ *wire.Conn) {
	d.peers.connected(ident.Node(node))
	d.wakeGossip.wake()
}

func (d dispatcher) dialFailed(node uint64, err error) {
	if rejection := d.self.rejection(err); rejection != nil {
		d.life.fail(rejection)
		return
	}
	d.peers.dialFailed(ident.Node(node), err)
	// A node that is starting leads nothing, just like one that is not there.
	code := refusalCode(err)
	if host := d.Host(); host != nil && (wire.IsRefused(err) || code == wire.CodeStarting || code == wire.CodeWrongNode) {
		host.PeerRefused(ident.Node(node))
	}
}

func (d dispatcher) probeReply(asker ident.Node) probeReply {
	open := d.gate.open.Load()
	rec := d.members.record()
	incarnations := d.members.incarnations()
	if !open {
		return probeReply{Member: d.members.ownEntry(), Pledge: rec.Pledge, Incarnations: incarnations}
	}
	reply := probeReply{Incarnations: incarnations, Settings: rec.Settings, Roster: rec.Roster, AllLed: d.observer.allLed()}
	if b := rec.Bootstrap; b != nil && b.Roster.Has(asker) {
		reply.Bootstrap = b
	}
	return reply
}

// spawn answers a request off the connection's reader.
func (d dispatcher) spawn(conn *wire.Conn, id uint64, serve func()) {
	select {
	case d.inFlight <- struct{}{}:
		d.life.tasks.Go(func() {
			defer func() { <-d.inFlight }()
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
type transport struct{ peers *peerSet }

func (t transport) Send(to ident.Node, body []byte, urgent bool) bool {
	conn := t.peers.conn(to)
	if conn == nil {
		return false
	}
	if urgent {
		return conn.SendUrgent(kindRaft, body) == nil
	}
	return conn.Send(kindRaft, body) == nil
}

func (t transport) OpenStream(ctx context.Context, to ident.Node) (io.ReadWriteCloser, error) {
	conn := t.peers.conn(to)
	if conn == nil {
		return nil, fmt.Errorf("no connection to node %v", to)
	}
	s, err := conn.OpenStream(ctx, kindSnapshot)
	if err != nil {
		return nil, err
	}
	return s, nil
}
