package kv_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func scan(t *testing.T, db *kv.DB, r kv.Range, opts ...kv.ScanOption) (cells []kv.Cell) {
	t.Helper()
	for c, err := range db.Scan(t.Context(), r, opts...) {
		must(t, err)
		cells = append(cells, c)
	}
	return cells
}

func keysOf(cells []kv.Cell) (keys []string) {
	for _, c := range cells {
		keys = append(keys, c.Key)
	}
	return keys
}

func TestScanListsARangeInByteOrder(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		keys := []string{"\x00", "a", "a\x00", "a\xff", "a\xff\xff", "b", "\xff", "\xff\xff"}
		for i := range 3000 {
			keys = append(keys, fmt.Sprintf("n/%04d", i))
		}
		slices.Sort(keys)
		var ops []kv.Op
		for _, key := range keys {
			ops = append(ops, kv.PutOp(key, []byte(key)))
		}
		_, err := db.Batch(t.Context(), ops)
		must(t, err)

		for _, c := range []struct {
			r    kv.Range
			opts []kv.ScanOption
			want []string
		}{
			{kv.Range{}, nil, keys},
			{kv.Prefix("a"), nil, keys[1:5]},
			{kv.Prefix("a\xff"), nil, keys[3:5]},
			{kv.Prefix("\xff"), nil, keys[len(keys)-2:]},
			{kv.Range{Start: "a\x00", End: "b"}, nil, keys[2:5]},
			{kv.Range{Start: "b", End: "a"}, nil, nil},
			{kv.Prefix("n/"), []kv.ScanOption{kv.Limit(7)}, keys[6:13]},
		} {
			if got := keysOf(scan(t, db, c.r, c.opts...)); !slices.Equal(got, c.want) {
				t.Errorf("%q gave %d keys, from %.20q; want %d", c.r, len(got), got[:min(len(got), 8)], len(c.want))
			}
		}
		if c := scan(t, db, kv.Prefix("b"), kv.KeysOnly())[0]; c.Value != nil || c.Version == 0 {
			t.Errorf("a scan of keys gave %+v", c)
		}
		if n, err := db.Count(t.Context(), kv.Prefix("n/")); n != 3000 || err != nil {
			t.Errorf("Count = %d, %v", n, err)
		}
	})
}

func TestScanLoopMayDeleteWhatItFinds(t *testing.T) {
	t.Parallel()
	db := openDir(t, t.TempDir())
	for i := range 600 {
		put(t, db, fmt.Sprint(i), "v")
	}
	for c, err := range db.Scan(t.Context(), kv.Range{}) {
		must(t, err)
		must(t, db.Delete(t.Context(), c.Key))
	}
	if left := scan(t, db, kv.Range{}); len(left) > 0 {
		t.Fatalf("%d cells are left", len(left))
	}
}
