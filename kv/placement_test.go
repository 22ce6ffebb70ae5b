package kv_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestReaderGetsACopyThatIsNeverStale(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 5, nil)
		put(t, c.DB(0), "k", "0")
		reader, writer := outsider(t, c, "k"), c.Index(where(t, c.DB(0), "k").Keeper)
		readUntilLocal(t, c.DB(reader), "k", "0")
		if at := where(t, c.DB(0), "k"); !slices.Equal(at.Copies, []string{c.Name(reader)}) {
			t.Fatalf("the cell is at %+v", at)
		}
		for i := range 100 {
			put(t, c.DB([]int{writer, reader}[i%2]), "k", fmt.Sprint(i))
			for range 5 {
				wantValue(t, c.DB(reader), "k", fmt.Sprint(i))
			}
		}
		must(t, c.DB(writer).Delete(t.Context(), "k"))
		wantAbsent(t, c.DB(reader), "k")
	})
}

func TestCopiesAreGrantedAgainAfterAFailover(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 5, nil)
		put(t, c.DB(0), "k", "v")
		reader := outsider(t, c, "k")
		readUntilLocal(t, c.DB(reader), "k", "v")
		c.Kill(c.Index(where(t, c.DB(reader), "k").Keeper))
		eventually(t, func() error { // With no read to ask for it.
			at := where(t, c.DB(reader), "k")
			return unless(slices.Contains(at.Copies, c.Name(reader)), at)
		})
		readUntilLocal(t, c.DB(reader), "k", "v")
	})
}

func TestVersionGrowsThroughDeletionAwayFromHome(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 5, nil)
		put(t, c.DB(0), "k", "v")
		i := outsider(t, c, "k")
		at := draw(t, c.DB(i), c.Name(i), "k", "v")
		if at.Nest == at.Home || len(at.Floor) != 3 {
			t.Fatalf("the cell is at %+v", at)
		}
		var last kv.Version
		for range 50 { // Far ahead of its home's counter.
			last = put(t, c.DB(i), "k", "v")
		}
		must(t, c.DB(i).Delete(t.Context(), "k"))
		eventually(t, func() error { // The tombstone goes home, and takes its trail.
			return unless(c.DB(i).Stats().MovesOut > 0, c.DB(i).Stats())
		})
		if report, err := c.DB(0).Check(t.Context()); err != nil || report.Trails > 0 || len(report.Problems) > 0 {
			t.Fatalf("%+v, %v", report, err)
		}
		if again := put(t, c.DB(0), "k", "v", kv.IfAbsent()); again <= last {
			t.Fatalf("version %d follows %d", again, last)
		}
	})
}

func TestCellsMoveAtAFloorOfOne(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 2, func(c *kv.Config) { c.Floor = 1 })
		put(t, c.DB(0), "k", "v")
		i := outsider(t, c, "k")
		draw(t, c.DB(i), c.Name(i), "k", "v")
		readUntilLocal(t, c.DB(1-i), "k", "v")
	})
}

func TestPlacementOffLeavesEverythingAtHome(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 4, func(c *kv.Config) { c.DisablePlacement = true })
		put(t, c.DB(0), "k", "v")
		db := c.DB(outsider(t, c, "k"))
		for range 40 {
			put(t, db, "k", "v")
			wantValue(t, db, "k", "v")
			time.Sleep(5 * time.Millisecond)
		}
		if at, stats := where(t, db, "k"), db.Stats(); at.Nest != at.Home || stats.CopiesTaken+stats.LocalReads > 0 {
			t.Fatalf("the cell is at %+v, after %+v", at, stats)
		}
	})
}

func TestVisitorReadsLocallyAndDrawsCellsToItsMember(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := memoryCluster(t, kvtest.Options{Nodes: 4, RTT: 60 * time.Millisecond})
		put(t, c.DB(0), "k", "1")
		near := outsider(t, c, "k")
		visitor, err := c.Visit(t.Context(), near)
		must(t, err)
		readUntilLocal(t, visitor, "k", "1")
		put(t, c.DB(0), "k", "2")
		wantValue(t, visitor, "k", "2")
		draw(t, visitor, c.Name(near), "k", "3")
	})
}

func TestFrozenHolderDelaysAWriteAndThenReadsNothingStale(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 4, nil)
		put(t, c.DB(0), "k", "old")
		near := outsider(t, c, "k")
		visitor, err := c.Visit(t.Context(), near)
		must(t, err)
		keeper := c.DB(c.Index(where(t, visitor, "k").Keeper))
		readUntilLocal(t, visitor, "k", "old")

		c.Isolate(near)
		put(t, keeper, "k", "new")
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err = visitor.Get(ctx, "k")
		wantErr(t, err, kv.ErrUnavailable)
		// It is waited for once: the keeper has forgotten it.
		if at := where(t, keeper, "k"); len(at.Copies) > 0 {
			t.Fatalf("the cell is at %+v", at)
		}
		c.Heal()
		readUntilLocal(t, visitor, "k", "new")
	})
}

func TestClosedVisitorLeavesNoLeaseToWaitOut(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 1, func(c *kv.Config) { c.Lease = time.Minute })
		put(t, c.DB(0), "k", "v")
		visitor, err := c.Visit(t.Context(), 0)
		must(t, err)
		readUntilLocal(t, visitor, "k", "v")
		must(t, visitor.Close())
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		must(t, c.DB(0).Delete(ctx, "k"))
	})
}
