package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// surge writes so much through one member that the homes are handed to it.
// It deletes absent keys, which leaves nothing behind.
func (n *nemesis) surge(ctx context.Context) error {
	const batch, pause = 1000, 10 * time.Millisecond
	lasts := n.Between(2500*time.Millisecond, 4*time.Second).Round(time.Millisecond)
	via := workload.Pick(n.fork(), n.memberEndpoints())
	ops := make([]kv.Op, batch)
	for i := range ops {
		ops[i] = kv.DeleteOp(fmt.Sprint("surge/", i))
	}
	n.journal.Tell("surging through %s for %v", via.name, lasts)
	ctx, cancel := context.WithTimeout(ctx, lasts)
	defer cancel()
	for workload.Sleep(ctx, pause) {
		_, _ = via.db.Batch(ctx, ops) // Another fault may strike the member, or remove it.
	}
	return nil
}
