package node

import (
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// A handler takes each message from the network to the part that it is for.
type handler struct{ *Node }

func isNode(c *wire.Conn) bool {
	role := c.Peer().Role
	return role == wire.RoleMember || role == wire.RoleVisitor
}

func (h handler) Message(c *wire.Conn, kind wire.Kind, id uint64, body []byte) {
	if kind >= front.KindCall {
		h.front.Message(c, kind, id, body)
		return
	}
	from, r := msg.Remote{Conn: c, Buffers: h.Buffers}, codec.Reader{B: body}
	switch {
	case !isNode(c) || (id != 0) != (kind == msg.KindRequest):
		r.Fail()
	case kind == msg.KindRequest:
		q := new(msg.Request)
		if q.Read(&r); r.Done() == nil {
			if c.Peer().Role == wire.RoleVisitor {
				h.Counters.Visitors.Add(uint64(q.UserKeys()))
			}
			reply := func(reply msg.Reply) {
				w := h.Buffers.Get()
				reply.Write(w)
				c.Reply(id, w.B)
				h.Buffers.Put(w)
			}
			if c.Trusted() {
				h.logVisitorsDeletion(c, q.Ranges)
				h.serve(from, q, reply)
			} else {
				h.serveToken(c, from, q, reply)
			}
		}
	case kind == msg.KindNotice:
		var notice lease.Notice
		if notice.Read(&r); !c.Trusted() && notice.Kind < lease.Confirm {
			r.Fail() // A token cannot speak as a keeper.
		} else if r.Done() == nil {
			h.notify(from, notice)
		}
	case kind == msg.KindSignal:
		var s msg.Signal
		if s.Read(&r); !c.Trusted() && s.Kind != msg.Unsubscribe {
			r.Fail()
		} else if r.Done() == nil {
			h.signal(from, s)
		}
	default:
		r.Fail()
	}
	if err := r.Err(); err != nil {
		h.Options.Cluster.Logger.Warn("closing a connection", "peer", c.RemoteAddr(), "cause", err)
		_ = c.Close()
	}
}

func (h handler) Stream(c *wire.Conn, kind wire.Kind, s *wire.Stream) { h.front.Stream(c, kind, s) }

// Closed ends the peer's subscriptions and waits. Its leases stand until they are waited
// out: a broken connection does not stop it from reading its copies.
func (h handler) Closed(c *wire.Conn) {
	h.front.Closed(c)
	if !isNode(c) {
		return
	}
	for _, id := range h.Cluster.Nests().Open {
		h.signal(msg.Remote{Conn: c, Buffers: h.Buffers}, msg.Signal{Kind: msg.Unsubscribe, Nest: id})
		if nest := h.Nest(id); nest != nil {
			nest.Disconnected(msg.Remote{Conn: c, Buffers: h.Buffers})
		}
	}
}

func (n *Node) serve(from msg.Peer, q *msg.Request, reply func(msg.Reply)) {
	if q.Verb == msg.Transact || q.Verb == msg.Offer {
		if !n.closing.Load() {
			n.coordinator.Serve(q, reply)
			return
		}
	} else if nest := n.Nest(q.Nest); nest != nil {
		nest.Serve(from, q, reply)
		return
	}
	reply(msg.Reply{Outcome: msg.NotKeeper})
}

func (n *Node) notify(from msg.Peer, notice lease.Notice) {
	if notice.Kind < lease.Confirm {
		n.Holder.Notify(from, notice)
	} else if nest := n.Nest(notice.Nest); nest != nil {
		nest.Notify(from, notice)
	}
}

func (n *Node) signal(from msg.Peer, s msg.Signal) {
	if s.Kind == msg.Unsubscribe {
		if nest := n.Nest(s.Nest); nest != nil {
			nest.Unsubscribe(from, s.ID)
		}
	} else if !n.watches.Deliver(s) && s.Kind != msg.Ended {
		from.Signal(msg.Signal{Kind: msg.Unsubscribe, Nest: s.Nest, ID: s.ID})
	}
}

// self is the msg.Peer by which a node calls its own keepers.
type self struct{ node *Node }

func (s self) Node() ident.Node { return s.node.Cluster.Self() }

func (s self) Congested() bool { return false }

// Notify is never called: a keeper grants itself no copies.
func (s self) Notify(lease.Notice) {}

func (s self) Signal(signal msg.Signal) { s.node.watches.Deliver(signal) }
