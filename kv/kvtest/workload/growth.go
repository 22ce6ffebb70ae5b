package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// Grown returns nil if the nests have followed the members: there are no fewer of them, and
// no nest is being made and no home is left to hand over.
func Grown(status kv.Status) error {
	if g := status.Growth; status.Nests < len(status.Nodes) || g.NewNests > 0 || g.ToHandOver > 0 {
		return fmt.Errorf("%d members have %d nests, and are still growing: %+v", len(status.Nodes), status.Nests, g)
	}
	return nil
}

// AwaitGrown returns once a healed cluster is Grown.
func AwaitGrown(ctx context.Context, db *kv.DB) error {
	return Eventually(ctx, "growth", func(ctx context.Context) error {
		status, err := db.Status(ctx)
		if err == nil {
			err = Grown(status)
		}
		if err != nil {
			Sleep(ctx, 200*time.Millisecond) // A status is a call to every member.
		}
		return err
	})
}
