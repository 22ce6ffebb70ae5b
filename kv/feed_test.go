package kv_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// changesOf reads a feed up to the present.
func changesOf(t *testing.T, db *kv.DB, name string, cursor kv.Cursor) (commits []kv.Commit, err error) {
	for commit, err := range db.Changes(t.Context(), name, cursor, kv.UntilNow()) {
		if err != nil {
			return commits, err
		}
		commits = append(commits, commit)
	}
	return commits, nil
}

func describeCommit(c kv.Commit) string {
	var events []string
	for _, e := range c.Events {
		events = append(events, strings.Join(strings.Fields(fmt.Sprintf("%s %s %.20s %s %s", e.Kind, e.Cell.Key, e.Cell.Value, e.Range.Start, e.Range.End)), " "))
	}
	return strings.Join(events, ", ")
}

func wantChanges(t *testing.T, db *kv.DB, name string, cursor kv.Cursor, want ...string) []kv.Commit {
	t.Helper()
	commits, err := changesOf(t, db, name, cursor)
	must(t, err)
	var got []string
	for _, c := range commits {
		got = append(got, describeCommit(c))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the feed has %q, want %q", got, want)
	}
	return commits
}

func wantChangesError(t *testing.T, db *kv.DB, name string, cursor kv.Cursor, want error) {
	t.Helper()
	_, err := changesOf(t, db, name, cursor)
	wantErr(t, err, want)
}

// putTogether puts value at all the keys in one transaction.
func putTogether(ctx context.Context, db *kv.DB, value []byte, keys ...string) error {
	return db.Update(ctx, func(tx *kv.Tx) (err error) {
		for _, key := range keys {
			err = errors.Join(err, tx.Put(key, value))
		}
		return err
	})
}

func TestAFeedGivesEveryChangeInItsRange(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		t, ctx := c.T, c.Context()
		for name, db := range map[string]*kv.DB{
			"member": c.DB(1), "visitor": c.Visitor("v"), "thin": c.Client("t", kv.DialConfig{}), "direct": c.Client("d", kv.DialConfig{Direct: true}),
		} {
			put(t, db, "f/before", "v")
			must(t, db.CreateFeed(ctx, name, kv.Prefix("f/")))
			put(t, db, "f/a", "1")
			put(t, db, "outside", "v")
			put(t, db, "f/a", "2")
			must(t, putTogether(ctx, db, []byte("3"), "f/d", "f/c", "outside", "f/b"))
			must(t, db.Delete(ctx, "f/a"))
			must(t, db.Delete(ctx, "f/a"))
			put(t, db, "f/e", "4", kv.TTL(100*time.Millisecond))
			c.Advance(time.Second)
			all := []string{"put f/a 1", "put f/a 2", "put f/b 3, put f/c 3, put f/d 3", "delete f/a", "put f/e 4", "delete f/e"}
			for i, commit := range wantChanges(t, db, name, "", all...) {
				wantChanges(t, c.DB(i%3), name, commit.Cursor, all[i+1:]...)
			}
		}
	})
}

