package kv

import (
	"context"
	"fmt"
	"io"

	"github.com/pogokv/pogokv/kv/internal/admin/health"
	"github.com/pogokv/pogokv/kv/internal/cluster"
)

// A Survival names the largest loss that leaves every key available. Members say where
// they are with [Config.Zone].
type Survival string

// The first two can be a cluster's goal. [Status.Survives] may be any of the four.
const (
	// SurviveRegion, the default goal, keeps each cell's replicas as far apart as can
	// be. Among regions, every write waits for a round trip between two.
	SurviveRegion = Survival(health.Region)
	// SurviveZone keeps each cell's replicas in different zones of one region. A cell
	// moves to the region that writes it, and its writes then stay there. While a region
	// is down its cells are unavailable, and if it is destroyed they are lost.
	SurviveZone    = Survival(health.Zone)
	SurviveNode    = Survival(health.Node)
	SurviveNothing = Survival(health.Nothing)
)

// SetSurvival sets the cluster's goal, to [SurviveRegion] or [SurviveZone]. It returns when
// that is recorded. Replicas then move while the cluster serves, until [Status.Misplaced] is
// zero. In a secured cluster it takes the secret.
func (db *DB) SetSurvival(ctx context.Context, goal Survival) error {
	if err := checkGoal(goal); err != nil {
		return err
	}
	return db.service.Administer(ctx, newOrder(verbSurvive, string(goal)), io.Discard)
}

func checkGoal(goal Survival) error {
	if goal != SurviveRegion && goal != SurviveZone {
		return fmt.Errorf("%w: the survival goal is zone or region, not %.20q", ErrInvalid, goal)
	}
	return nil
}

func setSurvival(ctx context.Context, c *cluster.Cluster, goal Survival) error {
	if err := checkGoal(goal); err != nil {
		return err
	}
	return c.SetSurvival(ctx, goal == SurviveZone)
}

func goalOf(v cluster.View) Survival {
	if v.SurviveZone {
		return SurviveZone
	}
	return SurviveRegion
}
