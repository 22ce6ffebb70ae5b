package state

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
)

// tryOf returns the first try of a call that acknowledges nothing.
func tryOf(client, number uint64) once.Try {
	return once.Try{Call: once.Call{Client: client, Number: number, Acked: 1}, Round: 1}
}

func addOne(key string) cell.Op { return cell.Op{Action: cell.Add, Key: key, Delta: 1} }

func (r *replica) try(step Step, t once.Try, ops ...cell.Op) []cell.Result {
	r.t.Helper()
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].Place = uint16(i)
	}
	return slices.Clone(r.apply(entry(r.wall, Command{Step: step, Try: t, Ops: ops}), 3).CommandResults[0].Results)
}

func (r *replica) settle(t once.Try, places int) []cell.Result {
	r.t.Helper()
	return r.apply(entry(r.wall, Command{Step: Settle, Try: t, Places: places}), 3).CommandResults[0].Results
}

func wantStatuses(t *testing.T, results []cell.Result, want ...cell.Status) {
	t.Helper()
	if !slices.EqualFunc(results, want, func(res cell.Result, s cell.Status) bool { return res.Status == s }) {
		t.Fatalf("got %+v, want the statuses %v", results, want)
	}
}

// pass has another client write once a second, for so long.
func (r *replica) pass(d time.Duration) {
	key := r.keys(9)[8]
	for range d / time.Second {
		r.wall += int64(time.Second)
		number := uint64(r.wall)
		r.try(Write, once.Try{Call: once.Call{Client: 99, Number: number, Acked: number}}, put(key, "v"))
	}
}

func TestSettleTellsHowEachOpOfATryEndedAfterARestart(t *testing.T) {
	nests := newNests(t)
	r, keys := nests[0], nests[0].keys(4)
	r.accept(Prepare, attempt(1), put(keys[2], "locked"))
	conditional := put(keys[1], "v")
	conditional.If = cell.IfExists
	results := r.try(Write, tryOf(1, 10),
		addOne(keys[0]), conditional, put(keys[1], "v"), addOne(keys[1]), addOne(keys[2]), addOne(nests[1].keys(1)[0]), del(keys[3]))
	wantStatuses(t, results, cell.OK, cell.Failed, cell.OK, cell.NotInteger, cell.Locked, cell.Elsewhere, cell.Absent)
	r.reload()
	results[4], results[5] = cell.Result{Status: cell.Retryable}, cell.Result{Status: cell.Retryable}
	for range 2 {
		if got := r.settle(tryOf(1, 10), len(results)); !reflect.DeepEqual(got, results) {
			t.Fatalf("settled as %+v, want %+v", got, results)
		}
	}
	wantStatuses(t, r.settle(tryOf(2, 10), 1), cell.Retryable)
}

func TestSettledTryIsRefusedForGoodAndTheNextIsNot(t *testing.T) {
	r := newNests(t)[0]
	key, late := r.keys(1)[0], tryOf(1, 10)
	wantStatuses(t, r.settle(late, 1), cell.Retryable)
	for range 2 {
		wantStatuses(t, r.try(Write, late, addOne(key)), cell.StaleCall)
		wantStatuses(t, r.try(Commit, late, put(key, "late")), cell.StaleCall)
		r.reload()
	}
	late.Round++
	wantStatuses(t, r.try(Write, late, addOne(key)), cell.OK)
	wantStatuses(t, r.settle(once.Try{Call: late.Call, Round: once.EveryRound}, 1), cell.OK)
	late.Round++
	wantStatuses(t, r.try(Write, late, addOne(key)), cell.StaleCall)
	r.wantValue(key, "1")
}

func TestTryThatWasSentElsewhereIsNotAppliedWhenItsCellIsBack(t *testing.T) {
	nests := newNests(t)
	home, key := nests[0], nests[0].keys(1)[0]
	home.want(cell.OK, put(key, "0"))
	move(nests, key, 0, 1)
	first := tryOf(1, 10)
	wantStatuses(t, home.settle(first, 1), cell.Retryable)
	wantStatuses(t, nests[1].try(Write, once.Try{Call: first.Call, Round: 2}, addOne(key)), cell.OK)
	move(nests, key, 1, 0)
	wantStatuses(t, home.try(Write, first, addOne(key)), cell.StaleCall)
	home.wantValue(key, "1")
}

func TestOutcomeOfACommitOutlivesItsRecord(t *testing.T) {
	r := newNests(t)[2]
	key := r.keys(1)[0]
	r.apply(entry(r.wall, Command{Step: Commit, Txn: attempt(1), Others: []ident.Nest{0}, Try: tryOf(1, 10), Ops: []cell.Op{put(key, "v")}}), 3)
	r.do(Forget, attempt(1))
	wantStatuses(t, r.try(Commit, tryOf(1, 11), check(key, 0)), cell.Failed)
	r.reload()
	wantStatuses(t, r.settle(tryOf(1, 10), 1), cell.OK)
	wantStatuses(t, r.settle(tryOf(1, 11), 1), cell.Retryable)
}

