package front

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/base/workers"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

const (
	// maxCalls bounds the calls that have a worker, as Limit.Calls does their bytes. Past
	// either, clients are told to try again.
	maxCalls = 8192
	// maxWaiting bounds those of the calls that wait for a lock or a turn. They must leave
	// workers for the calls that they wait for, and for the renewals of locks.
	maxWaiting = maxCalls / 2
	// scanBytes is what a scan counts for, since it may bring back a large page.
	scanBytes = 1 << 20
)

// A Server is the wire.Handler that serves thin clients from a Node.
type Server struct {
	node    Node
	pass    func(token wire.Key) *rights.Pass
	memory  *budget.Pools
	workers *workers.Pool
	buffers msg.Buffers
	calls   sync.Pool    // Of *serverCall.
	bytes   atomic.Int64 // Of the calls that have a worker.
	waiting atomic.Int64 // Calls that wait for a lock or a turn.
	streams atomic.Int64 // Those that are being served.
	direct  atomic.Uint64
	closing atomic.Bool
	clients sync.Map // From each *wire.Conn that has made a call to the Node that serves it.
}

// NewServer returns a server of s. pass gives the rights of a client that has shown a token.
func NewServer(s Node, memory *budget.Pools, pass func(token wire.Key) *rights.Pass) *Server {
	return &Server{node: s, pass: pass, memory: memory, workers: workers.New(maxCalls)}
}

// nodeFor returns the node as the peer may use it.
func (s *Server) nodeFor(c *wire.Conn) Node {
	if c.Trusted() {
		return s.node
	}
	return Guard(s.node, s.pass(c.Key()))
}

var errWildClock = fmt.Errorf("%w: the client's clock is more than a century ahead of the node's", fault.ErrInvalid)

// Message implements wire.Handler.
func (s *Server) Message(c *wire.Conn, kind wire.Kind, id uint64, body []byte) {
	node, known := s.clients.Load(c)
	if !known {
		node = s.nodeFor(c)
		s.clients.Store(c, node)
	}
	switch {
	case kind == kindKeeps && id != 0 && len(body) == 0:
		s.replyKeeps(c, id)
	case kind == kindReadOnly && id == 0 && len(body) == 0:
		s.node.CountReadOnly()
	case kind == kindRelease && id == 0:
		s.release(c, body)
	case (kind == KindCall || kind == kindDirectCall) && id != 0:
		s.accept(s.newCall(c, node.(Node), id, kind == kindDirectCall, body))
	default:
		_ = c.Close()
	}
}

func (s *Server) accept(call *serverCall) {
	switch {
	case call.reader.Done() != nil:
		_ = call.conn.Close()
	case s.closing.Load() || !call.conn.Authorized():
		// The client dials again, and learns from the handshake whether it is still let in.
		call.reply(&response{admission: closing})
	default:
		if call.direct {
			s.direct.Add(1)
		}
		call.start()
	}
}

// Direct counts the calls that came here because this node is their keeper.
func (s *Server) Direct() uint64 { return s.direct.Load() }

func (s *Server) replyKeeps(c *wire.Conn, id uint64) {
	keeps := keptShare(s.node.Keeps())
	if s.closing.Load() {
		keeps = nil
		_ = c.Send(kindDraining, nil) // The client may have connected after Drain.
	}
	var w codec.Writer
	keeps.write(&w)
	c.Reply(id, w.B)
}

// Closed implements wire.Handler.
func (s *Server) Closed(c *wire.Conn) { s.clients.Delete(c) }

// Drain takes no more calls, and tells clients to make theirs elsewhere.
func (s *Server) Drain() {
	s.closing.Store(true)
	for c := range s.clients.Range {
		_ = c.(*wire.Conn).Send(kindDraining, nil) // If it is lost, the next call finds out.
	}
}

// Busy reports whether a client is still there, which after Drain means that it
// waits for an answer.
func (s *Server) Busy() bool {
	for range s.clients.Range {
		return true
	}
	return false
}

// Close waits for the calls under way, which end with the node.
func (s *Server) Close() { s.workers.Close() }
