package state

import (
	"errors"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// The keeper serves until the Raft driver hears of the damage. A lock that had gone without its
// write would let it answer with the value from before a committed transaction.
func TestAnEntryThatMeetsDamageReleasesNoLock(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(2)
	r.accept(Prepare, attempt(1), put(keys[0], "new"), put(keys[1], "new"))
	r.table.Set(Records, keys[1], []byte{0xff})
	r.table.Commit(r.table.Mark())
	if _, err := r.tryApply(entry(r.wall, Command{Step: Resolve, Txn: attempt(1)}), 3); !errors.Is(err, fault.ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
	if !r.IsLocked(keys[0]) {
		t.Errorf("the key is unlocked, and is %+v", r.record(keys[0]))
	}
}

func TestTheCountsAreMendedWhenTheLastDamagedRecordIsReplaced(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(5)
	for _, key := range keys {
		r.want(cell.OK, put(key, "a long value"))
	}
	r.table.Set(Records, keys[1], []byte{0xff})
	r.table.Set(Records, keys[2], []byte{0xff})
	r.table.Commit(r.table.Mark())
	if r.countAround(keys[1:2]) != (recount{}) {
		t.Fatal("the records were counted although another is damaged")
	}
	var meta Meta
	count, damaged, short := r.countAround(keys[1:3]), Record{Kind: Unreadable}, Record{Kind: Live, Cell: cell.Cell{Value: []byte("v")}}
	count.replace(keys[1], damaged, short, &meta)
	if count.replace(keys[0], r.record(keys[0]), short, &meta); meta != (Meta{}) {
		t.Fatalf("the counts became %+v while a record was damaged", meta)
	}
	count.replace(keys[2], damaged, Record{}, &meta)
	if want := (Meta{Cells: 4, Bytes: int64(4*len(keys[0]) + 2*len("v") + 2*len("a long value"))}); meta != want {
		t.Fatalf("the counts are %+v, want %+v", meta, want)
	}
}
