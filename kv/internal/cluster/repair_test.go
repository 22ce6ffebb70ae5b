package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func impatient(nodes []*node) []*node {
	for _, n := range nodes {
		n.opts.ReplaceAfter = 600 * time.Millisecond
	}
	return nodes
}

func TestFloorReturnsAfterEachLossAndSpreadsOntoANewMember(t *testing.T) {
	w := newWorld(t)
	nodes := impatient(w.list("a", "b", "c", "d", "e"))
	w.start(nodes...)
	w.write("x")
	for _, n := range nodes[:2] {
		n.kill()
		w.wantFloor(3, "x")
	}
	f := w.add("f", "c")
	w.start(f)
	w.eventually("the new member has its share", func() bool { return len(f.Host().Groups()) >= 3 && f.keeps() == 1 })
	w.wantFloor(3, "x")

	// A member that was replaced while it was away drops what it had.
	w.start(nodes[0])
	w.write("y")
	w.wantFloor(3, "x", "y")
}

func TestLostVoterStaysUntilThereIsAReplacement(t *testing.T) {
	w := newWorld(t)
	nodes := impatient(w.list("a", "b", "c"))
	w.start(nodes...)
	a, c := nodes[0], nodes[2]
	c.kill()
	w.eventually("c is overdue", func() bool { return a.observer.floorView().Members[c.Self()].For > 2*a.opts.ReplaceAfter })
	w.write("x")
	for _, nest := range a.View().Nests {
		if !slices.Contains(nest.Voters, c.Self()) {
			t.Fatalf("a voter was removed with no replacement: %+v", nest)
		}
	}
	w.start(w.add("d", "a"))
	w.wantFloor(3, "x")
}

func TestSilentLearnerIsReplaced(t *testing.T) {
	w := newWorld(t)
	a := w.add("a")
	a.opts.Floor = 2
	w.start(a)
	w.write("x")
	b := w.add("b", "a")
	died := errors.New("died on its first snapshot")
	b.point = func(name string) error {
		if strings.HasPrefix(name, "snapshot/") {
			return died
		}
		return nil
	}
	w.wantError(b.stopReason(), died, "")
	w.start(w.add("c", "a"))
	w.wantFloor(2, "x")
}

func TestRepairSurvivesACrashOfTheKeeperAtEachStep(t *testing.T) {
	for _, point := range []string{"floor/enlisted", "floor/swapped"} {
		t.Run(point, func(t *testing.T) {
			w := newWorld(t)
			nodes := w.list("a", "b", "c")
			var crashed atomic.Pointer[node]
			for _, n := range nodes {
				n.point = func(name string) error {
					if name == point && crashed.CompareAndSwap(nil, n) {
						return errors.New("crash")
					}
					return nil
				}
			}
			w.start(nodes...)
			w.write("x")
			d := w.add("d", "a", "b", "c")
			w.must(d.open(w.ctx))
			w.eventually("a keeper crashes", func() bool { return crashed.Load() != nil })
			_ = crashed.Load().end()
			w.start(crashed.Load())
			w.eventually("d has its share", func() bool { return len(d.Host().Groups()) >= 3 })
			w.wantFloor(3, "x")
		})
	}
}

func TestSilenceIsNotCountedWhileWeHearNobody(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.setCut(a, b, true)
	w.setCut(a, c, true)
	w.eventually("a has been alone for a while", func() bool {
		return !slices.ContainsFunc(a.View().Members, func(m MemberView) bool { return m.ID != a.Self() && m.Silent < 5*tick })
	})
	if m := a.observer.floorView().Members[b.Self()]; m.Up || m.For > 2*tick {
		t.Fatalf("a holds its own isolation against b: %+v", m)
	}
}

func TestVisitorChangesTheFloorAndRemovesMembers(t *testing.T) {
	w := newWorld(t)
	nodes := w.list("a", "b", "c", "d")
	v := w.visitor("d")
	w.start(append(nodes, v)...)
	w.write("x")
	w.must(v.SetFloor(w.ctx, 4))
	w.wantFloor(4, "x")
	w.wantError(v.Remove(w.ctx, "d"), fault.ErrInvalid, "kv floor 3")
	w.wantError(v.Remove(w.ctx, "z"), fault.ErrInvalid, "no member")
	w.wantError(v.SetFloor(w.ctx, 0), fault.ErrInvalid, "floor")
	w.must(v.SetFloor(w.ctx, 3))
	w.wantFloor(3, "x")

	nodes[3].kill()
	w.must(v.Remove(w.ctx, "d"))
	w.wantMembers("a", "b", "c")
	w.wantFloor(3, "x")

	w.must(nodes[0].SetFloor(w.ctx, 1))
	w.wantFloor(1, "x")
	for _, n := range nodes[:2] {
		w.must(n.Remove(w.ctx, n.opts.Name))
		w.wantError(n.end(), ErrRemoved, "")
	}
	w.wantMembers("c")
	w.wantFloor(1, "x")
	w.eventually("the visitor turns to the last member", func() bool { return v.Nearest() == nodes[2].Self() })
}

func TestRollingRestartNeverLeavesANestWithoutAKeeper(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	var words []string
	for i, n := range []*node{a, b, c, a, b, c} {
		w.stop(n)
		for _, other := range w.running() {
			for nest := range ident.Nest(testNests) {
				if other.Keeper(nest) == n.Self() {
					t.Fatalf("%s closed while %s took it for the keeper of nest %d", n.addr, other.addr, nest)
				}
			}
		}
		words = append(words, fmt.Sprint(i))
		w.write(words[i])
		w.start(n)
		for nest := range ident.Nest(testNests) {
			if !n.has(nest, words[i]) {
				t.Fatalf("%s is ready, but has not caught up in nest %d", n.addr, nest)
			}
		}
	}
	w.wantFloor(3, words...)
}

func TestReadyTakesAMajorityAndNoMore(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.stop(a, b, c)
	w.must(a.open(w.ctx))
	w.wantError(a.WaitReady(w.briefly(500*time.Millisecond)), fault.ErrUnavailable, "waiting for")
	w.wantError(a.SetFloor(w.briefly(200*time.Millisecond), 1), fault.ErrUnavailable, "majority")
	if v := a.View(); len(v.Members) != 3 || v.Nests[0].Keeper != 0 || len(v.Nests[0].Voters) != 3 {
		t.Fatalf("alone, it sees %+v", v)
	}
	w.stop(a)
	w.start(a, b)
	w.write("x")
}
