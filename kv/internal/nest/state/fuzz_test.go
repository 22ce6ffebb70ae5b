package state

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
)

// Any entry is applied or refused, and what it leaves can be loaded again.
func FuzzApply(f *testing.F) {
	ops := []cell.Op{put("a", "1"), {Action: cell.Add, Key: "b", Delta: 2}, del("c"), ExpireOp("d", 5), {Action: cell.Arrive, Key: "e"}}
	for step := Write; step <= Surrender; step++ {
		f.Add(entry(7, Command{Step: step, Ops: ops, Txn: attempt(1), Others: []ident.Nest{1}}, Command{Step: Resolve, Txn: attempt(1)}))
	}
	try := once.Try{Call: once.Call{Client: 1, Number: 9, Acked: 8}, Round: 1}
	f.Add(entry(7, Command{Step: Write, Ops: ops, Try: try}, Command{Step: Settle, Try: try, Places: 2}, Command{Step: Commit, Ops: ops[:1], Try: try}))
	r := newNests(f)[0]
	f.Fuzz(func(t *testing.T, data []byte) {
		r.t = t
		r.reload()
		defer r.table.Rollback()
		if _, err := r.tryApply(data, 3); err != nil {
			return
		}
		before := r.State
		r.reload()
		if before.meta != r.meta || before.outcomes.bytes != r.outcomes.bytes || len(before.prepared) != len(r.prepared) || !reflect.DeepEqual(before.commits, r.commits) {
			t.Errorf("%+v was loaded as %+v", before, r.State)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(Record{Kind: Live, Cell: cell.Cell{Value: []byte("v"), Version: 300, Expires: 5}}.Encode())
	f.Add(Record{Kind: Tombstone, Cell: cell.Cell{Version: 1}}.Encode())
	f.Add(Record{Kind: Trail, Nest: 1023}.Encode())
	f.Add([]byte{byte(Unreadable)})
	f.Fuzz(func(t *testing.T, data []byte) {
		rec, err := DecodeRecord("k", data)
		if err != nil {
			wantCorrupt(t, err)
		} else if again, err := DecodeRecord("k", rec.Encode()); err != nil || !reflect.DeepEqual(rec, again) {
			t.Errorf("%+v came back as %+v, %v", rec, again, err)
		}
	})
}

func FuzzMeta(f *testing.F) {
	f.Add(Meta{Counter: 1 << 40, LeasesEnabled: true, Cells: 2, Bytes: 3, Trails: 4}.Encode())
	f.Add([]byte{0, 2})
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := DecodeMeta(data)
		if err != nil {
			wantCorrupt(t, err)
		} else if again, err := DecodeMeta(m.Encode()); err != nil || m != again {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

func wantCorrupt(t *testing.T, err error) {
	if !errors.Is(err, fault.ErrCorrupt) {
		t.Errorf("%v is not reported as damage", err)
	}
}

func TestStoredFormsNeverChange(t *testing.T) {
	for want, got := range map[string][]byte{
		"\x01\x07\x12v":            Record{Kind: Live, Cell: cell.Cell{Value: []byte("v"), Version: 7, Expires: 9}}.Encode(),
		"\x03\x05":                 Record{Kind: Trail, Nest: 5}.Encode(),
		"\x07\x01\x00\x02\x04\x06": Meta{Counter: 7, LeasesEnabled: true, Cells: 1, Bytes: 2, Trails: 3}.Encode(),
	} {
		if !bytes.Equal(got, []byte(want)) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEntriesOfFormat1KeepTheirLayout(t *testing.T) {
	r := newNests(t)[0]
	for data, want := range map[string]Command{
		"\x02\x01\x01\x01\x01k\x01v":   {Step: Write, Ops: []cell.Op{put("k", "v")}},
		"\x02\x04\x00\x02\x01\x03\x00": {Step: Resolve, Txn: attempt(3)},
	} {
		e, err := r.Prefetch([]byte(data), false)
		if must(t, err); e.format != Format1 || e.wall != 1 || !reflect.DeepEqual(e.commands, []Command{want}) {
			t.Errorf("%q was read as %+v", data, e)
		}
		e.reset()
	}
}
