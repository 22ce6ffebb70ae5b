package state

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A handover takes the steps of its batches by hand.
type handover struct {
	ident.Handover
	from, to *replica
}

// handOverAll hands the whole share of one nest to another.
func handOverAll(number uint64, from, to *replica) handover {
	return handover{ident.Handover{Number: number, Hashes: from.Home().Share[0], From: from.nest, To: to.nest}, from, to}
}

func (r *replica) run(c Command) CommandResult { return r.apply(entry(r.wall, c), 3).CommandResults[0] }

func (h handover) txn() TxnID { return TxnID{Anchor: h.To, Term: 5, Number: h.Number} }

func (h handover) lock(keys cell.Range) Command {
	return Command{Step: Prepare, Txn: h.txn(), Spans: Spans{{Keys: keys, Hashes: h.Hashes, Changes: true}}, Batch: &Batch{Handover: h.Handover}}
}

// give prepares a batch of at most so many rows, and returns the new home's part.
func (h handover) give(rows int) Command {
	h.from.t.Helper()
	home := h.to.Home()
	cursor, _ := home.Cursor(h.Handover)
	c := h.lock(cell.Range{Start: cursor})
	refused := h.from.run(c).Refused
	ops, span, _, err := h.from.ReadBatch(c.Spans[0], rows)
	must(h.from.t, err)
	c.Spans = Spans{span}
	for _, op := range ops {
		c.Ops = append(c.Ops, cell.Op{Action: cell.Give, Key: op.Key})
	}
	if refused || h.from.run(c).Refused {
		h.from.t.Fatalf("nest %d refused %+v", h.From, c)
	}
	return Command{Step: Commit, Txn: h.txn(), Ops: ops, Spans: c.Spans, Batch: &Batch{h.Handover, h.from.Meta().Counter}}
}

// batch carries out one batch, with a restart after each step.
func (h handover) batch(rows int) {
	h.from.t.Helper()
	take := h.give(rows)
	h.from.reload()
	if out := h.to.run(take); out.Refused {
		h.from.t.Fatalf("nest %d refused %+v: %+v", h.To, take, out)
	}
	h.to.reload()
	h.from.do(Resolve, h.txn())
	h.from.reload()
}

func (r *replica) wantSentTo(next ident.Nest, key string) {
	r.t.Helper()
	if res := r.want(cell.Elsewhere, put(key, "lost")); res.Nest != next {
		r.t.Errorf("nest %d sends %s to nest %d, want %d", r.nest, key, res.Nest, next)
	}
}

func TestHomeFollowsTheCursor(t *testing.T) {
	nests := newNests(t)
	keys := nests[0].keys(4)
	mortal := put(keys[0], "v")
	mortal.TTL = time.Second
	version := nests[0].want(cell.OK, mortal).Version
	nests[0].want(cell.OK, put(keys[2], "v"))
	h := handOverAll(1, nests[0], nests[1])

	h.batch(1)
	nests[0].wantSentTo(1, keys[0])
	nests[0].wantSentTo(1, keys[1])
	nests[1].wantSentTo(0, keys[2])
	nests[1].wantSentTo(0, keys[3])
	nests[1].want(cell.OK, put(keys[1], "v"))
	nests[0].want(cell.OK, put(keys[3], "v"))

	h.batch(10)
	for _, key := range keys {
		nests[0].wantSentTo(1, key)
		nests[1].wantValue(key, "v")
	}
	if from, to := nests[0].Meta(), nests[1].Meta(); from.Cells != 0 || from.Bytes != 0 || to.Cells != 4 || nests[1].record(keys[0]).Version != version {
		t.Errorf("the nests count %+v and %+v", from, to)
	}
	for i, want := range []int{0, 1} {
		if due, err := nests[i].Overdue(nests[i].FetchDeadlines(10), int64(time.Hour), 10); err != nil || len(due) != want {
			t.Errorf("nest %d would expire %v (%v)", i, due, err)
		}
	}
}

