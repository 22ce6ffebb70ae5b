package cluster

import (
	"errors"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

func TestWipedNodeRejoinsAsANewMemberAtOnce(t *testing.T) {
	for name, change := range map[string]func(*node){
		"same command": func(*node) {},
		"same name":    func(n *node) { n.addr = "elsewhere" },
		"same address": func(n *node) { n.opts.Name = "renamed" },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			nodes := w.list("a", "b", "c")
			for _, n := range nodes {
				n.opts.ReplaceAfter = time.Hour
			}
			w.start(nodes...)
			w.write("x")
			c, old := nodes[2], nodes[2].Self()
			c.kill()
			before := c.copyDir()
			c.wipe()
			change(c)
			w.start(c)
			if c.Self() == old || c.Settings() != nodes[0].Settings() {
				t.Fatalf("came back as %v of %+v", c.Self(), c.Settings())
			}
			w.wantFloor(3, "x")
			w.wantMembers("a", "b", c.opts.Name)

			ghost := w.add("ghost")
			ghost.opts.Dir = before
			w.wantError(ghost.stopReason(), ErrRemoved, "empty its directory")
		})
	}
}

func TestWipedFounderDoesNotFoundASecondCluster(t *testing.T) {
	w := newWorld(t)
	a := w.add("a")
	w.start(a, w.add("b", "a"), w.add("c", "a"))
	w.write("x")
	w.wantFloor(3, "x")
	a.kill()
	a.wipe()
	w.wantError(a.open(w.ctx), fault.ErrInvalid, "--join")
	a.opts.Join = []string{"a"}
	w.wantError(a.open(w.ctx), fault.ErrInvalid, "--join")
	a.opts.Join = []string{"b"}
	w.start(a)
	w.wantFloor(3, "x")
}

func TestLiveMemberCannotBeEvictedByItsName(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	impostor := w.add("d", "a", "b", "c")
	for _, victim := range []*node{a, b, c} {
		impostor.opts.Name = victim.opts.Name
		w.wantError(impostor.open(w.ctx), fault.ErrInvalid, "another name")
	}

	// Nor when the registry's keeper cannot reach it, but another member can.
	keeper, victim := a, b
	for _, n := range []*node{b, c} {
		if n.Self() == a.View().Registry.Keeper {
			keeper, victim = n, a
		}
	}
	w.setCut(keeper, victim, true)
	impostor.opts.Name = victim.opts.Name
	w.wantError(impostor.open(w.briefly(time.Second)), fault.ErrUnavailable, "")
	if r := keeper.members.roster(); len(r.Retired) > 0 || victim.Err() != nil {
		t.Fatalf("evicted: %+v", r)
	}
}

func TestOldCopyOfADirectoryStopsAndStaysStopped(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.stop(c)
	old := c.snapshotDir()
	w.start(c)
	w.stop(a, b, c)

	// Started often enough alone, the copy shows a higher count than the original.
	c.opts.Dir = old
	for range 2 {
		w.must(c.open(w.ctx))
		w.stop(c)
	}
	w.start(a, b)
	w.wantError(c.stopReason(), ErrOldCopy, "empty it")
	w.stop(a, b)
	w.wantError(c.open(w.ctx), ErrOldCopy, old)
}

func TestCopyTakenDuringTheLatestRunIsCaughtByItsKeeper(t *testing.T) {
	w := newWorld(t)
	_, _, c := w.trio()
	w.stop(c)
	old := c.copyDir()
	w.start(c)
	for _, word := range []string{"x", "y"} { // The second shows that the first was acknowledged.
		w.write(word)
		w.wantFloor(3, word)
	}
	c.kill()

	// With the record of the latest start, only its short log gives it away.
	s, err := openOffline(old)
	w.must(err)
	rec := c.members.record()
	rec.LogCreated = 0
	w.must(errors.Join(rec.write(s), s.Close()))
	c.opts.Dir = old
	w.wantError(c.stopReason(), ErrOldCopy, "empty it")
}

func TestMemberLearnsOfAStartThatItCouldNotSee(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.stop(c)
	old := c.snapshotDir()
	w.setCut(b, c, true)
	w.must(c.open(w.ctx))
	w.eventually("b hears from a that c has started again", func() bool {
		return b.members.record().Incarnations[c.Self()].Boot == 2
	})
	w.stop(a, c)
	w.setCut(b, c, false)
	c.opts.Dir = old
	w.wantError(c.stopReason(), ErrOldCopy, "empty it")
}

func TestJoinerThatCrashesOnceAdmittedKeepsItsPlace(t *testing.T) {
	w := newWorld(t)
	a, b := w.add("a"), w.add("b", "a")
	crash := errors.New("crash")
	b.point = func(string) error { return crash }
	w.start(a)
	w.wantError(b.open(w.ctx), crash, "")
	b.point = nil
	w.start(b)
	w.wantFloor(2)
	if r := a.members.roster(); len(r.Members) != 2 || len(r.Retired) != 0 {
		t.Fatalf("the roster is %+v", r)
	}
}

func TestIncarnationKnowsWhichStartsCanFollowIt(t *testing.T) {
	known := incarnation{Boot: 5, Nonce: 50}
	for _, tc := range []struct {
		boot   uint64
		nonces []uint64
		old    bool
	}{
		{5, []uint64{50, 40}, false},
		{7, []uint64{70, 60, 50}, false},
		{99, []uint64{990}, false},
		{4, []uint64{40}, true},
		{5, []uint64{51, 40}, true},
		{6, []uint64{60, 51}, true},
	} {
		if got := known.contradicts(tc.boot, tc.nonces); got != tc.old {
			t.Errorf("start %d with %v: old copy = %v", tc.boot, tc.nonces, got)
		}
	}
}

func TestAllMembersMayMoveAtOnce(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.write("x")
	v := w.visitor("a", "a2")
	w.start(v)
	w.stop(a, b, c)
	for _, n := range []*node{a, b, c} {
		n.addr, n.opts.Join = n.addr+"2", []string{"a2"}
	}
	w.start(a, b, c)
	w.write("y")
	w.wantFloor(3, "x", "y")
	w.eventually("the roster has the new addresses", func() bool {
		for _, m := range v.members.roster().Members {
			if m.Addr != m.Name+"2" || v.Conn(m.ID) == nil {
				return false
			}
		}
		return true
	})
}
