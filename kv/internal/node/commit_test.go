package node

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// In a transaction over both, the nest of first is the anchor.
var first, second = keyIn(0, "a"), keyIn(2, "b")

func transfer() []cell.Op { return []cell.Op{put(first, "v"), put(second, "v")} }

// watchSteps fails the test if a nest is sent the same prepare or commit twice.
// The first command of the lost kind is applied, and its reply does not come. The
// result returns the attempts that have taken a step.
func (r *rig) watchSteps(lost state.Step) (attempts func(state.Step) []state.TxnID) {
	var mu sync.Mutex
	taken := map[state.Step][]state.TxnID{}
	attempts = func(step state.Step) []state.TxnID {
		mu.Lock()
		defer mu.Unlock()
		return taken[step]
	}
	r.intercept(func(local localFunc, q *msg.Request, reply func(msg.Reply)) {
		step, a := q.Command.Step, q.Command.Txn
		if q.Verb != msg.Propose || step != state.Prepare && step != state.Commit {
			local(q, reply)
			return
		}
		mu.Lock()
		if slices.Contains(taken[step], a) {
			r.t.Errorf("step %d of %+v is sent again", step, a)
		}
		taken[step] = append(taken[step], a)
		lose := step == lost && len(taken[step]) == 1
		mu.Unlock()
		local(q, func(p msg.Reply) {
			if lose {
				p = msg.Reply{Outcome: msg.InDoubt}
			}
			reply(p)
		})
	})
	return attempts
}

// commit tries until no lock is in the way.
func (r *rig) commit(ops []cell.Op) (err error) {
	eventually(r.t, "a transaction meets no lock", func() bool {
		_, err = r.Commit(r.ctx, ops, 0)
		return !errors.Is(err, fault.ErrConflict)
	})
	return err
}

func TestLostPrepareIsNotSentAgainAndItsAttemptNeverCommits(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	attempts := r.watchSteps(state.Prepare)
	must(t, r.commit(transfer()))
	if committed := attempts(state.Commit); len(committed) != 1 || committed[0] == attempts(state.Prepare)[0] {
		t.Errorf("of %v, %v committed", attempts(state.Prepare), committed)
	}
	r.wantValue(second, "v")
}

func TestCommitInDoubtIsNeitherRepeatedNorAborted(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	attempts := r.watchSteps(state.Commit)
	if err := r.commit(transfer()); err != nil || len(attempts(state.Commit)) != 1 {
		t.Fatalf("%v gave %v", attempts(state.Commit), err)
	}
	r.wantValue(second, "v")
	r.wantValue(first, "v")
}

func TestAttemptPastItsDeadlineDoesNotCommit(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	attempts := r.watchSteps(0)
	r.hooks.Store("transaction/prepared", func() { time.Sleep(5*time.Second + r.Cluster.Settings().Lease) })
	must(t, r.commit(transfer()))
	if attempts(state.Commit)[0] == attempts(state.Prepare)[0] {
		t.Error("the late attempt committed")
	}
}

func TestTransactionLocksTheAbsentKeysThatItRead(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	intruded := make(chan error, 1)
	r.hooks.Store("transaction/prepared", func() {
		_, err := r.Commit(r.ctx, []cell.Op{{Action: cell.Put, Key: second, If: cell.IfVersion}}, 0)
		intruded <- err
	})
	must(t, r.commit([]cell.Op{{Action: cell.Check, Key: second, If: cell.IfVersion}, put(first, "v")}))
	if err := <-intruded; !errors.Is(err, fault.ErrConflict) {
		t.Errorf("a write in the midst of the transaction gave %v", err)
	}
	r.write(put(second, "later"))
}

