package front

import (
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
)

type verb byte

const (
	verbRead verb = iota + 1
	verbWrite
	verbCommit
	verbScan
	verbSettle
	verbReserve
	verbAwaitLock
	verbRenewLock
)

// A request is one call of a thin client.
type request struct {
	verb    verb
	timeout time.Duration // Zero: none.
	keys    []string
	quorum  bool
	ops     []cell.Op
	query   cell.Query
	ticket  once.Ticket // Its Call is that of ops which may change data, or the one to settle.
	places  int         // How many results the call to settle has.
	turn    cell.Turn
	began   time.Time    // Not sent. If set, the turn's age counts from it.
	ranges  *cell.Ranges // Of a commit, or nil.
}

func (q *request) write(w *codec.Writer) {
	w.Byte(byte(q.verb))
	w.Int(int64(q.timeout))
	switch q.verb {
	case verbRead:
		codec.WriteList(w, q.keys, func(key *string, w *codec.Writer) { w.Text(*key) })
		w.Bool(q.quorum)
	case verbScan:
		q.query.Write(w)
	case verbSettle:
		w.Len(q.places)
		q.writeCall(w)
	default:
		codec.WriteList(w, q.ops, (*cell.Op).Write)
		q.writeCall(w)
		q.turn.Write(w)
		if w.Bool(q.ranges != nil); q.ranges != nil {
			q.ranges.Write(w)
		}
	}
}

// read appends the request's lists to those given.
func (q *request) read(r *codec.Reader, keys []string, ops []cell.Op) {
	*q = request{verb: verb(r.Byte()), timeout: time.Duration(r.Int())}
	// A forged count would cost far more memory than the bytes that carry it.
	if peek := *r; q.verb != verbScan && peek.Uint() > cell.MaxTxnKeys {
		r.Fail()
	}
	switch q.verb {
	case verbRead:
		q.keys = codec.AppendList(keys, r, func(key *string, r *codec.Reader) { *key = r.Text() })
		q.quorum = r.Bool()
	case verbScan:
		q.query.Read(r)
	case verbWrite, verbCommit, verbReserve, verbAwaitLock, verbRenewLock:
		q.ops = codec.AppendList(ops, r, (*cell.Op).Read)
		q.readCall(r)
		if q.turn.Read(r); r.Bool() {
			q.ranges = new(cell.Ranges)
			q.ranges.Read(r)
		}
	case verbSettle:
		q.places = int(r.Uint())
		q.readCall(r)
	default:
		r.Fail()
	}
}

func (q *request) writeCall(w *codec.Writer) {
	q.ticket.Write(w)
	w.Uint(q.ticket.Openings)
}

func (q *request) readCall(r *codec.Reader) {
	q.ticket.Read(r)
	if q.ticket.Openings = r.Uint(); q.ticket.Openings > ident.MaxNests {
		r.Fail()
	}
}

// plainGet reports whether the request reads one key, for which a lease will do.
func (q *request) plainGet() bool { return q.verb == verbRead && len(q.keys) == 1 && !q.quorum }

// maxSmallWrite bounds the ops that a client sends directly, since they may have to be
// sent twice, and those that a node starts on a connection's reader.
const maxSmallWrite = 16 << 10

// smallWrite reports whether the request writes one op of at most maxSmallWrite bytes.
func (q *request) smallWrite() bool {
	return q.verb == verbWrite && len(q.ops) == 1 && q.ops[0].Size() <= maxSmallWrite
}

func (q *request) isOfLock() bool { return q.verb == verbAwaitLock || q.verb == verbRenewLock }

// onlyNamesKeys reports whether the request's ops are not to be applied.
func (q *request) onlyNamesKeys() bool { return q.verb == verbReserve || q.isOfLock() }

// changes reports whether the request may change anything.
func (q *request) changes() bool {
	for i := range q.ops {
		if q.ops[i].Action.Changes() {
			return true
		}
	}
	return q.ranges != nil && q.ranges.Deletes
}

var errNotAllowed = fmt.Errorf("%w: the request is not one that a client makes", fault.ErrInvalid)

