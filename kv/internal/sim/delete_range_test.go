package sim

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func TestScansAndDeletionsOfOneRangeBothGetTheirTurns(t *testing.T) {
	inStillCluster(t, story.Options{}, func(t *testing.T, c *story.Cluster) { scanBesideDeletions(t, c, 3) })
}

func TestScansAndDeletionsBothGetTheirTurnsInOneNest(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		scanBesideDeletions(t, story.New(t, story.Options{Nodes: 1, Nests: 1}), 1)
	})
}

func scanBesideDeletions(t *testing.T, c *story.Cluster, nodes int) {
	var deletions atomic.Int64
	deleters := workload.NewGroup(t.Context())
	defer deleters.Stop()
	for i := range 3 {
		deleters.Go(func() {
			for deleters.Ctx.Err() == nil {
				if _, err := c.DB(i%nodes).DeleteRange(t.Context(), kv.Prefix("row/")); err != nil {
					t.Error(err)
					return
				}
				deletions.Add(1)
			}
		})
	}
	scans, slowest := 0, time.Duration(0)
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); scans++ {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 10*scanLease)
		_, err := scanRows(ctx, c.DB(nodes-1))
		if cancel(); err != nil {
			t.Fatal(err)
		}
		slowest = max(slowest, time.Since(start))
		time.Sleep(time.Millisecond) // On a lone node a scan may take no time at all.
	}
	t.Logf("%d scans, the slowest in %v, and %d deletions", scans, slowest, deletions.Load())
	if slowest > scanLease || deletions.Load() < 10 {
		t.Error("one kind of call kept the other out")
	}
}
