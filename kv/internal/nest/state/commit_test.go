package state

import (
	"slices"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func TestLockedKeyRefusesAPrepareAndAnAnchorsEntry(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(2)
	r.accept(Prepare, attempt(1), check(keys[0], 0))
	r.reload()
	for _, step := range []Step{Prepare, Commit} {
		r.refuse(cell.Locked, step, attempt(2), put(keys[1], "half"), put(keys[0], "half"))
		r.refuse(cell.Locked, step, attempt(2), check(keys[0], 0))
	}
	if r.wantValue(keys[1], ""); r.IsLocked(keys[1]) {
		t.Error("a refused prepare left a lock")
	}
}

func TestResolveTouchesOnlyTheLocksOfItsAttempt(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	r.accept(Prepare, attempt(1), put(key, "aborted"))
	r.do(Abort, attempt(1))
	r.accept(Prepare, attempt(2), put(key, "committed"))
	for _, other := range []TxnID{attempt(1), {Anchor: 1, Term: 1, Number: 2}, {Anchor: 2, Term: 2, Number: 2}} {
		r.do(Resolve, other)
		r.do(Abort, other)
	}
	if r.wantValue(key, ""); !r.IsLocked(key) {
		t.Fatal("another attempt took the lock away")
	}
	r.reload()
	r.do(Resolve, attempt(2))
	r.wantValue(key, "committed")
	r.want(cell.OK, put(key, "later"))
	r.reload()
	r.do(Resolve, attempt(2))
	r.wantValue(key, "later")
}

func TestCommitIsRecordedWithItsWritesUntilForgotten(t *testing.T) {
	r := newNests(t)[2]
	key, others := r.keys(1)[0], []ident.Nest{0, 1}
	r.apply(entry(r.wall,
		Command{Step: Commit, Txn: attempt(1), Others: others, Ops: []cell.Op{put(key, "v")}},
		Command{Step: Commit, Txn: attempt(2), Others: others, Ops: []cell.Op{check(key, 0)}},
	), 3)
	r.reload()
	if r.wantValue(key, "v"); len(r.Committed()) != 1 || !slices.Equal(r.Committed()[attempt(1)], others) {
		t.Fatalf("the records are %v", r.Committed())
	}
	r.do(Forget, attempt(1))
	if r.reload(); len(r.Committed()) != 0 {
		t.Errorf("the records are still %v", r.Committed())
	}
}

func TestHomeTurnsOnlyATrailThatNamesTheSource(t *testing.T) {
	nests := newNests(t)
	key := nests[0].keys(1)[0]
	redirect, arrive := cell.Op{Action: cell.Redirect, Key: key, From: 2, To: 1}, cell.Op{Action: cell.Arrive, Key: key, From: 2}
	nests[0].want(cell.OK, put(key, "v"))
	nests[0].refuse(cell.Failed, Prepare, attempt(1), redirect)
	move(nests, key, 0, 1)
	nests[0].refuse(cell.Failed, Prepare, attempt(2), redirect)
	nests[0].refuse(cell.Failed, Commit, attempt(3), arrive)
	nests[1].refuse(cell.Failed, Commit, attempt(4), arrive)
	move(nests, key, 1, 2)
	if rec := nests[0].record(key); rec.Kind != Trail || rec.Nest != 2 {
		t.Errorf("home has %+v", rec)
	}
}

func TestMoveLeavesBehindLockedCellsAndThoseThatDoNotFit(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(3)
	var leave []cell.Op
	for _, key := range keys {
		r.want(cell.OK, put(key, strings.Repeat("v", handBack)))
		leave = append(leave, cell.Op{Action: cell.Leave, Key: key, To: 1})
	}
	r.accept(Prepare, attempt(1), put(keys[0], "w"))
	r.accept(Prepare, attempt(2), leave...)
	r.do(Resolve, attempt(2))
	for i, want := range []Kind{Live, Trail, Live} {
		if kind := r.record(keys[i]).Kind; kind != want || r.IsLocked(keys[i]) != (i == 0) {
			t.Errorf("cell %d is of kind %d, locked %v", i, kind, r.IsLocked(keys[i]))
		}
	}
}

func TestFetchFindsACellDeletedAwayFromHomeAbsent(t *testing.T) {
	nests := newNests(t)
	key := nests[0].keys(1)[0]
	nests[0].want(cell.OK, put(key, "v"))
	move(nests, key, 0, 1)
	nests[1].want(cell.OK, del(key))
	for _, step := range []Step{Commit, Prepare} {
		if res := nests[1].accept(step, attempt(1), cell.Op{Action: cell.Fetch, Key: key})[0]; res.Status != cell.Absent || res.Version != 0 {
			t.Errorf("step %d fetched %+v", step, res)
		}
	}
}