func TestTheOldHomeLocksAbsentKeysToo(t *testing.T) {
	nests := newNests(t)
	absent := nests[0].keys(1)[0]
	h := handOverAll(1, nests[0], nests[1])
	h.give(10)
	nests[0].reload()
	nests[0].want(cell.Locked, put(absent, "lost"))
	nests[0].refuse(cell.Locked, Prepare, attempt(1), check(absent, 0))
	nests[0].refuse(cell.Locked, Commit, attempt(2), put(absent, "lost"))
	nests[0].do(Abort, h.txn())
	nests[0].want(cell.OK, put(absent, "kept"))
}

func TestASpanIsRefusedOverAnyLockInIt(t *testing.T) {
	nests := newNests(t)
	keys := nests[0].keys(3)
	h := handOverAll(1, nests[0], nests[1])
	nests[0].accept(Prepare, attempt(1), put(keys[1], "v"))
	if !nests[0].run(h.lock(cell.Range{})).Refused {
		t.Error("the old home locked a span with a locked, absent key in it")
	}
	other := func(number uint64, keys cell.Range, hashes ident.Interval) bool {
		return !nests[0].run(Command{Step: Prepare, Txn: attempt(number), Spans: Spans{{Keys: keys, Hashes: hashes}}}).Refused
	}
	if !other(2, cell.Range{End: keys[1]}, h.Hashes) || !other(3, cell.Range{Start: keys[2]}, h.Hashes) || !other(4, cell.Range{}, nests[1].Home().Share[0]) {
		t.Error("a span was refused for a lock outside it")
	}
	if other(5, cell.Range{End: keys[0]}, ident.AllHashes()) {
		t.Error("two transactions have locked the same span")
	}
}

func TestTheNewHomeRefusesABatchWhileItsGuestIsLocked(t *testing.T) {
	nests := newNests(t)
	key := nests[0].keys(1)[0]
	nests[0].want(cell.OK, put(key, "v"))
	move(nests, key, 0, 1)
	nests[1].accept(Prepare, attempt(1), cell.Op{Action: cell.Leave, If: cell.IfAway, Key: key, To: 2})
	if take := handOverAll(1, nests[0], nests[1]).give(10); !nests[1].run(take).Refused {
		t.Error("the nest became the home of a guest that it is about to send away")
	}
}

func TestAKeyDeletedInTheOldHomeComesBackAtAHigherVersion(t *testing.T) {
	nests := newNests(t)
	key := nests[0].keys(1)[0]
	old := nests[0].want(cell.OK, put(key, "v")).Version
	nests[0].want(cell.OK, del(key))
	handOverAll(1, nests[0], nests[1]).batch(10)
	if again := nests[1].want(cell.OK, put(key, "v")).Version; again <= old {
		t.Errorf("version %d came after %d", again, old)
	}
}

func TestATrailToTheNewHomeCollapses(t *testing.T) {
	nests := newNests(t)
	keys, large := nests[0].keys(3), strings.Repeat("v", 2*maxPrefetchedValue)
	for i, host := range []ident.Nest{1, 1, 2} {
		nests[0].want(cell.OK, put(keys[i], large))
		move(nests, keys[i], 0, host)
	}
	nests[1].want(cell.OK, del(keys[1]))
	handOverAll(1, nests[0], nests[1]).batch(10)

	nests[1].wantValue(keys[0], large)
	nests[1].wantSentTo(2, keys[2])
	guests, err := nests[1].guests()
	must(t, err)
	if m := nests[1].Meta(); len(guests) > 0 || nests[1].record(keys[1]).Kind != Nothing || m.Cells != 1 || m.Trails != 1 || nests[0].Meta().Trails != 0 {
		t.Errorf("the new home has the guests %q, %+v for the deleted key, and %+v", guests, nests[1].record(keys[1]), m)
	}
}

