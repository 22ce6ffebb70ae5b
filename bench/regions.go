package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv"
)

const goalPoll = 100 * time.Millisecond

// Survive gives db's cluster a survival goal, and waits until the replicas and keepers are in place.
func Survive(ctx context.Context, db *kv.DB, goal kv.Survival) error {
	if err := db.SetSurvival(ctx, goal); err != nil {
		return err
	}
	for {
		s, err := db.Status(ctx)
		if err != nil || s.Goal == goal && s.Misplaced == 0 && s.Unavailable == 0 {
			return err
		}
		select {
		case <-time.After(goalPoll):
		case <-ctx.Done():
			return fmt.Errorf("%d nests are not yet in place to survive a %s: %w", s.Misplaced, goal, context.Cause(ctx))
		}
	}
}