func TestFetchThatMeetsAMoveFindsAllItsCellsBeforeItTriesAgain(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	var ops []cell.Op
	for home := range ident.Nest(nestCount) {
		key := keyIn(home, "k")
		r.write(put(key, key))
		r.move(key, (home+1)%nestCount)
		r.wantValue(key, key) // It waits for the move's locks.
		r.Hints.Learn(key, (home+2)%nestCount)
		ops = append(ops, cell.Op{Action: cell.Fetch, Key: key})
	}
	var tries atomic.Int64
	r.intercept(func(local localFunc, q *msg.Request, reply func(msg.Reply)) {
		if q.Verb == msg.Transact {
			tries.Add(1)
		}
		local(q, reply)
	})
	results, err := r.Commit(r.ctx, ops, 0)
	must(t, err)
	for i, op := range ops {
		if string(results[i].Value) != op.Key {
			t.Errorf("%s was fetched as %+v", op.Key, results[i])
		}
	}
	if tries.Load() != 2 {
		t.Errorf("it took %d tries", tries.Load())
	}
}

func TestRefusalByTheAnchorUndoesEveryPrepare(t *testing.T) {
	t.Parallel()
	r, ops := newMember(t, nil), transfer()
	ops[0].If = cell.IfExists
	if _, err := r.Commit(r.ctx, ops, 0); !errors.Is(err, fault.ErrConflict) {
		t.Fatalf("a failed condition gave %v", err)
	}
	r.wantValue(second, "")
}

func TestRetryDoesNotMeetTheLocksOfItsOwnAbortedAttempt(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	r.intercept(func(local localFunc, q *msg.Request, reply func(msg.Reply)) {
		if q.Command.Step == state.Abort {
			time.Sleep(100 * time.Millisecond) // As over a slow link.
		}
		local(q, reply)
	})
	r.write(put(first, "v"))
	r.write(put(second, "v"))
	stale := cell.Op{Action: cell.Check, Key: first, If: cell.IfVersion}
	if _, err := r.Commit(r.ctx, []cell.Op{stale, put(second, "w")}, 0); !errors.Is(err, fault.ErrConflict) {
		t.Fatalf("a failed condition gave %v", err)
	}
	_, err := r.Commit(r.ctx, transfer(), 0)
	must(t, err)
}

func TestOldLockGoesTheWayOfItsAttempt(t *testing.T) {
	t.Parallel()
	r, dropped := newMember(t, nil), keyIn(0, "dropped")
	slow, _ := r.prepare(2, 0, put(first, "v"))
	dead, _ := r.prepare(2, 0, put(dropped, "v"))
	r.Nest(2).End(dead)
	r.wantValue(dropped, "")

	// The older lock has been looked into as well by now, and must stand.
	if res := r.ask(msg.Request{Verb: msg.Read, Wants: []msg.Want{{Key: first}}}).Results[0]; res.Status != cell.Retryable {
		t.Fatalf("the key of a running attempt was read as %+v", res)
	}
	r.decide(slow, 0, put(second, "v"))
	r.wantValue(first, "v")
	eventually(t, "the commit is forgotten", func() bool {
		return r.ask(msg.Request{Verb: msg.Inquire, Nest: 2, Command: state.Command{Txn: slow}}).TxnStatus == msg.Aborted
	})
}

func TestCellsAndTombstonesThatAreSentHomeLeaveNoTrail(t *testing.T) {
	t.Parallel()
	r, deleted := newMember(t, nil), keyIn(0, "deleted")
	ant := &msg.Ant{From: 1, Homeward: true}
	for _, key := range []string{first, deleted} {
		r.write(put(key, "v"))
		r.move(key, 1)
		ant.Cells = append(ant.Cells, msg.MovingCell{Key: key})
	}
	r.write(cell.Op{Action: cell.Delete, Key: deleted})
	eventually(t, "both are home", func() bool {
		r.ask(msg.Request{Verb: msg.Offer, Ant: ant})
		return r.Nest(0).Meta().Trails == 0 && r.Nest(1).Meta().Cells == 0
	})
	r.wantValue(first, "v")
	r.wantValue(deleted, "")
}
