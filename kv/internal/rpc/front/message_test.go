package front

import (
	"bytes"
	"errors"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/codec/codectest"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/once"
)

func op(action cell.Action, key string) cell.Op { return cell.Op{Action: action, Key: key} }

var ticket = once.Ticket{Call: once.Call{Client: 7, Number: 9, Acked: 8}}

func FuzzRequest(f *testing.F) {
	codectest.Fuzz(f, (*request).write, func(q *request, r *codec.Reader) {
		if q.read(r, nil, nil); r.Err() == nil && q.validate() == nil && q.verb != verbScan && len(q.keys)+len(q.ops)+q.places == 0 {
			panic("an empty request passed for a valid one")
		}
	},
		request{verb: verbRead, timeout: 5, keys: []string{"a", "b"}, quorum: true},
		request{verb: verbWrite, ops: []cell.Op{op(cell.Put, "a"), op(cell.Add, "a")}, ticket: ticket},
		request{verb: verbSettle, places: 2, ticket: ticket},
		request{verb: verbCommit, ops: []cell.Op{op(cell.Check, "a"), op(cell.Delete, "b")}},
		request{verb: verbScan, query: cell.Query{Range: cell.Range{Start: "a"}, Limit: 3}})
}

func FuzzResponse(f *testing.F) {
	type answer struct {
		verb verb
		response
	}
	codectest.Fuzz(f, func(a *answer, w *codec.Writer) {
		w.Byte(byte(a.verb))
		a.write(w, a.verb)
	}, func(a *answer, r *codec.Reader) {
		a.verb = verb(r.Byte())
		a.read(r, &request{verb: a.verb, keys: make([]string, 2), ops: make([]cell.Op, 1)})
	},
		answer{verbRead, response{cells: []cell.Cell{{Value: []byte("v"), Version: 1, Expires: 2}}}},
		answer{verbWrite, response{results: []cell.Result{{Status: cell.Failed}}}},
		answer{verbScan, response{page: cell.Page{Items: []cell.Item{{Key: "a"}}, Next: "b"}}},
		answer{verbCommit, response{admission: closing}})
}

func FuzzNestSet(f *testing.F) {
	codectest.Fuzz(f, (*keptShare).write, (*keptShare).read, keptShare{{Start: 1, End: 2}, {Start: 5, End: 1 << 32}})
}

func FuzzFrame(f *testing.F) {
	for _, seed := range []string{"\x00\x00\x00\x02ab", "\x00\x00\x00\x00", "\x00\x00\x00\x03a", "\xff\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := readFrame(bytes.NewReader(data), 64)
		if err != nil {
			return
		}
		var again bytes.Buffer
		err = writeFrame(&again, func(w *codec.Writer) { w.B = append(w.B, frame.B...) })
		if err != nil || len(frame.B) > 64 || !bytes.HasPrefix(data, again.Bytes()) {
			t.Errorf("%q was read as %q, %v", data, frame.B, err)
		}
	})
}

func TestClientCannotAskForWhatOnlyKeepersDo(t *testing.T) {
	requests := []request{
		{verb: verbRead},
		{verb: verbRead, keys: []string{""}},
		{verb: verbWrite},
		{verb: verbSettle},
		{verb: verbSettle, places: cell.MaxPage + 1},
		{verb: verbWrite, ops: []cell.Op{op(cell.Check, "a")}},
		{verb: verbCommit, ops: []cell.Op{op(cell.Add, "a")}},
		{verb: verbCommit, ops: []cell.Op{op(cell.Put, "a"), op(cell.Delete, "a")}},
		{verb: verbCommit, ops: []cell.Op{op(cell.Put, "a"), op(cell.Fetch, "b")}},
	}
	for action := cell.Expire; action <= cell.ArriveTombstone; action++ {
		ops := []cell.Op{op(action, "a")}
		requests = append(requests, request{verb: verbWrite, ops: ops}, request{verb: verbCommit, ops: ops})
	}
	for i := range requests {
		if requests[i].changes() || requests[i].verb == verbSettle {
			requests[i].ticket = ticket
		}
	}
	unnumbered := []request{{verb: verbWrite, ops: []cell.Op{op(cell.Put, "a")}}, {verb: verbSettle, places: 1}}
	for _, q := range append(requests, unnumbered...) {
		if err := q.validate(); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%+v gave %v", q, err)
		}
	}
}
