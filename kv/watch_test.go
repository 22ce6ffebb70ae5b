package kv_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// A mirror follows a watch, as an application's cache would.
type mirror struct {
	t      *testing.T
	next   func() (kv.Event, error, bool)
	cells  map[string]string
	latest map[string]kv.Version
	synced bool
	resets int
}

func newMirror(t *testing.T, db *kv.DB, r kv.Range) *mirror {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	next, stop := iter.Pull2(db.Watch(ctx, r))
	t.Cleanup(func() { cancel(); stop() })
	return &mirror{t: t, next: next, cells: map[string]string{}, latest: map[string]kv.Version{}}
}

func (m *mirror) step() kv.Event {
	m.t.Helper()
	e, err, _ := m.next()
	must(m.t, err)
	switch key := e.Cell.Key; e.Kind {
	case kv.EventPut:
		if e.Cell.Version < m.latest[key] {
			m.t.Fatalf("%s went back from version %d to %d", key, m.latest[key], e.Cell.Version)
		}
		m.cells[key], m.latest[key] = string(e.Cell.Value), e.Cell.Version
	case kv.EventDelete:
		delete(m.cells, key)
	case kv.EventSynced:
		m.synced = true
	case kv.EventReset:
		clear(m.cells)
		m.synced = false
		m.resets++
	}
	return e
}

// reach reads on until the mirror shows want.
func (m *mirror) reach(want map[string]string) {
	m.t.Helper()
	for !m.synced || len(m.cells) != len(want) || !maps.Equal(m.cells, want) {
		m.step()
	}
}

func TestWatchTellsThePresentAndThenEachChangeOnce(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		put(t, db, "w/old", "1")
		m := newMirror(t, db, kv.Prefix("w/"))
		expect := func(kind kv.EventKind, key, value string) {
			t.Helper()
			if e := m.step(); e.Kind != kind || e.Cell.Key != key || string(e.Cell.Value) != value {
				t.Fatalf("got %+v, want %s of %q", e, kind, key)
			}
		}
		expect(kv.EventPut, "w/old", "1")
		expect(kv.EventSynced, "", "")
		put(t, db, "other", "unseen")
		for i := range 30 { // Enough to move it.
			put(t, db, "w/new", fmt.Sprint(i))
			expect(kv.EventPut, "w/new", fmt.Sprint(i))
		}
		must(t, db.Delete(t.Context(), "w/old"))
		expect(kv.EventDelete, "w/old", "")
		put(t, db, "w/new", "brief", kv.TTL(time.Millisecond))
		m.reach(map[string]string{})
	})
}

func TestStalledWatchEndsUpWithTheLatestOfEveryKey(t *testing.T) {
	c := bulkCluster(t, 4, nil)
	mirrors := []*mirror{newMirror(t, c.DB(0), kv.Range{}), newMirror(t, dialAddrs(t, c.Addr(1)), kv.Range{})}
	want := map[string]string{"gone": "soon"}
	put(t, c.DB(0), "gone", "soon")
	for _, m := range mirrors {
		m.reach(want)
	}

	// Nobody reads the watches now. These keys are more than their inboxes hold.
	want = map[string]string{"moved": "v"}
	ops := []kv.Op{kv.DeleteOp("gone")}
	for i := range 3000 {
		key := fmt.Sprint(i, strings.Repeat("-", 2000))
		if ops = append(ops, kv.PutOp(key, []byte("v"))); i%10 == 0 {
			want[key] = "v"
		} else {
			ops = append(ops, kv.DeleteOp(key))
		}
	}
	_, err := c.DB(2).Batch(t.Context(), ops)
	must(t, err)
	draw(t, c.DB(2), c.Name(2), "moved", "v")
	draw(t, c.DB(3), c.Name(3), "moved", "v")
	for _, m := range mirrors {
		m.reach(want)
	}
	if mirrors[0].resets == 0 {
		t.Error("the watch has kept every changed key, with no bound")
	}
}

func TestWatchOutlivesAKeeperAndItsOwnNode(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 3, nil)
		put(t, c.DB(0), "k", "1")
		keeper := c.Index(where(t, c.DB(0), "k").Keeper)
		other := (keeper + 1) % 3
		mirrors := []*mirror{newMirror(t, c.DB(other), kv.Range{}), newMirror(t, dialMembers(t, c, c.Addr(keeper), c.Addr(other)), kv.Range{})}
		for _, m := range mirrors {
			m.reach(map[string]string{"k": "1"})
		}
		c.Kill(keeper)
		wantValue(t, c.DB(other), "k", "1")
		put(t, c.DB(other), "k", "2")
		for _, m := range mirrors {
			m.reach(map[string]string{"k": "2"})
		}
		if mirrors[0].resets != 0 || mirrors[1].resets != 1 {
			t.Errorf("%d resets on a node that stayed up, and %d on a client of the one that died", mirrors[0].resets, mirrors[1].resets)
		}
	})
}

func TestWatchThatIsCutOffMovesOnOrSaysSo(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 3, nil)
		stuck, mobile := newMirror(t, c.DB(2), kv.Range{}), newMirror(t, dialMembers(t, c, c.Addr(2), c.Addr(0)), kv.Range{})
		stuck.reach(map[string]string{})
		mobile.reach(map[string]string{})
		c.Isolate(2)
		eventually(t, func() error {
			_, err := c.DB(0).Put(t.Context(), "k", []byte("v"))
			return err
		})
		ended := make(chan error)
		go func() {
			_, err, _ := stuck.next()
			ended <- err
		}()
		mobile.reach(map[string]string{"k": "v"})
		wantErr(t, <-ended, kv.ErrUnavailable)
	})
}
