package kv_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// upTo returns how many durations of h were no longer than bound.
func upTo(h kv.Histogram, bound time.Duration) (count uint64) {
	for _, b := range h.Buckets {
		if b.UpTo <= bound {
			count = b.Count
		}
	}
	return count
}

func TestLatenciesElectionsAndRefusalsAreCounted(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		const rtt = 20 * time.Millisecond
		c := memoryCluster(t, kvtest.Options{Nodes: 3, RTT: rtt, Config: func(_ int, c *kv.Config) { c.Nests, c.DisablePlacement = 1, true }})
		put(t, c.DB(0), "k", "v")
		keeper := c.Index(where(t, c.DB(0), "k").Keeper)
		db, ctx := c.DB(keeper), t.Context()
		before := db.Latencies()
		for range 5 {
			put(t, db, "k", "v")
			wantValue(t, db, "k", "v")
			wantValue(t, db, "k", "v") // From memory.
		}
		must(t, db.Update(ctx, func(tx *kv.Tx) error { return tx.Put("k", nil) }))
		for _, err := range db.Scan(ctx, kv.Range{}) {
			must(t, err)
		}
		now := db.Latencies()
		for name, h := range map[string]struct {
			before, now    kv.Histogram
			count          uint64
			above, through time.Duration
		}{
			"reads":        {before.Reads, now.Reads, 10, 0, time.Millisecond},
			"scans":        {before.Scans, now.Scans, 1, 0, time.Second},
			"writes":       {before.Writes, now.Writes, 5, rtt / 2, 50 * time.Millisecond},
			"transactions": {before.Transactions, now.Transactions, 1, rtt / 2, 50 * time.Millisecond},
			"commits":      {before.Commits, now.Commits, 6, rtt / 2, 50 * time.Millisecond},
		} {
			within := func(of kv.Histogram) uint64 { return upTo(of, h.through) - upTo(of, h.above) }
			if h.now.Count-h.before.Count != h.count || within(h.now)-within(h.before) != h.count {
				t.Errorf("%s went from %v to %v, want %d more from %v to %v", name, h.before, h.now, h.count, h.above, h.through)
			}
		}
		if syncs := now.Syncs.Count - before.Syncs.Count; syncs < 6 {
			t.Errorf("six writes in turn made %d syncs", syncs)
		}

		a, b := c.DB((keeper+1)%3), c.DB((keeper+2)%3)
		elections, refusals := a.Stats().Elections+b.Stats().Elections, a.Stats().Refusals
		c.Kill(keeper)
		put(t, a, "k", "v")
		if s := a.Stats(); s.Elections+b.Stats().Elections == elections || s.Refusals.NoKeeper == refusals.NoKeeper {
			t.Errorf("a failover left the counters at %+v and %+v", s, b.Stats())
		}
	})
}

func TestSlowCallsAreLoggedSparinglyAndWithoutValues(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		var log bytes.Buffer
		c := memoryCluster(t, kvtest.Options{Nodes: 3, RTT: 40 * time.Millisecond, Config: func(i int, c *kv.Config) {
			if c.Nests = 1; i == 0 {
				c.SlowCall, c.Logger = 30*time.Millisecond, slog.New(slog.NewTextHandler(&log, nil))
			}
		}})
		db, key, start := c.DB(0), strings.Repeat("k", 100), time.Now()
		for range 50 {
			put(t, db, key, "private")
		}
		time.Sleep(2 * time.Second)
		c.Isolate(0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := db.Get(ctx, "unanswered", kv.Quorum())
		wantErr(t, err, kv.ErrUnavailable)
		time.Sleep(time.Second)
		slow, seconds := db.Stats().SlowCalls, int(time.Since(start).Seconds())
		c.Kill(0)

		text := log.String()
		if lines := strings.Count(text, `msg="slow call"`); slow != 51 || lines < 3 || lines > seconds+1 {
			t.Errorf("%d slow calls in %d s made %d lines", slow, seconds, lines)
		}
		for part, want := range map[string]bool{"call=write": true, "key=" + key[:64] + " keys=1": true, "call=read took=1s key=unanswered": true, "private": false} {
			if strings.Contains(text, part) != want {
				t.Errorf("the log should have %q: %v. It is\n%s", part, want, text)
			}
		}
	})
}
