package state

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// putOverdue leaves an overdue cell at key, and returns its version.
func (r *replica) putOverdue(key string) uint64 {
	op := put(key, "old")
	op.TTL = 1
	version := r.want(cell.OK, op).Version
	r.wall++
	return version
}

func TestATransactionExpiresAnOverdueCellBeforeItOverwritesIt(t *testing.T) {
	for _, step := range []Step{Commit, Prepare} {
		r := newNests(t)[0]
		r.declareFeed(cell.Range{})
		op := put(r.keys(1)[0], "new")
		op.KeepTTL = true
		old := r.putOverdue(op.Key)
		if r.accept(step, attempt(1), op); step == Prepare {
			r.run(Command{Step: Resolve, Txn: attempt(1), Version: r.Meta().Counter + 1})
		}
		events := r.changesAfter(old)
		if len(events) != 2 || events[0].Kind != change.Delete || events[1].Kind != change.Put || events[0].Version >= events[1].Version {
			t.Errorf("step %d gave the events %+v", step, events)
		}
		if rec := r.record(op.Key); rec.Overdue(r.wall) {
			t.Errorf("step %d left %+v, which has the expiry of the cell before it", step, rec)
		}
	}
}

func TestAnOverdueCellInARangeIsNeitherPresentNorAbsent(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	var absent, present cell.Digest
	present.Add(key, r.putOverdue(key))
	var found Survey
	_, err := r.Advance(&found, Spans{{Hashes: ident.AllHashes()}}, r.wall)
	if must(t, err); found.Digest == absent || found.Digest == present {
		t.Fatalf("the survey gave %+v, with which a transaction could commit", found)
	}
}

func TestACommitOfFormat1OverwritesAnOverdueCellInOneChange(t *testing.T) {
	r := newNests(t)[0]
	key, txn := r.keys(1)[0], attempt(1)
	old := r.putOverdue(key)
	var w codec.Writer
	w.Int(r.wall)
	w.Byte(byte(Commit))
	codec.WriteList(&w, []cell.Op{put(key, "new")}, (*cell.Op).Write)
	txn.Write(&w)
	writeNests(&w, nil)
	if r.apply(w.B, 3); r.record(key).Version != old+1 {
		t.Errorf("version %d was followed by %+v", old, r.record(key))
	}
}
