package cluster

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

func markReconciled(tables []*store.Table, _ ident.Homes, _ change.Catalog) error {
	for _, t := range tables {
		t.Set(testSpace, "mended", []byte{1})
		t.Commit(t.Mark())
	}
	return nil
}

func TestRecoverMakesAClusterOfTheSurvivors(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.write("x")
	w.wantFloor(3, "x")
	old := a.Settings().Cluster
	_, err := Recover([]string{a.opts.Dir}, newSetMachine, markReconciled)
	w.wantError(err, fault.ErrInUse, a.opts.Dir)
	for _, n := range []*node{b, c, a} {
		n.kill()
	}
	r, err := Recover([]string{a.opts.Dir}, newSetMachine, markReconciled)
	w.must(err)
	if r.Cluster == old || len(r.Forgotten) != 2 || slices.ContainsFunc(r.Nests, func(n NestRecovery) bool { return n.Outcome != MayHaveLost || n.Source != "a" }) {
		t.Fatalf("reported %+v", r)
	}
	w.start(a)
	w.wantFloor(1, "x", "mended")

	if err := b.open(w.ctx); err == nil {
		w.stop(b) // On a busy machine the list may not object in time.
	} else {
		w.wantError(err, fault.ErrInvalid, "another cluster")
	}
	w.wantMembers("a")
	b.wipe()
	c.wipe()
	w.start(b, c)
	w.wantFloor(3, "x", "mended")
}

func TestRecoverTakesTheMostAdvancedReplicaHoweverItIsInterrupted(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.stop(a)
	w.write("x") // Only b and c have it.
	b.kill()
	c.kill()
	interrupted := errors.New("interrupted")
	for steps := 1; steps <= 5; steps++ {
		dirs, left := []string{a.copyDir(), b.copyDir()}, steps
		_, err := recoverWith(dirs, newSetMachine, markReconciled, func(string) error {
			if left--; left == 0 {
				return interrupted
			}
			return nil
		})
		w.wantError(err, interrupted, "")
		first, second := w.add("a", "a", "b", "c"), w.add("b", "a", "b", "c")
		first.opts.Dir, second.opts.Dir = dirs[0], dirs[1]
		if steps > 1 {
			w.wantError(second.open(w.ctx), fault.ErrInvalid, "kv recover")
		}
		slices.Reverse(dirs)
		r, err := Recover(dirs, newSetMachine, markReconciled)
		w.must(err)
		if slices.ContainsFunc(r.Nests, func(n NestRecovery) bool { return n.Outcome != Intact || n.Source != "b" }) {
			t.Fatalf("after %d steps: reported %+v", steps, r)
		}
		w.start(first, second)
		w.wantFloor(2, "x", "mended")
		first.kill()
		second.kill()
	}
}

func TestRecoverReportsNestsThatAreLost(t *testing.T) {
	w := newWorld(t)
	nodes := w.list("a", "b")
	nodes[0].opts.Floor, nodes[1].opts.Floor = 1, 1
	w.start(nodes...)
	w.write("x")
	w.stop(nodes...)
	a := nodes[0]
	r, err := Recover([]string{a.opts.Dir}, newSetMachine, markReconciled)
	w.must(err)
	w.start(a)
	w.wantFloor(1, "mended")
	lost := 0
	for _, n := range r.Nests {
		if n.Outcome == Lost {
			lost++
		}
		if a.has(n.Nest, "x") != (n.Outcome == Intact) {
			t.Errorf("reported %+v", n)
		}
	}
	if lost != testNests/2 {
		t.Errorf("%d nests lost, want half", lost)
	}
}

// damage alters every stored value of key in a stopped node's directory.
func (w *world) damage(dir, key string) {
	path := filepath.Join(dir, storeFile)
	file, err := os.ReadFile(path)
	w.must(err)
	const checksums = 8
	for rest := file; bytes.Contains(rest, []byte(key)); {
		_, rest, _ = bytes.Cut(rest, []byte(key))
		rest[checksums] ^= 0xff
	}
	w.must(os.WriteFile(path, file, 0o600))
}

func TestRecoverThatDamageWouldStopLeavesTheDirectoryUsable(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.trio()
	w.write("precious")
	w.wantFloor(3, "precious")
	w.stop(a, b, c)
	w.damage(a.opts.Dir, "precious")
	_, err := Recover([]string{a.opts.Dir}, newSetMachine, markReconciled)
	w.wantError(err, fault.ErrCorrupt, "precious")
	w.start(a, b, c)
}

func TestJudgePrefersAnIntactReplicaOnlyAmongEquals(t *testing.T) {
	sound, damaged := &survivor{}, &survivor{damage: map[ident.Nest]error{0: fault.ErrCorrupt}}
	at := func(s *survivor, index uint64) survivingReplica {
		return survivingReplica{owner: s, state: replica.GroupState{LastTerm: 2, LastIndex: index}}
	}
	if _, best := pickReplica(0, []survivingReplica{at(damaged, 5), at(sound, 5)}); best != sound {
		t.Error("took the damaged one of two equals")
	}
	if _, best := pickReplica(0, []survivingReplica{at(sound, 4), at(damaged, 5)}); best != damaged {
		t.Error("gave up an entry unasked")
	}
}
