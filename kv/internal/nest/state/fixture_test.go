package state

import (
	"fmt"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

const nestCount = 3

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A replica is one nest's state, on a real store, with a log that tests write.
type replica struct {
	*State
	t    testing.TB
	wall int64
}

// newNests returns every nest of an empty cluster.
func newNests(t testing.TB) (nests []*replica) {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Fatal: func(err error) { t.Error(err) }})
	must(t, err)
	t.Cleanup(s.Abort)
	marks := map[*store.Staging]store.Mark{}
	for id := range ident.Nest(nestCount) {
		staged, err := s.Stage(id)
		must(t, err)
		marks[staged] = store.Mark{}
	}
	tables, err := s.Install(marks)
	must(t, err)
	for _, table := range tables {
		r := &replica{State: &State{table: table}, t: t, wall: 1000}
		r.reload()
		nests = append(nests, r)
	}
	return nests
}

// reload forgets all that is not in the table, as a restart or a snapshot does.
func (r *replica) reload() {
	s, err := Load(r.table, nestCount)
	must(r.t, err)
	r.State = s
}

func entry(wall int64, commands ...Command) []byte {
	var w codec.Writer
	BeginEntry(&w, wall)
	for _, c := range commands {
		c.Write(&w)
	}
	return w.B
}

func (r *replica) tryApply(data []byte, replicas int) (*Effects, error) {
	e, err := r.Prefetch(data, false)
	if err != nil {
		return nil, err
	}
	return r.Apply(e, store.Mark{Index: r.table.Mark().Index + 1, Term: 1}, replicas)
}

func (r *replica) guests() ([]string, error) {
	keys, _, _, err := r.Guests(r.FetchGuests("", 10))
	return keys, err
}

func (r *replica) apply(data []byte, replicas int) *Effects {
	r.t.Helper()
	effects, err := r.tryApply(data, replicas)
	must(r.t, err)
	return effects
}

func (r *replica) do(step Step, a TxnID, ops ...cell.Op) CommandResult {
	r.t.Helper()
	return r.apply(entry(r.wall, Command{Step: step, Txn: a, Ops: ops}), 3).CommandResults[0]
}

// want applies a plain write, which must end with status.
func (r *replica) want(status cell.Status, op cell.Op) cell.Result {
	r.t.Helper()
	res := r.do(Write, TxnID{}, op).Results[0]
	if res.Status != status {
		r.t.Fatalf("%+v in nest %d gave %+v, want status %d", op, r.nest, res, status)
	}
	return res
}

func (r *replica) accept(step Step, a TxnID, ops ...cell.Op) []cell.Result {
	r.t.Helper()
	out := r.do(step, a, ops...)
	if out.Refused {
		r.t.Fatalf("nest %d refused %+v: %+v", r.nest, ops, out.Results)
	}
	return out.Results
}

func (r *replica) refuse(why cell.Status, step Step, a TxnID, ops ...cell.Op) {
	r.t.Helper()
	out := r.do(step, a, ops...)
	if !out.Refused || !slices.ContainsFunc(out.Results, func(res cell.Result) bool { return res.Status == why }) {
		r.t.Fatalf("step %d of %+v gave %+v, want a refusal with status %d", step, ops, out, why)
	}
}

func (r *replica) record(key string) Record {
	r.t.Helper()
	rec, err := r.Record(key)
	must(r.t, err)
	return rec
}

func (r *replica) wantValue(key, value string) {
	r.t.Helper()
	if got := r.record(key).Visible(); string(got.Value) != value || (got.Version == 0) != (value == "") {
		r.t.Fatalf("%s is %+v in nest %d, want %q", key, got, r.nest, value)
	}
}

// keys returns n keys, in order, of which r is home.
func (r *replica) keys(n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := fmt.Sprintf("k%06d", i); r.IsHome(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func put(key, value string) cell.Op {
	return cell.Op{Action: cell.Put, Key: key, Cell: cell.Cell{Value: []byte(value)}}
}

func del(key string) cell.Op { return cell.Op{Action: cell.Delete, Key: key} }

func check(key string, version uint64) cell.Op {
	return cell.Op{Action: cell.Check, Key: key, If: cell.IfVersion, Cell: cell.Cell{Version: version}}
}

func attempt(number uint64) TxnID { return TxnID{Anchor: 2, Term: 1, Number: number} }

// move takes every step of carrying key from one nest to another.
func move(nests []*replica, key string, from, to ident.Nest) {
	a, home := TxnID{Anchor: to, Term: 9, Number: 1}, ident.Home(key, nestCount)
	left := nests[from].accept(Prepare, a, cell.Op{Action: cell.Leave, Key: key, To: to})[0]
	if home != from && home != to {
		nests[home].accept(Prepare, a, cell.Op{Action: cell.Redirect, Key: key, From: from, To: to})
	}
	arrival := cell.Op{Action: cell.Arrive, Key: key, Cell: left.Cell, From: from}
	if left.Status == cell.Absent {
		arrival.Action = cell.ArriveTombstone
	}
	nests[to].accept(Commit, a, arrival)
	nests[from].do(Resolve, a)
	nests[home].do(Resolve, a)
}
