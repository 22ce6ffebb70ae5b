package kv_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func txScan(tx *kv.Tx, r kv.Range, opts ...kv.ScanOption) (found []string, err error) {
	for c, err := range tx.Scan(r, opts...) {
		if err != nil {
			return nil, err
		}
		found = append(found, c.Key+"="+string(c.Value))
	}
	return found, nil
}

func TestTxScanShowsItsOwnWritesInEitherOrder(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		stored := map[string]int{}
		for seed := range uint64(15) {
			var want map[string]int
			must(t, db.Update(t.Context(), func(tx *kv.Tx) (err error) {
				dice := rand.New(rand.NewPCG(seed, 0))
				randomKey := func() string { return string(rune('a' + dice.IntN(12))) }
				want = maps.Clone(stored)
				for range 5 {
					switch key, n := randomKey(), dice.IntN(100); n % 3 {
					case 0:
						delete(want, key)
						err = errors.Join(err, tx.Delete(key))
					case 1:
						want[key] = n
						err = errors.Join(err, tx.Put(key, fmt.Append(nil, n)))
					default:
						want[key] += n
						err = errors.Join(err, tx.Add(key, int64(n)))
					}
				}
				r, limit := kv.Range{Start: randomKey()[:dice.IntN(2)], End: randomKey()[:dice.IntN(2)]}, dice.IntN(4)
				var listing []string
				for _, key := range slices.Sorted(maps.Keys(want)) {
					if key >= r.Start && (r.End == "" || key < r.End) {
						listing = append(listing, fmt.Sprint(key, "=", want[key]))
					}
				}
				opts := []kv.ScanOption{kv.Limit(limit)}
				if seed%2 == 0 {
					slices.Reverse(listing)
					opts = append(opts, kv.Reverse())
				}
				if limit > 0 {
					listing = listing[:min(limit, len(listing))]
				}
				got, scanErr := txScan(tx, r, opts...)
				if err = errors.Join(err, scanErr); err == nil && !slices.Equal(got, listing) {
					return fmt.Errorf("seed %d gave %q, want %q", seed, got, listing)
				}
				return err
			}))
			stored = want
		}
	})
}

func TestTxScanCountsOnlyAsFarAsItWasRead(t *testing.T) {
	db := openDir(t, t.TempDir())
	for name, tc := range map[string]struct {
		opts        []kv.ScanOption
		breakAt     string
		conflicting string // Other writers' keys that make the transaction run again.
	}{
		"whole":            {conflicting: "bcdefgh"},
		"a limit":          {opts: []kv.ScanOption{kv.Limit(2)}, conflicting: "bcde"},
		"an unmet limit":   {opts: []kv.ScanOption{kv.Limit(4)}, conflicting: "bcdefgh"},
		"a reversed limit": {opts: []kv.ScanOption{kv.Limit(2), kv.Reverse()}, conflicting: "efgh"},
		"the loop":         {breakAt: "c", conflicting: "bc"},
	} {
		for _, other := range "abcdefghi" {
			for kind, transact := range map[string]func(context.Context, func(*kv.Tx) error) error{"Update": db.Update, "View": db.View} {
				_, err := db.DeleteRange(t.Context(), kv.Range{})
				must(t, err)
				for _, key := range "ceg" {
					put(t, db, string(key), "v")
				}
				runs := 0
				must(t, transact(t.Context(), func(tx *kv.Tx) error {
					for c, err := range tx.Scan(kv.Range{Start: "b", End: "i"}, tc.opts...) {
						if err != nil {
							return err
						} else if c.Key == tc.breakAt {
							break
						}
					}
					if runs++; runs == 1 {
						put(t, db, string(other), "other")
					}
					if kind == "Update" {
						return tx.Put("z", nil)
					}
					_, err := tx.GetMany([]string{"z"})
					return err
				}))
				if runs > 2 || (runs == 2) != strings.ContainsRune(tc.conflicting, other) {
					t.Errorf("%s with %s ran %d times beside a put of %c", kind, name, runs, other)
				}
			}
		}
	}
}

func TestDeleteRangesTakesRangesInAnyOrder(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		for _, key := range "abcdefgh" {
			put(t, db, string(key), "v")
		}
		n, err := db.DeleteRanges(t.Context(), kv.Range{Start: "g"}, kv.Range{Start: "b", End: "d"}, kv.Range{Start: "f", End: "a"}, kv.Range{Start: "c", End: "e"})
		must(t, err)
		if left := keysOf(scan(t, db, kv.Range{})); n != 5 || !slices.Equal(left, []string{"a", "e", "f"}) {
			t.Errorf("%d keys were deleted, and %q are left", n, left)
		}
		var many []kv.Range
		for i := range kv.MaxTxRanges + 1 {
			many = append(many, kv.Prefix(fmt.Sprintf("a%d/", i)))
		}
		_, err = db.DeleteRanges(t.Context(), many...)
		wantErr(t, err, kv.ErrTooLarge)
	})
}

func TestAFeedReportsADeletedRangeOnceAndClipped(t *testing.T) {
	everyKind(t, func(t *testing.T, db *kv.DB) {
		put(t, db, "b", "1")
		must(t, db.CreateFeed(t.Context(), "f", kv.Range{Start: "b", End: "m"}))
		put(t, db, "c", "2")
		_, err := db.DeleteRange(t.Context(), kv.Range{End: "d"})
		must(t, err)
		must(t, db.Update(t.Context(), func(tx *kv.Tx) error {
			_, err := txScan(tx, kv.Range{})
			return errors.Join(err, tx.Put("b", []byte("3")), tx.Put("c", []byte("3")))
		}))
		wantChanges(t, db, "f", "", "put c 2", "delete_range b d", "put b 3, put c 3")
	})
}
