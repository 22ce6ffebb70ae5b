package front

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/cell"
	"github.com/pogokv/pogokv/kv/internal/codec"
	"github.com/pogokv/pogokv/kv/internal/crew"
	"github.com/pogokv/pogokv/kv/internal/fault"
	"github.com/pogokv/pogokv/kv/internal/msg"
	"github.com/pogokv/pogokv/wire"
)

// Past these, clients are told to come back. They count the calls that have a goroutine.
const (
	maxCalls     = 8192
	maxCallBytes = 64 << 20
	// maxBulky bounds the calls that may bring back many MiB each.
	maxBulky = 64
)

// shortcutTime is how long a read that came by a shortcut is tried. A write has one
// try. A node that is cut off would otherwise hold calls that another could serve.
const shortcutTime = time.Second

// A Server is the wire.Handler that puts a Service at the disposal of thin
// clients.
type Server struct {
	service Node
	crew    *crew.Crew
	buffers msg.Buffers
	bytes   atomic.Int64
	closing atomic.Bool
	clients sync.Map // Of the *wire.Conn that have made a call.
}

// NewServer returns a server of s.
func NewServer(s Node) *Server { return &Server{service: s, crew: crew.New(maxCalls)} }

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
	var q request
	r := codec.Reader{B: body}
	if q.read(&r); kind != KindCall && kind != kindShortcut || id == 0 || r.Done() != nil {
		_ = c.Close()
		return
	}
	if s.closing.Load() {
		s.respond(c, id, q.verb, &response{standing: closing})
		return
	}
	if q.verb == verbRead && len(q.keys) == 1 && !q.quorum {
		if found, ok := s.service.Peek(q.keys[0]); ok {
			s.respond(c, id, q.verb, &response{cells: []cell.Cell{found}})
			return
		}
	}
	s.take(c, id, q, kind == kindShortcut, int64(len(body)))
}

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

// take checks a request, and sets it going.
func (s *Server) take(c *wire.Conn, id uint64, q request, shortcut bool, size int64) {
	err := q.validate()
	if err == nil && q.changes() && rightsOf(c) < MayWrite {
		err = errReadOnly
	}
	if err != nil {
		s.respond(c, id, q.verb, &response{err: err})
		return
	}
	if q.verb == verbScan {
		size += maxCallBytes / maxBulky
	}
	if q.verb == verbWrite && len(q.ops) == 1 {
		s.try(c, id, q.ops, q.timeout, shortcut, size)
		return
	}
	if shortcut && q.verb == verbRead {
		q.timeout = min(cmp.Or(q.timeout, shortcutTime), shortcutTime)
	}
	s.start(c, id, q, size)
}

// try gives a single write its first or only try, with no goroutine and no timer. Such
// writes are bounded by the keeper, or by the connection to one that is silent, and
// a timer could only tell the client what its own does.
func (s *Server) try(c *wire.Conn, id uint64, ops []cell.Op, timeout time.Duration, only bool, size int64) {
	began := time.Now()
	s.service.TryWrite(&ops[0], func(res cell.Result) {
		if res.Status != cell.Again {
			res.Err = forClient(res.Err)
			s.respond(c, id, verbWrite, &response{results: []cell.Result{res}})
			return
		}
		if only {
			s.respond(c, id, verbWrite, &response{standing: full})
			return
		}
		q := request{verb: verbWrite, ops: ops}
		if timeout > 0 {
			q.timeout = max(timeout-time.Since(began), 1)
		}
		s.start(c, id, q, size)
	})
}

// start serves a request off the connection's reader, if there is room.
func (s *Server) start(c *wire.Conn, id uint64, q request, size int64) {
	started := s.bytes.Add(size) <= maxCallBytes && s.crew.Go(func() {
		p := s.serve(c.Context(), &q)
		if c.Congested() && !q.changes() {
			p = response{standing: full} // Many large answers at once would close the connection.
		}
		s.respond(c, id, q.verb, &p)
		s.bytes.Add(-size)
	})
	if !started {
		s.bytes.Add(-size)
		s.respond(c, id, q.verb, &response{standing: full})
	}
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

func (s *Server) respond(c *wire.Conn, id uint64, v verb, p *response) {
	w := s.buffers.Get()
	p.write(w, v)
	c.Reply(id, w.B)
	s.buffers.Put(w)
}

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
func (s *Server) Close() { s.crew.Close() }
