package kv_test

import (
	"bytes"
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
			for _, opts := range [][]kv.ScanOption{{kv.Reverse()}, {kv.Reverse(), kv.NoSnapshot()}} {
				got := keysOf(scan(t, db, c.r, opts...))
				if slices.Reverse(got); c.opts == nil && !slices.Equal(got, c.want) {
					t.Errorf("%q in reverse gave %d keys; want %d", c.r, len(got), len(c.want))
				}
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

func TestAScanShowsNoneOfWhatItsLoopWrites(t *testing.T) {
	everyKindIn(t, bulkCluster, func(t *testing.T, db *kv.DB) {
		const rows = 9000 // More than a first page, and than a keeper counts at a time.
		var before, after []kv.Op
		for i := range rows {
			key := fmt.Sprintf("row/%05d", i)
			before = append(before, kv.PutOp(key, []byte("old")))
			if i%30 == 0 {
				after = append(after, kv.DeleteOp(key), kv.PutOp(key+"+", nil), kv.PutOp(fmt.Sprintf("row/%05d", i+1), []byte("new")))
			}
		}
		_, err := db.Batch(t.Context(), before)
		must(t, err)
		left := rows
		for c, err := range db.Scan(t.Context(), kv.Prefix("row/"), kv.Reverse()) {
			if must(t, err); left == rows {
				_, err := db.Batch(t.Context(), after)
				must(t, err)
			}
			if left--; c.Key != fmt.Sprintf("row/%05d", left) || string(c.Value) != "old" {
				t.Fatalf("row %d is %s=%s", left, c.Key, c.Value)
			}
		}
		if n, err := db.Count(t.Context(), kv.Prefix("row/")); left != 0 || n != rows || err != nil {
			t.Errorf("%d rows were left out, and then Count = %d, %v", left, n, err)
		}
	})
}

func TestAScanKeepsTheOldValuesOfLargeCells(t *testing.T) {
	t.Parallel()
	db := bulkCluster(t, 1, nil).DB(0)
	large := bytes.Repeat([]byte("v"), 5<<20)
	for _, key := range []string{"a", "c", "d"} {
		put(t, db, key, string(large))
	}
	put(t, db, "b", "small")
	var got []string
	for c, err := range db.Scan(t.Context(), kv.Range{}) {
		must(t, err)
		must(t, db.Delete(t.Context(), "d"))
		if got = append(got, c.Key); c.Key != "b" && !bytes.Equal(c.Value, large) {
			t.Errorf("%s has %d bytes", c.Key, len(c.Value))
		}
	}
	if !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("the scan gave %q", got)
	}
}

func TestAPagerGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db := openDir(t, dir)
	var ops []kv.Op
	for i := range 2000 {
		ops = append(ops, kv.PutOp(fmt.Sprintf("%04d", i), nil))
	}
	_, err := db.Batch(t.Context(), ops)
	must(t, err)
	pager, n := kv.NewPager(kv.Range{}), 0
	for !pager.Done() {
		page, err := pager.Next(t.Context(), db)
		must(t, err)
		must(t, db.Delete(t.Context(), "1999"))
		must(t, db.Close())
		db, n = openDir(t, dir), n+len(page)
	}
	if pager.Close(t.Context(), db); n != 2000 {
		t.Errorf("the pages have %d cells", n)
	}
}