func TestAcknowledgedCallsTakeNoSpaceAndAreNeverApplied(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	r.settle(tryOf(1, 2), 1)
	for number := uint64(3); number < 1000; number++ {
		r.try(Write, tryOf(1, number), addOne(key))
	}
	wantStatuses(t, r.settle(tryOf(1, 3), 1), cell.OK)
	r.try(Write, once.Try{Call: once.Call{Client: 1, Number: 1000, Acked: 1000}}, addOne(key))
	if rows := r.outcomeRows(); len(rows) != 1 || r.outcomes.bytes > pageOverhead+32 || len(r.outcomes.callers[1].fences) > 0 {
		t.Errorf("%d rows and %d bytes are left", len(rows), r.outcomes.bytes)
	}
	r.reload()
	wantStatuses(t, r.try(Write, tryOf(1, 2), addOne(key)), cell.StaleCall)
	wantStatuses(t, r.settle(tryOf(1, 3), 1), cell.InDoubt)
}

func TestForgottenCallIsUnknownAndNeverApplied(t *testing.T) {
	r := newNests(t)[0]
	key, applied, fenced := r.keys(1)[0], tryOf(1, 10), tryOf(2, 20)
	r.try(Write, applied, addOne(key))
	r.settle(fenced, 1)
	r.pass((keptTicks + sweepTicks) * time.Second)
	r.wall = 0 // The nest's own time does not go back with it.
	r.reload()
	if len(r.outcomes.callers) != 1 {
		t.Fatalf("%d clients are remembered", len(r.outcomes.callers))
	}
	for range 2 {
		wantStatuses(t, r.settle(applied, 1), cell.InDoubt)
		refusal := r.try(Write, fenced, addOne(key))
		wantStatuses(t, refusal, cell.StaleCall)
		// The clients come back, which must not revive their old calls.
		wantStatuses(t, r.try(Write, tryOf(1, uint64(refusal[0].Number)), put(key, "1")), cell.OK)
		wantStatuses(t, r.try(Write, tryOf(2, uint64(refusal[0].Number)), put(key, "1")), cell.OK)
	}
}

func TestStepOfTheClockCostsNoOutcome(t *testing.T) {
	r := newNests(t)[0]
	r.try(Write, tryOf(1, 10), addOne(r.keys(1)[0]))
	r.wall += int64(1000 * time.Hour)
	r.pass(2 * sweepTicks * time.Second)
	wantStatuses(t, r.settle(tryOf(1, 10), 1), cell.OK)
}

func TestOutcomesAreBoundedAndTheBusiestClientLosesItsFirst(t *testing.T) {
	r := newNests(t)[0]
	key := r.keys(1)[0]
	r.try(Write, tryOf(1, 10), addOne(key))
	const noteBytes = 1 << 20
	for number := uint64(10); number < 10+2*maxOutcomeBytes/noteBytes; number++ {
		c := r.outcomes.caller(tryOf(2, number).Call)
		r.outcomes.beginNote(resultsNote).B = make([]byte, noteBytes)
		r.outcomes.addNote(c, number)
		r.pass(time.Second)
		if r.outcomes.bytes > maxOutcomeBytes {
			t.Fatalf("outcomes take %d bytes", r.outcomes.bytes)
		}
	}
	r.reload()
	wantStatuses(t, r.settle(tryOf(1, 10), 1), cell.OK)
	wantStatuses(t, r.settle(tryOf(2, 10), 1), cell.InDoubt)
}

func (r *replica) outcomeRows() map[string]string {
	rows := map[string]string{}
	must(r.t, r.table.Range(Outcomes, "", "", func(key string, value []byte) bool {
		rows[key] = string(value)
		return true
	}))
	return rows
}

func TestReplicaThatRestartsRemembersTheSameAsOneThatDoesNot(t *testing.T) {
	steady, restarting := newNests(t)[0], newNests(t)[0]
	random, key := rand.New(rand.NewPCG(1, 2)), steady.keys(1)[0]
	for now := uint64(1000); now < 4000; now++ {
		// Clients come and go, and some acknowledge late.
		client, number := now/500+random.Uint64N(3), now-random.Uint64N(5)
		c := Command{Step: Write, Ops: slices.Repeat([]cell.Op{addOne(key)}, 1+random.IntN(20))}
		if random.IntN(8) == 0 {
			c = Command{Step: Settle, Places: 2}
		}
		c.Try = once.Try{Call: once.Call{Client: client, Number: number, Acked: number - client%3*400}, Round: random.Uint64N(3)}
		data := entry(int64(now)*int64(time.Second), c)
		if a, b := steady.apply(data, 3).CommandResults, restarting.apply(data, 3).CommandResults; !reflect.DeepEqual(a, b) {
			t.Fatalf("%+v gave %+v and %+v", c.Try, a, b)
		}
		if now%37 == 0 {
			restarting.reload()
		}
	}
	a, b := steady.outcomes, restarting.outcomes
	if !reflect.DeepEqual(steady.outcomeRows(), restarting.outcomeRows()) || a.bytes != b.bytes || a.horizon == 0 {
		t.Errorf("the replicas have %d and %d bytes, and the horizons %d and %d", a.bytes, b.bytes, a.horizon, b.horizon)
	}
}