// validate checks again all that our own client has checked.
func (q *request) validate() error {
	switch q.verb {
	case verbScan:
		if max(len(q.query.Start), len(q.query.End)) > cell.MaxKey+1 {
			return errNotAllowed
		}
		return nil
	case verbRead:
		if len(q.keys) == 0 || Fit(len(q.keys), func(i int) int { return len(q.keys[i]) }) < len(q.keys) {
			return errNotAllowed
		}
		for _, key := range q.keys {
			if err := cell.CheckKey(key); err != nil {
				return err
			}
		}
		return nil
	case verbSettle:
		if q.ticket.IsZero() || q.places < 1 || q.places > cell.MaxPage {
			return errNotAllowed
		}
		return nil
	case verbWrite:
		if Fit(len(q.ops), func(i int) int { return q.ops[i].Size() }) < len(q.ops) {
			return errNotAllowed
		}
	}
	return q.validateOps()
}

func (q *request) validateOps() error {
	if q.ranges != nil {
		if q.verb != verbCommit || len(q.ops) > 0 && q.ops[0].Action == cell.Fetch {
			return errNotAllowed
		}
		if err := q.ranges.Validate(q.ops); err != nil {
			return err
		}
	}
	if len(q.ops) == 0 && q.ranges == nil || q.changes() == q.ticket.IsZero() || q.onlyNamesKeys() && q.changes() ||
		q.verb == verbReserve && q.turn.ID == 0 || q.isOfLock() && len(q.ops) > 1 {
		return errNotAllowed
	}
	var seen map[string]bool
	if q.verb == verbCommit {
		seen = make(map[string]bool, len(q.ops))
	}
	size := 0
	for i := range q.ops {
		op := &q.ops[i]
		if err := op.Validate(); err != nil {
			return err
		}
		size += op.Size()
		allowed := op.Action <= cell.Add || q.onlyNamesKeys()
		if q.verb == verbCommit {
			fetches := op.Action == cell.Fetch
			allowed = op.Action.IsUsers() && op.Action != cell.Add && !seen[op.Key] &&
				fetches == (q.ops[0].Action == cell.Fetch)
			seen[op.Key] = true
		}
		if !allowed {
			return errNotAllowed
		}
	}
	return cell.CheckTxn(len(q.ops), size)
}

// An admission says whether a node took a request on. If it is overloaded,
// closing or cut off, nothing was applied.
type admission byte

const (
	admitted    admission = iota
	overloaded            // Try again later.
	closing               // Try another node.
	leftInDoubt           // The node sent the write once, had no answer, and leaves the rest to the client.
	cutOff                // The node reaches no keeper, so try another.
)

// A response answers a request.
type response struct {
	admission  admission
	horizon    uint64 // The client's next calls must be numbered from here.
	openings   uint64 // See Node.Openings.
	seen       uint64 // See Node.Seen.
	err        error
	cells      []cell.Cell
	results    []cell.Result
	page       cell.Page
	rangeCells int // How many cells the ranges of a commit had.
}

func (p *response) write(w *codec.Writer, v verb) {
	w.Byte(byte(p.admission))
	w.Uint(p.horizon)
	w.Uint(p.openings)
	w.Uint(p.seen)
	fault.Write(w, p.err)
	if p.admission != admitted || p.err != nil {
		return
	}
	switch v {
	case verbRead:
		w.Len(len(p.cells))
		for _, c := range p.cells {
			w.Bytes(c.Value)
			w.Uint(c.Version)
			w.Int(c.Expires)
			w.Uint(c.Deleted)
		}
	case verbScan:
		p.page.Write(w)
	default:
		codec.WriteList(w, p.results, (*cell.Result).Write)
		w.Len(p.rangeCells)
	}
}

// read reads the response to q.
func (p *response) read(r *codec.Reader, q *request) {
	*p = response{admission: admission(r.Byte()), horizon: r.Uint(), openings: r.Uint(), seen: r.Uint(), err: fault.Read(r)}
	if p.admission != admitted || p.err != nil {
		return
	}
	switch q.verb {
	case verbRead:
		n := r.Len()
		if n == 0 || n > len(q.keys) {
			r.Fail()
			return
		}
		p.cells = make([]cell.Cell, n)
		for i := range p.cells {
			p.cells[i] = cell.Cell{Value: r.Bytes(), Version: r.Uint(), Expires: r.Int(), Deleted: r.Uint()}
		}
	case verbScan:
		p.page.Read(r)
	default:
		n := r.Len()
		if n != len(q.ops)+q.places {
			r.Fail()
			return
		}
		p.results = make([]cell.Result, n)
		for i := range p.results {
			p.results[i].Read(r)
		}
		p.rangeCells = int(r.Uint())
	}
}
