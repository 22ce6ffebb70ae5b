package kv_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func TestEmptyValueIsNotAMissingKey(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db := openDir(t, dir)
	_, err := db.Put(t.Context(), "e", nil)
	must(t, err)
	for range 2 {
		if c := wantValue(t, db, "e", ""); c.Value == nil || c.Version == 0 {
			t.Fatalf("an empty value reads as %+v", c)
		}
		wantAbsent(t, db, "absent")
		must(t, db.Close())
		db = openDir(t, dir)
	}
}

func TestConditionsDecideWhetherAWriteApplies(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		ctx := t.Context()
		_, err := db.Put(ctx, "k", []byte("no"), kv.IfExists())
		wantErr(t, err, kv.ErrConditionFailed)
		first := put(t, db, "k", "one", kv.IfAbsent())
		_, err = db.Put(ctx, "k", []byte("no"), kv.IfAbsent())
		wantErr(t, err, kv.ErrConditionFailed)
		second := put(t, db, "k", "two", kv.IfVersion(first))
		wantErr(t, db.Delete(ctx, "k", kv.IfVersion(first)), kv.ErrConditionFailed)
		if c, err := db.Get(ctx, "k", kv.Quorum()); err != nil || string(c.Value) != "two" || c.Version != second {
			t.Fatalf("got %+v, %v", c, err)
		}
		must(t, db.Delete(ctx, "k", kv.IfVersion(second)))
		must(t, db.Delete(ctx, "k"))
		if third := put(t, db, "k", "three"); third <= second {
			t.Fatalf("version %d follows %d", third, second)
		}
	})
}

func TestCallerOwnsItsValues(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		value := []byte("mine")
		_, err := db.Put(t.Context(), "k", value)
		must(t, err)
		clear(value)
		for range 4 {
			clear(wantValue(t, db, "k", "mine").Value)
		}
	})
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		ctx, long := t.Context(), strings.Repeat("k", kv.MaxKeyBytes)
		for _, c := range []struct {
			op   kv.Op
			want error
			says string
		}{
			{kv.PutOp("", nil), kv.ErrInvalid, "empty"},
			{kv.PutOp(long+"k", nil), kv.ErrTooLarge, "4096"},
			{kv.PutOp("k", make([]byte, kv.MaxValueBytes+1)), kv.ErrTooLarge, "8 MiB"},
			{kv.PutOp("k", nil, kv.TTL(0)), kv.ErrInvalid, "TTL"},
			{kv.PutOp("k", nil, kv.IfAbsent(), kv.IfVersion(3)), kv.ErrInvalid, "one condition"},
			{kv.DeleteOp("k", kv.KeepTTL()), kv.ErrInvalid, "expiry"},
			{kv.Op{}, kv.ErrInvalid, "PutOp"},
		} {
			_, err := db.Batch(ctx, []kv.Op{kv.PutOp("innocent", nil), c.op})
			if wantErr(t, err, c.want); !strings.Contains(err.Error(), c.says) {
				t.Errorf("%q does not say %q", err, c.says)
			}
		}
		wantAbsent(t, db, "innocent")
		_, err := db.Get(ctx, long+"k")
		wantErr(t, err, kv.ErrTooLarge)
		put(t, db, long, "fits")
		wantValue(t, db, long, "fits")
	})
}

func TestLargestValuesComeBackWhole(t *testing.T) {
	everyKindIn(t, bulkCluster, func(t *testing.T, db *kv.DB) {
		var keys []string
		var values [][]byte
		for i, size := range []int{kv.MaxValueBytes, 3, kv.MaxValueBytes, 700 << 10, kv.MaxValueBytes / 2} {
			keys, values = append(keys, fmt.Sprint("big/", i)), append(values, bytes.Repeat([]byte{byte(i)}, size))
			_, err := db.Put(t.Context(), keys[i], values[i])
			must(t, err)
		}
		many, err := db.GetMany(t.Context(), keys)
		must(t, err)
		scanned := scan(t, db, kv.Range{})
		for i := range keys {
			if !bytes.Equal(many[i].Value, values[i]) || !bytes.Equal(scanned[i].Value, values[i]) {
				t.Errorf("%s has %d bytes in GetMany and %d in Scan", keys[i], len(many[i].Value), len(scanned[i].Value))
			}
		}
	})
}

