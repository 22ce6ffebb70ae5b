package front

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/workers"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// Past these, clients are told to come back. They count the calls that have a goroutine.
const (
	maxCalls     = 8192
	maxCallBytes = 64 << 20
	// maxBulky bounds the calls that may bring back many MiB each.
	maxBulky = 64
)

// A Server is the wire.Handler that puts a Service at the disposal of thin
// clients.
type Server struct {
	service Node
	pool    *workers.Pool
	buffers msg.Buffers
	jobs    sync.Pool // Of *job.
	bytes   atomic.Int64
	shyness shyness
	direct  atomic.Uint64
	closing atomic.Bool
	clients sync.Map // Of the *wire.Conn that have made a call.
}

// NewServer returns a server of s.
func NewServer(s Node) *Server { return &Server{service: s, pool: workers.New(maxCalls)} }

func rightsOf(c *wire.Conn) Rights {
	switch {
	case c.Peer().Role == wire.RoleReader:
		return MayRead
	case c.Trusted():
		return MayManage
	default:
		return MayWrite
	}
}

var errReadOnly = fmt.Errorf("%w: the token is read-only", fault.ErrDenied)

// Message implements wire.Handler.
func (s *Server) Message(c *wire.Conn, kind wire.Kind, id uint64, body []byte) {
	if _, known := s.clients.Load(c); !known {
		s.clients.Store(c, nil)
	}
	if kind == kindSurvey && id != 0 && len(body) == 0 {
		s.answerSurvey(c, id)
		return
	}
	j := s.newJob(c, id, kind == kindShortcut, body)
	q := &j.request
	if kind != KindCall && kind != kindShortcut || id == 0 || j.reader.Done() != nil {
		_ = c.Close()
		return
	}
	if s.closing.Load() {
		j.finish(&response{standing: closing})
		return
	}
	if j.shortcut {
		s.direct.Add(1)
	}
	if q.plainGet() {
		if found := s.service.Peek(q.keys[0]); found != nil {
			j.finish(&response{cells: append(j.found[:0], *found)})
			return
		}
	}
	j.take()
}

// Direct counts the calls that came here because this node is their keeper.
func (s *Server) Direct() uint64 { return s.direct.Load() }

func (s *Server) answerSurvey(c *wire.Conn, id uint64) {
	keeps := nestSet(s.service.Keeps())
	if s.closing.Load() {
		clear(keeps)
		_ = c.Send(kindGoodbye, nil) // It may have come since the last one.
	}
	var w codec.Writer
	keeps.write(&w)
	c.Reply(id, w.B)
}

func (s *Server) serve(ctx context.Context, q *request) (p response) {
	if q.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, q.timeout)
		defer cancel()
	}
	switch q.verb {
	case verbRead:
		p.cells, p.err = s.service.Read(ctx, q.keys, q.quorum)
	case verbWrite:
		p.results = s.service.Write(ctx, q.ops)
		untouched := len(p.results) > 0
		for i := range p.results {
			untouched = untouched && cameTooLate(p.results[i].Err)
			p.results[i].Err = forClient(p.results[i].Err)
		}
		if untouched {
			return response{standing: closing}
		}
	case verbCommit:
		p.results, p.err = s.service.Commit(ctx, q.ops)
	case verbScan:
		p.page, p.err = s.service.Scan(ctx, q.query)
	}
	if cameTooLate(p.err) {
		return response{standing: closing}
	}
	p.err = forClient(p.err)
	return p
}

// cameTooLate reports whether the node stopped before it did anything, so that the
// client can take its call to another.
func cameTooLate(err error) bool {
	return errors.Is(err, fault.ErrClosed) && !errors.Is(err, fault.ErrUnknownOutcome)
}

// forClient rewords the end of this node for a client, whose own DB is open.
func forClient(err error) error {
	switch {
	case !errors.Is(err, fault.ErrClosed):
		return err
	case errors.Is(err, fault.ErrUnknownOutcome) && errors.Is(err, fault.ErrNoSpace):
		return fault.Unknown(fmt.Errorf("the node has stopped: %w", fault.ErrNoSpace))
	case errors.Is(err, fault.ErrUnknownOutcome):
		return fault.Unknown(errNodeStopped)
	default:
		return fault.Unavailable(errors.New("the node has stopped: " + err.Error()))
	}
}

var errNodeStopped = errors.New("the node has stopped")

// Closed implements wire.Handler.
func (s *Server) Closed(c *wire.Conn) { s.clients.Delete(c) }

// Goodbye takes no more calls, and tells clients to make theirs elsewhere.
func (s *Server) Goodbye() {
	s.closing.Store(true)
	for c := range s.clients.Range {
		_ = c.(*wire.Conn).Send(kindGoodbye, nil) // If it is lost, the next call finds out.
	}
}

// Busy reports whether a client is still there, which after Goodbye means that it
// waits for an answer.
func (s *Server) Busy() bool {
	for range s.clients.Range {
		return true
	}
	return false
}

// Close waits for the calls under way, which end with the service.
func (s *Server) Close() { s.pool.Close() }
