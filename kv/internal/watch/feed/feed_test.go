package feed

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func event(kind change.Kind, key string, version uint64) change.Event {
	return change.Event{Kind: kind, Key: key, Cell: cell.Cell{Version: version}}
}

func TestAVersionIsTakenOnlyWhenEveryNestHasPassedIt(t *testing.T) {
	m := newMerger(4)
	m.include([]ident.Nest{0, 1})
	step := func(nest ident.Nest, want string, through uint64, events ...change.Event) {
		t.Helper()
		m.add(nest, &change.Page{Events: events, Through: through})
		got := ""
		for _, commit := range m.take() {
			got += fmt.Sprint(" ", commit[0].Version)
			for _, e := range commit {
				got += e.Key
			}
		}
		if got != want {
			t.Fatalf("took %q, want %q", got, want)
		}
	}
	step(0, "", 9, event(change.Put, "c", 5), event(change.Put, "b", 7), event(change.DeleteRange, "r", 9))
	step(1, " 5c", 6, event(change.Put, "d", 7)) // Only a part of version 7.
	if q, _ := m.query(1); q.After != 6 || q.Skip != 1 {
		t.Fatalf("the next query is %+v", q)
	}
	m.include([]ident.Nest{0, 1, 2})
	step(1, "", 9, event(change.Delete, "a", 7), event(change.DeleteRange, "r", 9))
	step(2, " 7abde 9r", 9, event(change.Put, "e", 7))
}

func TestCommitsArriveInPiecesOfAnySize(t *testing.T) {
	var out bytes.Buffer
	s := &stream{out: &out, at: position{cluster: 1, feed: 2}}
	sent := [][]change.Event{{event(change.Delete, "a", 3)}, {event(change.Delete, "b", 4), event(change.Delete, "c", 4)}}
	if err := s.sendCommits(sent); err != nil {
		t.Fatal(err)
	}
	for size := 1; size <= out.Len(); size++ {
		var got [][]change.Event
		d := decoder{each: func(c *Commit) error { got = append(got, c.Events); return nil }}
		for piece := range slices.Chunk(out.Bytes(), size) {
			if _, err := d.Write(piece); err != nil {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(got, sent) {
			t.Fatalf("in pieces of %d: %+v", size, got)
		}
	}
}

func FuzzCursorAndStream(f *testing.F) {
	f.Add("1f-2-30")
	f.Add("1f-2-030 ")
	f.Add("\x00\x00\x00\x03\x01\x00\x00")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := parseCursor(text); err == nil && p.cursor() != text || err != nil && !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%q is read as %+v, %v", text, p, err)
		}
		d := decoder{each: func(*Commit) error { return nil }}
		if n, err := d.Write([]byte(text)); err == nil && n != len(text) {
			t.Errorf("took %d of %d bytes", n, len(text))
		}
	})
}
