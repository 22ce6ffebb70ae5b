package node

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

func TestRecentEditsKeepToTheirBoundWithMoreReplicasThanAtTheFounding(t *testing.T) {
	t.Parallel()
	const replicas = 8
	r := start(t, cluster.Options{Dir: t.TempDir(), Nests: replicas, Memory: budget.NewPools(budget.Min)})
	bound := budget.Min.RecentEdits()
	for id := range ident.Nest(replicas) {
		r.Nest(id).LimitRecentEdits(r.recentEditsEach(1)) // As in a cluster that was founded with one nest.
	}
	var ops []cell.Op
	for i := range bound * 3 / 2 / 4000 {
		ops = append(ops, put(strconv.Itoa(i)+strings.Repeat("k", 4000), "v"))
	}
	for batch := range slices.Chunk(ops, 64) { // Edits are dropped by whole entries.
		for i, result := range r.Write(r.ctx, batch) {
			must(t, result.Error(batch[i].Key))
		}
	}
	eventually(t, "the replicas fill their memory for recent edits, and no more", func() bool {
		total := 0
		for id := range ident.Nest(replicas) {
			total += r.Nest(id).RecentEditBytes()
		}
		return bound/2 < total && total <= bound
	})
}