func TestAMovePlannedForOtherHomesIsRefused(t *testing.T) {
	nests := newNests(t)
	keys := nests[0].keys(2)
	nests[0].want(cell.OK, put(keys[0], "v"))
	nests[0].want(cell.OK, put(keys[1], "v"))
	move(nests, keys[1], 0, 2)
	handOverAll(1, nests[0], nests[1]).batch(10)

	// Each of these would leave the cell where its home's trail does not lead.
	nests[0].refuse(cell.Failed, Commit, attempt(1), cell.Op{Action: cell.Arrive, If: cell.IfHome, Key: keys[1], From: 2})
	nests[1].refuse(cell.Failed, Commit, attempt(2), cell.Op{Action: cell.Arrive, If: cell.IfAway, Key: keys[1], From: 2})
	nests[1].refuse(cell.Failed, Prepare, attempt(3), cell.Op{Action: cell.Leave, If: cell.IfAway, Key: keys[0], To: 2})
	nests[2].refuse(cell.Failed, Prepare, attempt(4), cell.Op{Action: cell.Leave, If: cell.IfHome, Key: keys[1], To: 0})
}

func TestOnlyTheNextBatchOfACurrentHandoverIsTaken(t *testing.T) {
	nests := newNests(t)
	for _, key := range nests[0].keys(2) {
		nests[0].want(cell.OK, put(key, "v"))
	}
	there := handOverAll(1, nests[0], nests[1])
	there.batch(1)
	if !nests[0].run(there.lock(cell.Range{})).Refused {
		t.Error("a batch began behind the cursor")
	}
	there.batch(10)
	handover{ident.Handover{Number: 2, Hashes: there.Hashes, From: 1, To: 0}, nests[1], nests[0]}.batch(10)
	if !nests[1].run(there.give(1)).Refused {
		t.Error("a handover began again after its hashes had been handed back")
	}
}

func TestPagesFromBothSidesOfABatchDoNotCover(t *testing.T) {
	nests := newNests(t)
	keys := nests[0].keys(2)
	for _, key := range keys {
		nests[0].want(cell.OK, put(key, "v"))
	}
	homes := func() []Home { return []Home{nests[0].Home(), nests[1].Home(), nests[2].Home()} }
	before := homes()
	handOverAll(1, nests[0], nests[1]).batch(1)
	after := homes()
	gap, twice := []Home{after[0], before[1], after[2]}, []Home{before[0], after[1], after[2]}
	got := []bool{
		CoverOnce(before, "", ""), CoverOnce(after, "", ""), CoverOnce(gap, keys[1], ""),
		CoverOnce(gap, "", ""), CoverOnce(twice, "", keys[0]), CoverOnce(after[:2], "", ""),
	}
	if want := []bool{true, true, true, false, false, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestABatchIsBoundedInBytes(t *testing.T) {
	nests := newNests(t)
	keys := nests[0].keys(7)
	for _, key := range keys {
		nests[0].want(cell.OK, put(key, strings.Repeat("v", BatchBytes)))
	}
	for hashes, end := range map[ident.Interval]string{ident.AllHashes(): keys[1], nests[1].Home().Share[0]: keys[4]} {
		if _, span, _, err := nests[0].ReadBatch(Span{Hashes: hashes}, BatchRows); err != nil || span.Keys.End != end {
			t.Errorf("a batch of %v ends at %q, want %q (%v)", hashes, span.Keys.End, end, err)
		}
	}
}

func TestAHandoverBackIsNotTakenForEndedWhileTheLastOneIsUnresolved(t *testing.T) {
	nests := newNests(t)
	there := handOverAll(1, nests[0], nests[1])
	nests[1].run(there.give(10))
	back := handover{ident.Handover{Number: 2, Hashes: there.Hashes, From: there.To, To: there.From}, nests[1], nests[0]}
	if home := nests[0].Home(); !home.Share.Covers(back.Hashes) || home.HasTaken(back.Handover) {
		t.Fatalf("before it has resolved the first handover, the old home has %+v", home)
	}
	nests[0].do(Resolve, there.txn())
	back.batch(10)
	if home := nests[0].Home(); !home.HasTaken(back.Handover) {
		t.Errorf("after the handover back it has %+v", home)
	}
}
