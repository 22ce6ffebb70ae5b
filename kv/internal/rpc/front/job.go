package front

import (
	"cmp"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/wire"
)

// shortcutTime is how long a read that came by a shortcut is tried. A write has one
// try. A node that is cut off would otherwise hold calls that another could serve.
const shortcutTime = time.Second

// A job is a call of a thin client, from its arrival to its reply.
type job struct {
	server   *Server
	conn     *wire.Conn
	id       uint64
	shortcut bool
	size     int64
	request  request
	began    time.Time // Its first try, if it has a timeout.

	// These spare the usual call any allocation.
	reader  codec.Reader
	key     [1]string
	op      [1]cell.Op
	found   [1]cell.Cell
	result  [1]cell.Result
	onTried func(cell.Result)
}

// newJob reads a call. Its reader says whether that was well formed.
func (s *Server) newJob(c *wire.Conn, id uint64, shortcut bool, body []byte) *job {
	j, _ := s.jobs.Get().(*job)
	if j == nil {
		j = &job{server: s}
		j.onTried = j.tried
	}
	j.conn, j.id, j.shortcut, j.size, j.reader = c, id, shortcut, int64(len(body)), codec.Reader{B: body}
	j.request.read(&j.reader, j.key[:0], j.op[:0])
	return j
}

// take checks the request, and sets it going.
func (j *job) take() {
	q := &j.request
	err := q.validate()
	if err == nil && q.changes() && rightsOf(j.conn) < MayWrite {
		err = errReadOnly
	}
	switch {
	case err != nil:
		j.finish(&response{err: err})
		return
	case q.verb == verbWrite && len(q.ops) == 1:
		j.try()
		return
	case q.plainGet() && j.glance():
		return
	case q.verb == verbScan:
		j.size += maxCallBytes / maxBulky
	case q.verb == verbRead && j.shortcut:
		q.timeout = min(cmp.Or(q.timeout, shortcutTime), shortcutTime)
	}
	j.start()
}

// glance answers a get that the cache has missed, and reports whether it could.
// That spares it a goroutine, and its reply a write of its own.
func (j *job) glance() bool {
	s := j.server
	if !s.shyness.dares() {
		return false
	}
	start := time.Now()
	found, ok := s.service.Glance(j.request.keys[0])
	if s.shyness.note(time.Since(start)); ok {
		j.finish(&response{cells: append(j.found[:0], found)})
	}
	return ok
}

// try gives a single write its first or only try, with no goroutine and no timer. Such
// writes are bounded by the keeper, or by the connection to one that is silent, and
// a timer could only tell the client what its own does.
func (j *job) try() {
	if j.request.timeout > 0 {
		j.began = time.Now()
	}
	j.server.service.TryWrite(&j.request.ops[0], j.onTried)
}

func (j *job) tried(res cell.Result) {
	switch q := &j.request; {
	case res.Status != cell.Again:
		res.Err = forClient(res.Err)
		j.finish(&response{results: append(j.result[:0], res)})
	case j.shortcut:
		j.finish(&response{standing: full})
	default:
		if q.timeout > 0 {
			q.timeout = max(q.timeout-time.Since(j.began), 1)
		}
		j.start()
	}
}

// start serves the request off the connection's reader, if there is room. The job is
// then not used again, since a keeper may still hold what the service gave up on.
func (j *job) start() {
	s := j.server
	started := s.bytes.Add(j.size) <= maxCallBytes && s.pool.Go(func() {
		p := s.serve(j.conn.Context(), &j.request)
		if j.conn.Congested() && !j.request.changes() {
			p = response{standing: full} // Many large answers at once would close the connection.
		}
		j.respond(&p)
		s.bytes.Add(-j.size)
	})
	if !started {
		s.bytes.Add(-j.size)
		j.finish(&response{standing: full})
	}
}

func (j *job) respond(p *response) {
	w := j.server.buffers.Get()
	p.write(w, j.request.verb)
	j.conn.Reply(j.id, w.B)
	j.server.buffers.Put(w)
}

// finish responds, and keeps the job for another call.
func (j *job) finish(p *response) {
	j.respond(p)
	*j = job{server: j.server, onTried: j.onTried}
	j.server.jobs.Put(j)
}
