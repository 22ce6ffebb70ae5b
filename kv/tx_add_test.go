package kv_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestAddInATransaction(t *testing.T) {
	type step func(*kv.Tx) error
	add := func(delta int64, opts ...kv.WriteOption) step {
		return func(tx *kv.Tx) error { return tx.Add("n", delta, opts...) }
	}
	put := func(value string, opts ...kv.WriteOption) step {
		return func(tx *kv.Tx) error { return tx.Put("n", []byte(value), opts...) }
	}
	del := func(tx *kv.Tx) error { return tx.Delete("n") }
	get := func(want string) step {
		return func(tx *kv.Tx) error {
			c, err := tx.Get("n")
			if err == nil && string(c.Value) != want {
				t.Errorf("Get gave %q, want %q", c.Value, want)
			}
			return err
		}
	}
	const hour = time.Hour
	cases := []struct {
		name, before string // The counter expires in an hour, if it exists.
		steps        []step
		after        string
		ttl          time.Duration
		err          error
	}{
		{"absent is zero", "", []step{add(-3)}, "-3", 0, nil},
		{"bounds are inclusive", "5", []step{add(-5, kv.Min(0)), add(9, kv.Max(9))}, "9", hour, nil},
		{"below", "5", []step{add(-6, kv.Min(0))}, "5", hour, kv.ErrConditionFailed},
		{"above", "5", []step{add(1, kv.Max(5))}, "5", hour, kv.ErrConditionFailed},
		{"each sum counts", "5", []step{add(-6, kv.Min(0)), add(6)}, "5", hour, kv.ErrConditionFailed},
		{"get after", "5", []step{add(2), get("7"), add(1), get("8")}, "8", hour, nil},
		{"get after a failure", "5", []step{add(-6, kv.Min(0)), get("")}, "5", hour, kv.ErrConditionFailed},
		{"get before a failure", "5", []step{get("5"), add(-6, kv.Min(0))}, "5", hour, kv.ErrConditionFailed},
		{"after a put", "x", []step{put("1"), add(2)}, "3", 0, nil},
		{"after a delete", "5", []step{del, add(2)}, "2", 0, nil},
		{"a put hides no failure", "5", []step{add(-6, kv.Min(0)), put("1")}, "5", hour, kv.ErrConditionFailed},
		{"not a number", "05", []step{add(1)}, "05", hour, kv.ErrNotInteger},
		{"overflow", "1", []step{add(math.MaxInt64), add(-9)}, "1", hour, kv.ErrOverflow},
		{"large deltas that fit", "-9223372036854775808", []step{add(math.MaxInt64), add(math.MaxInt64)}, "9223372036854775806", hour, nil},
		{"new expiry", "5", []step{add(1, kv.TTL(2*hour)), add(1)}, "7", 2 * hour, nil},
		{"no expiry", "5", []step{add(1, kv.ExpiresAt(time.Time{}))}, "6", 0, nil},
		{"condition", "5", []step{add(1, kv.IfExists())}, "6", hour, nil},
		{"crossed bounds", "5", []step{add(1, kv.Min(2), kv.Max(1))}, "5", hour, kv.ErrInvalid},
		{"bound on a put", "5", []step{put("1", kv.Min(0))}, "5", hour, kv.ErrInvalid},
	}
	story.Run(t, story.Options{}, func(c *story.Cluster) {
		db, ctx := c.Client("thin", kv.DialConfig{}), c.Context()
		for _, test := range cases {
			// With these other keys the counter's nest is alone, is the anchor, and only prepares.
			for _, other := range []string{"", "a", "b", "c", "d", "e", "f"} {
				c.Must(db.Delete(ctx, "n"))
				if test.before != "" {
					c.Put(db, "n", test.before, kv.TTL(hour))
				}
				err := db.Update(ctx, func(tx *kv.Tx) error {
					for _, step := range test.steps {
						_ = step(tx) // A failure ends the transaction even if it is ignored.
					}
					if other == "" {
						return nil
					}
					return tx.Put(other, []byte(test.name))
				})
				got, _ := db.Get(ctx, "n")
				if ttl := max(time.Until(got.Expires), 0).Round(hour); !errors.Is(err, test.err) || string(got.Value) != test.after || ttl != test.ttl {
					t.Errorf("%s, beside %q: got %q for %v, and %v", test.name, other, got.Value, ttl, err)
				}
				if beside, _ := db.Get(ctx, other); other != "" && (string(beside.Value) == test.name) != (test.err == nil) {
					t.Errorf("%s: %q is %q", test.name, other, beside.Value)
				}
			}
		}

		c.Put(db, "n", "100", kv.TTL(5*time.Millisecond))
		c.Advance(5 * time.Millisecond)
		c.Must(db.Update(ctx, add(1)))
		c.Advance(time.Second)
		c.WantValue(db, "n", "1") // A counter that has expired is zero, and leaves no expiry.
	})
}