func TestFeedsAreCreatedListedAndDeleted(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		t, ctx, db := c.T, c.Context(), c.Client("t", kv.DialConfig{})
		binary := kv.Range{Start: "\xfe", End: "\xff\x00"}
		for range 2 {
			must(t, db.CreateFeed(ctx, "f", binary, kv.Retain(time.Hour)))
		}
		if feeds, err := c.DB(2).Feeds(ctx); err != nil || !slices.Equal(feeds, []kv.Feed{{Name: "f", Range: binary, Retain: time.Hour, RetainBytes: 1 << 30}}) {
			t.Fatalf("the feeds are %+v, %v", feeds, err)
		}
		wantErr(t, db.CreateFeed(ctx, "f", binary), kv.ErrInvalid)
		wantErr(t, db.CreateFeed(ctx, "a/b", binary), kv.ErrInvalid)
		wantErr(t, db.CreateFeed(ctx, "g", binary, kv.Retain(0)), kv.ErrInvalid)
		wantErr(t, db.CreateFeed(ctx, "g", kv.Range{Start: "b", End: "a"}), kv.ErrInvalid)
		wantErr(t, db.DeleteFeed(ctx, "g"), kv.ErrNotFound)
		wantChangesError(t, db, "g", "", kv.ErrNotFound)
		wantChangesError(t, db, "f", "nonsense", kv.ErrInvalid)

		put(t, db, "\xfe", "v")
		next, stop := iter.Pull2(db.Changes(ctx, "f", ""))
		defer stop()
		first, err, _ := next()
		must(t, err)
		wantChangesError(t, db, "f", first.Cursor+"0", kv.ErrFeedGone) // It is ahead of the cluster.
		must(t, c.DB(0).DeleteFeed(ctx, "f"))
		_, err, _ = next()
		wantErr(t, err, kv.ErrFeedGone)
		must(t, db.CreateFeed(ctx, "f", kv.Range{}))
		wantChanges(t, db, "f", "")
		wantChangesError(t, db, "f", first.Cursor, kv.ErrFeedGone)
		c.Advance(3 * time.Second) // The old feed's rows go, and the final check counts what is left.
	})
}

func TestACursorPastRetentionIsGone(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		t, ctx, db := c.T, c.Context(), c.DB(0)
		must(t, db.CreateFeed(ctx, "age", kv.Prefix("a"), kv.Retain(3*time.Second)))
		put(t, db, "a1", "v")
		put(t, db, "a2", "v")
		old := wantChanges(t, db, "age", "", "put a1 v", "put a2 v")
		c.Advance(5 * time.Second)
		put(t, db, "a3", "v")
		wantChangesError(t, db, "age", old[0].Cursor, kv.ErrFeedGone)
		wantChanges(t, db, "age", old[1].Cursor, "put a3 v") // It has missed nothing, however old it is.
		wantChanges(t, db, "age", "", "put a3 v")

		must(t, db.CreateFeed(ctx, "size", kv.Prefix("s"), kv.RetainBytes(5000)))
		keys := []string{"s1", "s2", "s3", "s4", "s5"}
		must(t, putTogether(ctx, db, nil, keys...))
		first, err := changesOf(t, db, "size", "")
		must(t, err)
		for range 40 {
			must(t, putTogether(ctx, db, make([]byte, 500), keys...))
		}
		c.Advance(2 * time.Second)
		wantChangesError(t, db, "size", first[0].Cursor, kv.ErrFeedGone)
		kept, err := changesOf(t, db, "size", "")
		if must(t, err); len(kept) == 0 || len(kept) > 10 || len(kept[0].Events) != len(keys) {
			t.Fatalf("%d commits are kept, or the oldest is torn", len(kept))
		}
	})
}

func TestALargeTransactionIsOneCommit(t *testing.T) {
	story.Run(t, story.Options{Nests: 2}, func(c *story.Cluster) {
		db, value := c.Client("t", kv.DialConfig{}), bytes.Repeat([]byte("v"), 3<<20)
		c.Must(db.CreateFeed(c.Context(), "f", kv.Range{}))
		c.Must(putTogether(c.Context(), db, value, "a", "b", "c", "d", "e"))
		c.Put(db, "f", "v")
		if commits, err := changesOf(c.T, db, "f", ""); err != nil || len(commits) != 2 || len(commits[0].Events) != 5 || !bytes.Equal(commits[0].Events[4].Cell.Value, value) {
			c.T.Fatalf("there are %d commits, or the first is not whole: %v", len(commits), err)
		}
	})
}