func TestCounterIsExactFromEveryNode(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 3, nil)
	var adders sync.WaitGroup
	for i := range 12 {
		adders.Go(func() {
			for range 50 {
				if _, err := c.DB(i%3).Add(t.Context(), "n", 2); err != nil {
					t.Error(err)
				}
			}
		})
	}
	adders.Wait()
	db := c.DB(0)
	wantValue(t, db, "n", "1200")
	_, err := db.Add(t.Context(), "n", math.MaxInt64)
	wantErr(t, err, kv.ErrOverflow)
	for _, text := range []string{"", "x", "+1", "01", " 1", "1.0", "9223372036854775808"} {
		put(t, db, "text", text)
		_, err = db.Add(t.Context(), "text", 1)
		wantErr(t, err, kv.ErrNotInteger)
	}
}

func TestBatchKeepsTheOrderOfEachKey(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		const keys, rounds = 50, 120 // More than one call holds.
		var ops []kv.Op
		for i := range keys * rounds {
			ops = append(ops, kv.AddOp(strconv.Itoa(i%keys), 1))
		}
		ops = append(ops, kv.PutOp("0", nil, kv.IfAbsent()), kv.DeleteOp("0"), kv.DeleteOp("0"))
		results, err := db.Batch(t.Context(), ops)
		wantErr(t, err, kv.ErrConditionFailed)
		for i, res := range results[:keys*rounds] {
			if res.Err != nil || res.Sum != int64(i/keys+1) {
				t.Fatalf("op %d gave %+v", i, res)
			}
		}
		if last := results[keys*rounds+1:]; !last[0].Deleted || last[1].Deleted {
			t.Fatalf("the deletes gave %+v", last)
		}
	})
}

func TestRandomCallsMatchAMapWhileCellsMove(t *testing.T) {
	t.Parallel()
	c := eagerCluster(t, 4, func(c *kv.Config) { c.MaxCells = 12 })
	rnd, ctx := rand.New(rand.NewPCG(1, 2)), t.Context()
	model, latest := map[string]kv.Cell{}, map[string]kv.Version{}
	moves := func() (n uint64) {
		for i := range c.Len() {
			n += c.DB(i).Stats().MovesIn
		}
		return n
	}
	for step := 0; step < 3000 || moves() < 30; step++ {
		if step > 10000 {
			t.Fatalf("only %d moves in %d steps", moves(), step)
		}
		k := rnd.IntN(24)
		key, writer, reader := fmt.Sprint("k", k), c.DB((k+step/700)%4), c.DB(rnd.IntN(4))
		switch choice := rnd.IntN(20); {
		case choice < 10:
			version := put(t, writer, key, strconv.Itoa(step), kv.IfVersion(model[key].Version))
			if version <= latest[key] {
				t.Fatalf("step %d: %s went from version %d to %d", step, key, latest[key], version)
			}
			model[key], latest[key] = kv.Cell{Value: []byte(strconv.Itoa(step)), Version: version}, version
		case choice < 11:
			must(t, writer.Delete(ctx, key))
			delete(model, key)
		case choice < 19:
			got, err := reader.GetMany(ctx, []string{key})
			if must(t, err); got[0].Version != model[key].Version || !bytes.Equal(got[0].Value, model[key].Value) {
				t.Fatalf("step %d: got %+v, want %+v", step, got[0], model[key])
			}
		default:
			cells := scan(t, reader, kv.Range{})
			for _, got := range cells {
				if got.Version != model[got.Key].Version {
					t.Fatalf("step %d: scanned %+v, want %+v", step, got, model[got.Key])
				}
			}
			if len(cells) != len(model) {
				t.Fatalf("step %d: scanned %d cells, want %d", step, len(cells), len(model))
			}
		}
	}
}

func TestWriteWithAnEndedContextIsNotApplied(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := db.Put(ctx, "k", nil)
		wantErr(t, err, kv.ErrUnavailable)
		wantErr(t, err, context.Canceled)
		wantAbsent(t, db, "k")
	})
}

func TestHotReadAllocatesOnlyItsValue(t *testing.T) {
	db, ctx := openDir(t, t.TempDir()), t.Context()
	put(t, db, "hot", "value")
	eventually(t, func() error { // The first reads fill the cache, and may wait for a lease.
		allocs := testing.AllocsPerRun(100, func() { _, _ = db.Get(ctx, "hot") })
		return unless(allocs <= 1, allocs)
	})
}
