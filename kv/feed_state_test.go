package kv_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func TestTheStateIsACutInVersions(t *testing.T) {
	story.Run(t, skewedNests(), func(c *story.Cluster) {
		c.Must(c.DB(0).CreateFeed(c.Context(), "f", kv.Range{}))
		ahead, behind := keyAt(c, 0), keyAt(c, 1)
		c.Advance(time.Second)
		c.Put(c.DB(0), ahead, "v")
		var cursor kv.Cursor
		for commit, err := range c.DB(0).Changes(c.Context(), "f", kv.FromState) {
			if c.Must(err); commit.Cursor != kv.FromState {
				cursor = commit.Cursor
				break
			}
		}
		c.Put(c.Client("new", kv.DialConfig{}), behind, "later")
		wantChanges(c.T, c.DB(2), "f", cursor, "put "+behind+" later")
	})
}

// copyFeed applies the feed "f" to another database, which also stores the cursor.
func copyFeed(ctx context.Context, from, to *kv.DB, opts ...kv.ChangesOption) error {
	cursor := kv.FromState
	if stored, err := to.Get(ctx, "cursor"); err == nil {
		cursor = kv.Cursor(stored.Value)
	} else if !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	for commit, err := range from.Changes(ctx, "f", cursor, opts...) {
		if err != nil {
			return err
		}
		err = to.Update(context.WithoutCancel(ctx), func(tx *kv.Tx) error {
			err := tx.Put("cursor", []byte(commit.Cursor))
			for _, e := range commit.Events {
				switch e.Kind {
				case kv.EventPut:
					err = errors.Join(err, tx.Put(e.Cell.Key, e.Cell.Value))
				case kv.EventDelete:
					err = errors.Join(err, tx.Delete(e.Cell.Key))
				case kv.EventReset:
					for old, failure := range to.Scan(ctx, kv.Prefix("p/")) {
						err = errors.Join(err, failure, tx.Delete(old.Key))
					}
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func valuesUnder(t *testing.T, db *kv.DB, prefix string) map[string]string {
	values := map[string]string{}
	for cell, err := range db.Scan(t.Context(), kv.Prefix(prefix)) {
		must(t, err)
		values[cell.Key] = string(cell.Value)
	}
	return values
}

func TestACopyThatIsResumedTwentyTimesWhileNodesFailEndsEqual(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Hooks: func(_ int, h *kvtest.Hooks) { h.PageRows = 16 }}, func(c *story.Cluster) {
		t, random, writer := c.T, rand.New(rand.NewPCG(1, 2)), c.Client("writer", kv.DialConfig{})
		to := openDir(t, t.TempDir())
		for i := range 200 {
			c.Put(writer, fmt.Sprint("p/", i), "old")
		}
		c.Must(writer.CreateFeed(c.Context(), "f", kv.Prefix("p/")))
		writing := workload.NewGroup(t.Context())
		defer writing.Stop()
		writing.Go(func() {
			key := func() string { return fmt.Sprint("p/", rand.IntN(300)) }
			for i := 0; workload.Sleep(writing.Ctx, 10*time.Millisecond); i++ {
				// Whether a write fails does not matter: the copy must agree with the cluster.
				if i%3 == 0 {
					_ = writer.Delete(c.Context(), key())
				} else {
					_ = putTogether(c.Context(), writer, fmt.Append(nil, i), key(), key(), "outside")
				}
			}
		})
		for i := range 20 {
			// The first lives are too short for the state.
			life := min(time.Duration(i+1)*10*time.Millisecond<<i, time.Duration(500+random.IntN(2500))*time.Millisecond)
			ctx, kill := context.WithTimeout(t.Context(), life)
			consumer := workload.NewGroup(ctx)
			from := c.Client(fmt.Sprint("consumer", i), kv.DialConfig{})
			consumer.Go(func() {
				if err := copyFeed(ctx, from, to); ctx.Err() == nil {
					t.Errorf("the consumer ended by itself: %v", err)
				}
			})
			c.Advance(life / 3)
			c.Crash(i % 3)
			consumer.Wait()
			consumer.Cancel()
			kill()
			c.Must(from.Close())
			c.Revive(i % 3)
		}
		writing.Stop()
		if cursor, err := to.Get(c.Context(), "cursor"); err != nil || kv.Cursor(cursor.Value) == kv.FromState {
			t.Fatalf("the consumer never got past the state: %v", err)
		}
		c.Must(copyFeed(c.Context(), writer, to, kv.UntilNow()))
		if want, got := valuesUnder(t, writer, "p/"), valuesUnder(t, to, "p/"); !maps.Equal(got, want) {
			t.Fatalf("the copy has %v, and the cluster %v", got, want)
		}
	})
}
