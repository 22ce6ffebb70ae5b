package state

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func TestRoutingIsCheckedWhenAnEntryIsApplied(t *testing.T) {
	nests := newNests(t)
	key := nests[0].keys(1)[0]
	nests[0].want(cell.OK, put(key, "first"))
	move(nests, key, 0, 1)

	for asked, next := range map[ident.Nest]ident.Nest{0: 1, 2: ident.UnknownNest} {
		for _, op := range []cell.Op{put(key, "lost"), del(key), {Action: cell.Add, Key: key}} {
			if res := nests[asked].want(cell.Elsewhere, op); res.Nest != next {
				t.Errorf("nest %d points to %d, want %d", asked, res.Nest, next)
			}
		}
		nests[asked].refuse(cell.Elsewhere, Prepare, attempt(1), check(key, 0))
		nests[asked].refuse(cell.Elsewhere, Commit, attempt(2), put(key, "lost"))
		nests[asked].wantValue(key, "")
	}
	nests[1].wantValue(key, "first")
}

func TestLocksAreCheckedWhenAnEntryIsApplied(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(2)
	out := r.apply(entry(r.wall,
		Command{Step: Prepare, Txn: attempt(1), Ops: []cell.Op{check(keys[0], 0)}},
		Command{Step: Write, Ops: []cell.Op{put(keys[0], "late"), put(keys[1], "free")}},
	), 3).CommandResults[1]
	if out.Results[0].Status != cell.Locked {
		t.Errorf("a write behind a prepare gave %+v", out.Results[0])
	}
	r.wantValue(keys[0], "")
	r.wantValue(keys[1], "free")
}

func TestVersionOnlyGrowsThroughMovesDeletesAndRestarts(t *testing.T) {
	nests, random := newNests(t), rand.New(rand.NewPCG(1, 2))
	key := nests[0].keys(1)[0]
	var at ident.Nest
	var latest uint64
	for range 5000 {
		r, other := nests[at], ident.Nest(random.IntN(nestCount))
		switch random.IntN(6) {
		case 0:
			version := r.want(cell.OK, put(key, "v")).Version
			if version <= latest {
				t.Fatalf("version %d in nest %d came after %d", version, at, latest)
			}
			latest = version
		case 1:
			r.do(Write, TxnID{}, del(key))
		case 2:
			r.reload()
		case 3: // The counters drift apart.
			nests[other].do(Write, TxnID{}, slices.Repeat([]cell.Op{put(nests[other].keys(2)[1], "v")}, random.IntN(20))...)
		default:
			if before := r.record(key); other != at && before.IsHere() {
				move(nests, key, at, other)
				if at = other; nests[at].record(key).Visible().Version != before.Visible().Version {
					t.Fatalf("%+v arrived as %+v", before, nests[at].record(key))
				}
			}
		}
	}
}

func TestTombstoneGoesHomeAndVanishesWithItsTrail(t *testing.T) {
	nests := newNests(t)
	key := nests[0].keys(1)[0]
	nests[0].want(cell.OK, put(key, "v"))
	move(nests, key, 0, 1)
	latest := nests[1].want(cell.OK, put(key, "w")).Version
	nests[1].want(cell.OK, del(key))
	nests[1].want(cell.Absent, del(key))
	if guests, err := nests[1].guests(); err != nil || !slices.Equal(guests, []string{key}) {
		t.Fatalf("the guests are %q, %v", guests, err)
	}
	move(nests, key, 1, 0)
	for _, r := range nests {
		guests, _ := r.guests()
		if m := r.Meta(); r.record(key).Kind != Nothing || len(guests) > 0 || m.Cells != 0 || m.Bytes != 0 || m.Trails != 0 {
			t.Errorf("nest %d is left with %+v, %q and %+v", r.nest, r.record(key), guests, m)
		}
	}
	if version := nests[0].want(cell.OK, put(key, "x")).Version; version <= latest {
		t.Errorf("version %d came after %d", version, latest)
	}
}

func TestExpiryFollowsTheTimeInTheEntry(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	op := put(key, "v")
	op.TTL = 500
	version := r.want(cell.OK, op).Version
	ifAbsent := put(key, "w")
	ifAbsent.If = cell.IfVersion

	r.wall += 499
	r.want(cell.Failed, ifAbsent)
	r.want(cell.OK, ExpireOp(key, 1500))
	r.wantValue(key, "v")

	r.wall++
	r.refuse(cell.Failed, Commit, TxnID{}, check(key, version))
	r.refuse(cell.Failed, Commit, TxnID{}, check(key, 0))
	r.want(cell.OK, ifAbsent)
	r.want(cell.Absent, ExpireOp(key, 1500))
	r.wantValue(key, "w")
}

func TestOverdueListsWhatIsDueAndNothingElse(t *testing.T) {
	r := newNests(t)[0]
	keys := r.keys(4)
	for i, key := range keys {
		op := put(key, "v")
		op.Expires = int64(2000 + i)
		r.want(cell.OK, op)
	}
	r.want(cell.OK, put(keys[0], "for ever"))
	r.wall = 2002
	ops, err := r.Overdue(r.FetchDeadlines(10), r.wall, 10)
	must(t, err)
	if len(ops) != 2 {
		t.Fatalf("overdue: %+v", ops)
	}
	r.do(Write, TxnID{}, ops...)
	for i, value := range []string{"for ever", "", "", "v"} {
		r.wantValue(keys[i], value)
	}
	if ops, _ = r.Overdue(r.FetchDeadlines(10), math.MaxInt64, 10); len(ops) != 1 || ops[0].Key != keys[3] {
		t.Errorf("overdue in the end: %+v", ops)
	}
}

func TestAddTakesOnlyCountersAndNeverWraps(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	for _, c := range []struct {
		value string
		delta int64
		want  cell.Status
	}{
		{"41", 1, cell.OK}, {"-9223372036854775808", 1, cell.OK},
		{"9223372036854775807", 1, cell.Overflow}, {"-2", math.MinInt64, cell.Overflow},
		{"+1", 1, cell.NotInteger}, {"07", 1, cell.NotInteger}, {"-0", 1, cell.NotInteger},
		{"-92233720368547758080", 1, cell.NotInteger},
	} {
		r.want(cell.OK, put(key, c.value))
		if r.want(c.want, cell.Op{Action: cell.Add, Key: key, Delta: c.delta}); c.want != cell.OK {
			r.wantValue(key, c.value)
		}
	}
}

func TestOnlyASurrenderOrAnUnsharedNestSparesTheNextKeeperItsWait(t *testing.T) {
	nests := newNests(t)
	next := func(r *replica, replicas int, want bool, when string) {
		t.Helper()
		r.reload()
		if fresh := r.apply(nil, replicas).NoEarlierLease; fresh != want {
			t.Errorf("Fresh is %v %s", fresh, when)
		}
	}
	lone, grown := nests[0], nests[1]
	next(lone, 1, true, "in a new nest")
	next(lone, 1, true, "in a nest that nobody shares")
	lone.apply(entry(1, Command{Step: EnableLeases}), 1)
	next(lone, 1, false, "once it is shared")
	lone.apply(entry(1, Command{Step: Surrender}), 1)
	next(lone, 1, true, "after a surrender")
	next(lone, 1, false, "when the surrender is not the last entry")

	next(grown, 2, true, "in a new nest")
	next(grown, 1, false, "after the nest has had a second replica")
}
