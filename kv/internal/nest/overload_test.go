package nest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

var largeValue = strings.Repeat("x", maxEntry)

func (p *peer) writeWithin(timeout time.Duration, op cell.Op) answer {
	return p.ask(msg.Request{Verb: msg.Propose, Timeout: timeout, Command: state.Command{Step: state.Write, Ops: []cell.Op{op}}})
}

// backUp stalls the log, and queues n large writes behind a small one.
func backUp(m *member, n int) (writes []answer, release func()) {
	p, release := m.peer(), m.stall()
	p.write(put("first", "v"))
	synctest.Wait()
	for i := range n {
		writes = append(writes, p.write(put(fmt.Sprint("large", i), largeValue)))
	}
	synctest.Wait()
	return writes, release
}

func TestSmallWritePassesLargeOnesButNotOneOfItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		large, release := backUp(m, 3)
		p := m.peer()
		same, other := p.write(put("large2", "later")), p.write(put("other", "v"))
		release()
		if second, small := large[1].result().Version, other.result().Version; small > second {
			t.Errorf("the small write got version %d, behind the second large one at %d", small, second)
		}
		large[2].result()
		same.result()
		p.wantValue("large2", "later")
	})
}

func TestQueuedWriteIsDroppedAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		large, release := backUp(m, 1)
		defer release()
		p := m.peer()
		p.writeWithin(100*time.Millisecond, put("late", largeValue)).want(msg.Late)
		release()
		large[0].result()
		if res := p.read("late").want(msg.Served).Results[0]; res.Status != cell.Absent {
			t.Fatalf("the refused write left its key with status %v", res.Status)
		}
		if left := m.env.Large.pending.Load(); left != 0 {
			t.Errorf("%d bytes are still counted", left)
		}
	})
}

func TestWriteThatCannotFinishInTimeIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		large, release := backUp(m, 4)
		defer release()
		m.env.Large.measure(maxEntry, 2*time.Second, m.env.Clock.Mono())
		p, start := m.peer(), time.Now()
		p.writeWithin(2*time.Second, put("late", largeValue)).want(msg.Late)
		if waited := time.Since(start); waited > 0 {
			t.Errorf("the refusal took %v", waited)
		}
		small := p.writeWithin(2*time.Second, put("small", "v"))
		release()
		small.result()
		large[3].result()
	})
}

func TestNestsTakeTurnsAtLargeWritesAndPassOneThatIsStuck(t *testing.T) {
	var w LargeWrites
	woken := ""
	a, b := newPipeline(func() { woken += "a" }, &w), newPipeline(func() { woken += "b" }, &w)
	if !w.mayLog(a, 0) {
		t.Fatal("an empty log takes nothing")
	}
	w.logged(a, minLargeBytesInLog, 0)
	if w.mayLog(b, 0) || w.mayLog(a, 0) {
		t.Fatal("a full log takes more")
	}
	if w.add(-minLargeBytesInLog, 0); woken != "b" || w.mayLog(a, 0) || !w.mayLog(b, 0) {
		t.Fatalf("the turn is not b's; %q were woken", woken)
	}
	if w.logged(b, minLargeBytesInLog, 0); !w.mayLog(a, maxHeadOfLineWait+1) {
		t.Fatal("a stuck nest holds up the others")
	}
}
