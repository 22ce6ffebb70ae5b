package state

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// stillAbsent returns the check that key stays absent from now on.
func (r *replica) stillAbsent(key string) cell.Op {
	mark := r.Absent(key, r.record(key)).Deleted
	return cell.Op{Action: cell.Check, Key: key, If: cell.IfStillAbsent, Cell: cell.Cell{Version: mark}}
}

func TestAKeyThatCameAndWentIsNotStillAbsent(t *testing.T) {
	deleteAway := func(nests []*replica, key string) {
		nests[0].want(cell.OK, put(key, "v"))
		move(nests, key, 0, 1)
		nests[1].want(cell.OK, del(key))
	}
	// Each story returns the nest that answers for the key at its end.
	for name, story := range map[string]func(nests []*replica, key string) *replica{
		"it is still there": func(nests []*replica, key string) *replica {
			nests[0].want(cell.OK, put(key, "v"))
			return nests[0]
		},
		"deleted at home": func(nests []*replica, key string) *replica {
			nests[0].want(cell.OK, put(key, "v"))
			nests[0].want(cell.OK, del(key))
			return nests[0]
		},
		"within one transaction": func(nests []*replica, key string) *replica {
			nests[0].accept(Prepare, attempt(7), del(key))
			nests[0].do(Resolve, attempt(7))
			return nests[0]
		},
		"deleted away from home": func(nests []*replica, key string) *replica {
			deleteAway(nests, key)
			return nests[1]
		},
		"its tombstone went home": func(nests []*replica, key string) *replica {
			deleteAway(nests, key)
			move(nests, key, 1, 0)
			return nests[0]
		},
		"its home was handed over": func(nests []*replica, key string) *replica {
			nests[0].want(cell.OK, put(key, "v"))
			nests[0].want(cell.OK, del(key))
			handOverAll(1, nests[0], nests[1]).batch(10)
			return nests[1]
		},
		"its home came to its tombstone": func(nests []*replica, key string) *replica {
			deleteAway(nests, key)
			handOverAll(1, nests[0], nests[1]).batch(10)
			return nests[1]
		},
	} {
		t.Run(name, func(t *testing.T) {
			nests := newNests(t)
			key := nests[0].keys(1)[0]
			nests[0].want(cell.OK, put(key, "long ago"))
			nests[0].want(cell.OK, del(key))
			watch := nests[0].stillAbsent(key)
			nests[0].accept(Commit, TxnID{}, watch)

			last := story(nests, key)
			last.reload()
			last.refuse(cell.Failed, Commit, TxnID{}, watch)
		})
	}
}

func TestADeleteInATransactionRenewsATombstone(t *testing.T) {
	nests := newNests(t)
	key := nests[0].keys(1)[0]
	nests[0].want(cell.OK, put(key, "v"))
	move(nests, key, 0, 1)
	nests[1].want(cell.OK, del(key))
	watch := nests[1].stillAbsent(key)
	nests[1].accept(Commit, TxnID{}, watch)
	nests[1].accept(Commit, TxnID{}, del(key))
	nests[1].refuse(cell.Failed, Commit, TxnID{}, watch)
}

func TestOtherKeysLeaveAKeyStillAbsent(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(200)
	watch := r.stillAbsent(keys[0])
	r.want(cell.Absent, del(keys[0]))
	for _, other := range keys[1:] {
		r.want(cell.OK, put(other, "v"))
		r.want(cell.OK, del(other))
	}
	r.accept(Commit, TxnID{}, watch)
}

func TestADeleteOfFormat1StoresNoMark(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	r.want(cell.OK, put(key, "v"))
	var w codec.Writer
	w.Int(r.wall)
	w.Byte(byte(Write))
	codec.WriteList(&w, []cell.Op{del(key)}, (*cell.Op).Write)
	r.apply(w.B, 3)
	if r.reload(); r.record(key).Kind != Nothing || len(r.deletions) > 0 {
		t.Errorf("the nest has %+v, and the marks %v", r.record(key), r.deletions)
	}
}