func TestAFeedStartsAboveANestThatIsAhead(t *testing.T) {
	story.Run(t, skewedNests(), func(c *story.Cluster) {
		_, behind := keyAt(c, 0), keyAt(c, 1)
		c.Must(c.DB(0).CreateFeed(c.Context(), "f", kv.Range{}))
		c.Put(c.Client("new", kv.DialConfig{}), behind, "v")
		wantChanges(c.T, c.DB(2), "f", "", "put "+behind+" v")
	})
}

// A reader has passed a version in an idle nest. That nest's next keeper must not go below it.
func TestALiftOutlivesItsKeeper(t *testing.T) {
	story.Run(t, skewedNests(), func(c *story.Cluster) {
		c.Must(c.DB(0).CreateFeed(c.Context(), "f", kv.Range{}))
		ahead, behind := keyAt(c, 0), keyAt(c, 1)
		c.Advance(time.Second)
		c.Put(c.DB(0), ahead, "v")
		commits, err := changesOf(c.T, c.DB(0), "f", "")
		c.Must(err)
		c.Crash(0, 1, 2)
		c.Revive(1, 2)
		c.Put(c.DB(2), behind, "later")
		wantChanges(c.T, c.DB(2), "f", commits[len(commits)-1].Cursor, "put "+behind+" later")
	})
}

func TestAnEventArrivesWithinThreeRoundTrips(t *testing.T) {
	const rtt = 100 * time.Millisecond
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, story.Options{Nodes: 3, Nests: 3, Network: kvtest.NewMemoryNetwork(rtt), Config: func(_ int, c *kv.Config) { c.DisablePlacement = true }})
		c.Must(c.DB(0).CreateFeed(c.Context(), "f", kv.Prefix("e")))
		next, stop := iter.Pull2(c.Visitor("v").Changes(c.Context(), "f", ""))
		defer stop()
		for i := range 8 {
			keys := []string{fmt.Sprint("e", i), "ea", "eb", "ec"}[:1+i%2*3]
			committed := make(chan time.Time, 1)
			go func() {
				c.Advance(time.Second)
				c.Must(putTogether(c.Context(), c.DB(0), nil, keys...))
				committed <- time.Now()
			}()
			_, err, _ := next()
			arrived := time.Now()
			c.Must(err)
			// The writer hears of its commit up to half a round trip late.
			took := arrived.Sub(<-committed)
			if c.T.Logf("a commit of %d keys took %v", len(keys), took); took > 3*rtt-rtt/2+rtt/5 {
				c.T.Errorf("that is more than three round trips of %v", rtt)
			}
		}
	})
}

func TestAnIdleReaderCausesNoWrites(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		c.Must(c.DB(0).CreateFeed(c.Context(), "f", kv.Prefix("e")))
		c.Advance(time.Second)
		before := c.DB(1).Latencies().Syncs.Count
		ctx, cancel := context.WithTimeout(c.T.Context(), 5*time.Second)
		defer cancel()
		for _, err := range c.DB(0).Changes(ctx, "f", "") {
			wantErr(c.T, err, context.DeadlineExceeded)
		}
		if after := c.DB(1).Latencies().Syncs.Count; after != before {
			c.T.Fatalf("the log was synced %d times", after-before)
		}
	})
}

func TestAReaderFollowsItsKeysIntoNestsThatOpen(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Nests: 1}, func(c *story.Cluster) {
		db := c.DB(0)
		c.Must(db.CreateFeed(c.Context(), "f", kv.Range{}))
		next, stop := iter.Pull2(c.Client("t", kv.DialConfig{}).Changes(c.Context(), "f", ""))
		defer stop()
		for i := range 200 {
			if i == 10 || i == 20 {
				_, err := c.Add(c.Context())
				c.Must(err)
			}
			key := fmt.Sprint("k", i)
			c.Put(db, key, "v")
			if commit, err, _ := next(); err != nil || describeCommit(commit) != "put "+key+" v" {
				c.T.Fatalf("after a put of %s came %+v, %v", key, commit, err)
			}
			c.Advance(100 * time.Millisecond)
		}
		newest := 0
		for i := 170; i < 200; i++ {
			newest = max(newest, c.Where(fmt.Sprint("k", i)).Nest)
		}
		if newest < 3 {
			c.T.Fatalf("no key went to a nest that opened later than the reader, but only to nest %d", newest)
		}
	})
}

