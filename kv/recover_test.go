package kv_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestQuorumLossFailsCallsAndIsRecoveredFrom(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		ctx := t.Context()
		c := eagerMemoryCluster(t, 3, func(c *kv.Config) { c.Lease = 300 * time.Millisecond })
		a := c.DB(0)
		openLedger(t, a)
		draw(t, c.DB(1), "n2", "drawn", "far from home")
		c.Kill(1)
		c.Kill(2)

		briefly := func(call func(context.Context) error) error {
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			return call(ctx)
		}
		eventually(t, func() error { // Once the leases have run out.
			err := briefly(func(ctx context.Context) error { _, err := a.Get(ctx, ledgerKey(0)); return err })
			return unless(errors.Is(err, kv.ErrUnavailable), err)
		})
		err := briefly(func(ctx context.Context) error { _, err := a.Put(ctx, "late", nil); return err })
		if errors.Is(err, kv.ErrUnavailable) == errors.Is(err, kv.ErrUnknownOutcome) {
			t.Fatalf("a put does not say whether it may have applied: %v", err)
		}
		s := statusFrom(t, dialMembers(t, c, c.Addr(0)))
		wantMention(t, s.Problems, "no quorum", "kv recover", "n2 is down", "n3 is down")
		if s.BelowFloor != s.Nests || s.Nodes[0].State != kv.NodeUp || s.Nodes[1].State != kv.NodeDown {
			t.Fatalf("%+v", s)
		}

		must(t, c.Restart(ctx, 1))
		put(t, a, "resumed", "unaided")
		wantLedgerWhole(t, a)
		version := put(t, a, "last", "1")
		report, err := a.Check(ctx) // It waits until the survivor has every write.
		must(t, err)
		wantMention(t, report.Problems, "n3 was not checked")
		c.Kill(1)

		_, err = kv.Recover(ctx, []string{c.Dir(0)})
		wantErr(t, err, kv.ErrInUse)
		c.Kill(0)
		r, err := kv.Recover(ctx, []string{c.Dir(0)})
		if err != nil || len(r.MayHaveLost) != s.Nests || len(r.Intact)+len(r.Lost) > 0 {
			t.Fatalf("%+v, %v", r, err)
		}
		wantDirClean(t, c.Dir(0))
		must(t, c.Restart(ctx, 0))
		wantLedgerWhole(t, c.DB(0))
		wantValue(t, c.DB(0), "drawn", "far from home")
		if again := put(t, c.DB(0), "last", "2"); again < version+1000 {
			t.Fatalf("version %d may have been that of a lost write after %d", again, version)
		}
		for range 2 {
			_, err := c.Add(ctx)
			must(t, err)
		}
		awaitHealthy(t, c.DB(0), 3, 3)
		wantClean(t, c.DB(0))
	})
}

func TestRecoverySettlesWhatACrashInterrupted(t *testing.T) {
	t.Parallel()
	for _, survivors := range []int{2, 4} {
		t.Run(fmt.Sprint(survivors, " of 5 survive"), func(t *testing.T) {
			t.Parallel()
			ctx, c := t.Context(), eagerCluster(t, 5, nil)
			openLedger(t, c.DB(0))
			crash, stop := context.WithCancel(ctx)
			defer stop()
			shuffleLedgerUntil(crash, t, c)
			eventually(t, func() error { return unless(movesSoFar(c) > 4, "too few moves") })
			stop()
			var dirs []string
			var nodes []int
			for i := range c.Len() {
				if c.Kill(i); i < survivors {
					dirs, nodes = append(dirs, c.Dir(i)), append(nodes, i)
				}
			}
			r, err := kv.Recover(ctx, dirs)
			if err != nil || len(r.Intact)+len(r.MayHaveLost)+len(r.Lost) != c.Len() {
				t.Fatalf("%+v, %v", r, err)
			}
			must(t, c.Restart(ctx, nodes...))
			floor := min(survivors, 3)
			must(t, c.DB(0).SetFloor(ctx, floor))
			awaitHealthy(t, c.DB(0), survivors, floor)
			wantClean(t, c.DB(0))
			if survivors == 4 {
				if len(r.Intact) != c.Len() {
					t.Fatalf("a majority of every nest survived, yet: %+v", r)
				}
				wantLedgerWhole(t, c.DB(0))
			}
			openLedger(t, c.DB(1))
		})
	}
}
