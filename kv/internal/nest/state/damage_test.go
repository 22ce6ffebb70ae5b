package state

import (
	"errors"
	"testing"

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