func TestARestoreOrARecoveryKeepsAFeedAndEndsItsCursors(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db := openDir(t, dir)
	must(t, db.CreateFeed(t.Context(), "f", kv.Range{}))
	put(t, db, "a", "v")
	must(t, db.Close())
	db = openDir(t, dir)
	cursor := wantChanges(t, db, "f", "", "put a v")[0].Cursor
	must(t, db.Close())

	copied := restored(t, backupOf(t, dir))
	_, err := kv.Recover(t.Context(), []string{dir})
	must(t, err)
	for _, dir := range []string{copied, dir} {
		db = openDir(t, dir)
		put(t, db, "b", "v")
		wantChanges(t, db, "f", "", "put b v")
		wantChanges(t, db, "f", kv.FromState, "reset", "put a v, put b v", "synced")
		wantChangesError(t, db, "f", cursor, kv.ErrFeedGone)
		wantClean(t, db)
	}
}

func TestATokenReachesOnlyFeedsWithinItsPrefixes(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, story.Options{Config: func(_ int, c *kv.Config) { c.Secret = secret }}, func(c *story.Cluster) {
		t, ctx, db := c.T, c.Context(), c.DB(0)
		must(t, errors.Join(db.CreateFeed(ctx, "all", kv.Range{}), db.CreateFeed(ctx, "own", kv.Prefix("app/"))))
		put(t, db, "app/1", "v")
		for _, access := range []kv.Access{kv.ReadOnly, kv.ReadWrite} {
			token, err := db.CreateToken(ctx, "app-"+string(access), access, "app/")
			must(t, err)
			limited := c.Client(string(access), kv.DialConfig{Token: token})
			if feeds, err := limited.Feeds(ctx); err != nil || len(feeds) != 1 {
				t.Fatalf("the token sees %+v, %v", feeds, err)
			}
			wantChanges(t, limited, "own", "", "put app/1 v")
			wantChangesError(t, limited, "all", "", kv.ErrDenied)
			wantChangesError(t, limited, "all", kv.FromState, kv.ErrDenied)
			wantErr(t, limited.CreateFeed(ctx, "wide", kv.Prefix("app")), kv.ErrDenied)
			wantErr(t, limited.DeleteFeed(ctx, "all"), kv.ErrDenied)
			if err := limited.DeleteFeed(ctx, "own"); (err == nil) != (access == kv.ReadWrite) {
				t.Fatalf("with a %s token, deleting gave %v", access, err)
			}
		}
	})
}

// The reader begins after the last change that any nest has dropped. No nest may then go below that.
func TestAReaderFromTheOldestChangeMissesNoneInANestThatIsBehind(t *testing.T) {
	story.Run(t, skewedNests(), func(c *story.Cluster) {
		ahead, behind := keyAt(c, 0), keyAt(c, 1)
		c.Must(c.DB(0).CreateFeed(c.Context(), "f", kv.Range{}, kv.Retain(2*time.Second)))
		c.Advance(time.Second)
		c.Put(c.DB(0), ahead, "dropped")
		c.Advance(4 * time.Second)
		write := time.AfterFunc(time.Second, func() {
			c.Put(c.DB(1), behind, "first")
			c.Put(c.DB(0), ahead, "second")
		})
		defer write.Stop()
		for commit, err := range c.DB(0).Changes(c.Context(), "f", "") {
			if c.Must(err); describeCommit(commit) != "put "+behind+" first" {
				c.T.Errorf("the feed begins with %q", describeCommit(commit))
			}
			break
		}
		c.Advance(time.Second)
	})
}
