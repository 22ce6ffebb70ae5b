package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/wire"
)

func TestListFoundsOneClusterAtItsFloorHoweverItIsSpelled(t *testing.T) {
	w := newWorld(t)
	nodes := w.list("a", "b", "c", "d", "e")
	nodes[1].opts.Join = []string{"E", "d", "c", "B", "b", "a"}
	w.start(nodes...)
	for _, n := range nodes {
		if n.Settings() != nodes[0].Settings() {
			t.Fatalf("%s founded a cluster of its own", n.addr)
		}
		for _, nest := range n.View().Nests {
			if len(nest.Voters) != DefaultFloor {
				t.Fatalf("%s is ready with %+v", n.addr, nest)
			}
		}
	}
	w.write("x")
	w.wantFloor(3, "x")
	if strings.Contains(w.logged(), `err="the node is still starting"`) {
		t.Error("waiting for a peer to start was logged as trouble")
	}
}

func TestNothingIsFoundedUntilTheWholeListAgrees(t *testing.T) {
	for name, listOfB := range map[string][]string{"one is down": {"a", "b", "c"}, "lists differ": {"a", "b"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ctx := w.briefly(time.Second)
			errs := together([]*node{w.add("a", "a", "b", "c"), w.add("b", listOfB...)}, func(n *node) error {
				err := n.open(ctx)
				if err == nil {
					t.Errorf("%s founded a cluster", n.addr)
				}
				return err
			})
			w.wantError(errs, fault.ErrUnavailable, "same list")
		})
	}
}

func TestFoundersNeedDifferentNames(t *testing.T) {
	w := newWorld(t)
	nodes := w.list("a", "b")
	nodes[1].opts.Name = "a"
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	w.wantError(together(nodes, func(n *node) error { defer cancel(); return n.open(ctx) }), fault.ErrInvalid, "another name")
}

func TestFoundingSurvivesACrashAtEachStep(t *testing.T) {
	for _, point := range []string{"cluster/pledged", "cluster/installed"} {
		t.Run(point, func(t *testing.T) {
			w := newWorld(t)
			crash := errors.New("crash")
			w.must(together(w.list("a", "b", "c"), func(n *node) error {
				n.point = func(name string) error {
					if name == point {
						return crash
					}
					return nil
				}
				if err := n.open(w.ctx); !errors.Is(err, crash) {
					return errors.Join(errors.New("no crash"), err)
				}
				n.point = nil
				return n.ready(w.ctx)
			}))
			w.write("x")
			w.wantFloor(3, "x")
		})
	}
}

func TestPortlessDirectoryGrowsIntoACluster(t *testing.T) {
	w := newWorld(t)
	a := w.add("a")
	a.addr, a.opts.Name = "", ""
	w.start(a)
	w.write("x")
	id := a.Self()
	w.stop(a)

	a.addr, a.opts.Name, a.opts.Join = "a", "a", []string{"a", "b", "c"}
	b, c := w.add("b", a.opts.Join...), w.add("c", "a")
	w.start(a, b, c)
	if a.Self() != id {
		t.Fatal("the id changed")
	}
	w.wantFloor(3, "x")
	w.wantMembers("a", "b", "c")
	w.eventually("every member keeps a nest", func() bool { return a.keeps() > 0 && b.keeps() > 0 && c.keeps() > 0 })

	w.stop(a, b, c)
	a.addr, a.opts.Join = "", nil
	w.wantError(a.open(w.ctx), fault.ErrInvalid, "without a port")
}

func TestReadyJoinerHoldsItsPartOfTheFloor(t *testing.T) {
	w := newWorld(t)
	w.start(w.add("a"))
	w.write("x")
	b := w.add("b", "a")
	w.start(b)
	for _, nest := range b.View().Nests {
		if len(nest.Voters) != 2 || !b.has(nest.Nest, "x") {
			t.Fatalf("ready with %+v", nest)
		}
	}
}

func TestStartRefusesWhatCanNeverWork(t *testing.T) {
	w := newWorld(t)
	identity := func() *wire.Identity {
		id, err := wire.NodeIdentity(wire.NewSecret())
		w.must(err)
		return id
	}
	a, other := w.add("a"), w.add("other")
	a.opts.Identity = identity()
	other.opts.Identity = a.opts.Identity
	w.start(a, other)

	for _, n := range []*node{w.add("b", "a"), w.visitor("a")} {
		w.wantError(n.open(w.ctx), fault.ErrDenied, "joining a")
		n.opts.Identity = identity()
		w.wantError(n.open(w.ctx), fault.ErrDenied, "joining a")
	}
	w.stop(other)
	other.opts.Join = []string{"a", "other"}
	w.eventually("the other cluster is named", func() bool {
		err := other.open(w.ctx)
		if err == nil {
			w.stop(other) // On a busy machine the list may not object in time.
			return false
		}
		w.wantError(err, fault.ErrInvalid, "another cluster")
		return true
	})

	twin := w.add("twin")
	twin.opts.Dir = a.opts.Dir
	w.wantError(twin.open(w.ctx), fault.ErrInUse, a.opts.Dir)
	bad := w.add("bad")
	bad.opts.Name, bad.opts.Nests = "two\nlines", -1
	w.wantError(bad.open(w.ctx), fault.ErrInvalid, "printable")
	w.wantMembers("a")
}

func TestStoredSettingsWinWithAWarning(t *testing.T) {
	w := newWorld(t)
	a := w.add("")
	w.start(a)
	w.stop(a)
	a.opts.Nests, a.opts.Floor, a.opts.Lease = 9, 5, time.Minute
	w.start(a)
	if s := a.Settings(); s.Nests != testNests || s.Lease != DefaultLease || a.View().Floor != DefaultFloor {
		t.Fatalf("settings changed: %+v", s)
	}
	if n := strings.Count(w.logged(), "WARN msg=\"ignoring"); n != 3 {
		t.Fatalf("%d warnings, want 3", n)
	}
}

func TestCreateFillsOnlyAnEmptyDirectory(t *testing.T) {
	w := newWorld(t)
	a := w.add("")
	fill := func(tables []*store.Staging) (err error) {
		for _, table := range tables {
			err = errors.Join(err, table.Put(testSpace, "x", []byte{1}))
		}
		return err
	}
	cut := errors.New("cut short")
	w.wantError(Create(a.opts.Dir, 0, testNests, 0, change.Catalog{}, nil, func(tables []*store.Staging) error { return errors.Join(fill(tables), cut) }), cut, "")
	w.must(Create(a.opts.Dir, 2, testNests, 0, change.Catalog{}, nil, fill))
	w.wantError(Create(a.opts.Dir, 0, testNests, 0, change.Catalog{}, nil, fill), fault.ErrInvalid, "already holds")

	s, err := openOffline(a.opts.Dir)
	w.must(err)
	settings, view, err := ReadSettings(s)
	w.must(errors.Join(err, s.Close()))
	if settings.Nests != testNests || view.Floor != 2 || len(view.Members) != 1 {
		t.Fatalf("read %+v and %+v", settings, view)
	}
	w.start(a)
	w.wantFloor(1, "x")
}
