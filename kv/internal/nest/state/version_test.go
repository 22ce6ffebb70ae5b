package state

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
)

func (r *replica) wantVersion(key string, want uint64) {
	r.t.Helper()
	if got := r.record(key).Version; got != want {
		r.t.Fatalf("%s has version %d in nest %d, want %d", key, got, r.nest, want)
	}
}

func TestAVersionIsAboveTheCounterTheCallerAndTheClock(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	for i, c := range []struct{ wall, seen, want uint64 }{
		{wall: 500, want: 500}, {wall: 400, want: 501}, {wall: 400, seen: 900, want: 901},
		{wall: 950, seen: 10, want: 950}, {wall: 9e15, want: latestWallVersion},
	} {
		r.wall = int64(c.wall * 1000)
		try := once.Try{Call: once.Call{Client: 1, Number: uint64(i + 1), Seen: c.seen}, Round: 1}
		r.run(Command{Step: Write, Try: try, Ops: []cell.Op{put(key, "v")}})
		r.wantVersion(key, c.want)
	}
}

func TestACommitAcrossNestsHasOneVersionAndLiftsThemAll(t *testing.T) {
	nests := newNests(t)
	writer, checker, anchor, txn := nests[0], nests[1], nests[2], attempt(1)
	written, own := writer.keys(3), anchor.keys(2)
	checker.run(Command{Step: Lift, Version: 700})
	writer.accept(Prepare, txn, put(written[0], "v"), put(written[1], "v"))
	checker.accept(Prepare, txn, check(checker.keys(1)[0], 0))
	anchor.run(Command{Step: Commit, Txn: txn, Ops: []cell.Op{put(own[0], "v"), put(own[1], "v")}, Others: []ident.Nest{0, 1}, Version: 700})
	anchor.reload()
	resolve := Command{Step: Resolve, Txn: txn, Version: anchor.CommitVersion(txn)}

	writer.wall = 900_000 // The writer's counter passes the commit's version before it resolves.
	writer.want(cell.OK, put(written[2], "v"))
	writer.run(resolve)
	checker.run(resolve)
	for i := range 2 {
		writer.wantVersion(written[i], 701)
		anchor.wantVersion(own[i], 701)
	}
	if w, c := writer.Meta().Counter, checker.Meta().Counter; w != 900 || c != 701 {
		t.Errorf("the counters are %d and %d", w, c)
	}
}

func TestFormat1AddsOneForEachChange(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(4)
	format1 := func(step Step, txn TxnID, others []ident.Nest, ops ...cell.Op) {
		var w codec.Writer
		w.Int(5e9)
		w.Byte(byte(step))
		codec.WriteList(&w, ops, (*cell.Op).Write)
		txn.Write(&w)
		writeNests(&w, others)
		r.apply(w.B, 3)
	}
	format1(Commit, attempt(1), []ident.Nest{1}, put(keys[0], "v"), put(keys[1], "v"))
	format1(Prepare, attempt(2), nil, put(keys[2], "v"), put(keys[3], "v"))
	r.reload()
	r.run(Command{Step: Resolve, Txn: attempt(2), Version: r.CommitVersion(attempt(1))})
	for i, key := range keys {
		r.wantVersion(key, uint64(i+1))
	}
	r.do(Forget, attempt(1))
	if r.reload(); len(r.Prepared())+len(r.Committed()) > 0 {
		t.Errorf("%v and %v are left", r.Prepared(), r.Committed())
	}
}
